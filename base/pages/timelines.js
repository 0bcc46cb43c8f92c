// Timelines hold every sample, draw those that their zoom can show, and share that zoom and a cursor.
const MAX_LINE_POINTS = 2000, MAX_DOTS = 1000;
const timelines = [];

async function unpack(text, ArrayType) {
  const characters = atob(text), bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new ArrayType(await new Response(stream).arrayBuffer());
}

// The indices from `first` up to `end`: all of them, or else the lowest and the highest of each stretch.
function thinned(values, first, end, maxPoints) {
  const width = end - first <= maxPoints ? 1 : Math.ceil(2 * (end - first) / maxPoints);
  const kept = [];
  for (let start = first; start < end; start += width) {
    let lowest = start, highest = start;
    for (let i = start + 1; i < Math.min(start + width, end); i++) {
      if (values[i] < values[lowest] || Number.isNaN(values[lowest])) lowest = i;
      if (values[i] > values[highest] || Number.isNaN(values[highest])) highest = i;
    }
    kept.push(Math.min(lowest, highest));
    if (lowest !== highest) kept.push(Math.max(lowest, highest));
  }
  return kept;
}

class Timeline {
  static async load(element, {data, layout, samples}) {
    const x = await unpack(samples.steps, Int32Array);
    for (let i = 1; i < x.length; i++) x[i] += x[i - 1];
    const columns = await Promise.all(samples.columns.map(text => unpack(text, Float32Array)));
    const timeline = Object.assign(new Timeline(), {element, data, x, columns, clock: layout.xaxis.title.text});
    timeline.samplesIn(layout.xaxis.range).forEach((points, number) => Object.assign(data[number], points));
    return timeline;
  }

  samplesIn([low, high]) {
    const first = Math.max(this.x.findLastIndex(step => step <= low), 0);
    const end = Math.min(this.x.findLastIndex(step => step < high) + 2, this.x.length);
    return this.columns.map((values, number) => {
      const kept = thinned(values, first, end, this.data[number].mode === "markers" ? MAX_DOTS : MAX_LINE_POINTS);
      return {x: kept.map(i => this.x[i]), y: kept.map(i => values[i])};
    });
  }

  get linked() {
    return timelines.filter(other => other.clock === this.clock);
  }

  // Call it once the figure is drawn.
  link() {
    const {element} = this;
    timelines.push(this);
    this.cursor = element.appendChild(Object.assign(document.createElement("div"), {className: "cursor", hidden: true}));
    element.on("plotly_relayout", change => {
      if (change["xaxis.autorange"]) this.linked.forEach(one => one.show([one.x[0], one.x.at(-1) + 1]));
      else if (Object.keys(change).some(key => key.startsWith("xaxis.range"))) this.zoom(element.layout.xaxis.range);
    });
    for (const button of element.parentElement.querySelectorAll("button")) {
      button.onclick = () => this.zoom([Number(button.dataset.first), Number(button.dataset.last)]);
    }
    element.addEventListener("mousemove", event => {
      const axis = element._fullLayout.xaxis;
      const step = axis.p2l(event.clientX - element.getBoundingClientRect().left - axis._offset);
      this.linked.forEach(one => one.point(step));
    });
    element.addEventListener("mouseleave", () => this.linked.forEach(one => one.point(NaN)));
  }

  // A timeline that has nothing in that range stays as it is.
  zoom([low, high]) {
    for (const one of this.linked) {
      if (one === this || (low <= one.x.at(-1) && high >= one.x[0])) one.show([low, high]);
    }
  }

  show(range) {
    const points = this.samplesIn(range);
    const samples = {x: points.map(one => one.x), y: points.map(one => one.y)};
    Plotly.update(this.element, samples, {"xaxis.range": range}, [...points.keys()]);
  }

  point(step) {
    const axis = this.element._fullLayout.xaxis;
    this.cursor.hidden = !(step >= axis.range[0] && step <= axis.range[1]);
    this.cursor.style.left = `${axis._offset + axis.l2p(step)}px`;
  }
}
