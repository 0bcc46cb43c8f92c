// Draws the figures, and fits them and the tables to the window or the paper.
const CONFIG = {displaylogo: false, showSendToCloud: false, modeBarButtonsToRemove: ["select2d", "lasso2d"]};
const waiting = [];

function size(element) {
  return {width: element.clientWidth, height: element.clientHeight};
}

async function draw({element, data, layout, timeline}) {
  const config = timeline ? {...CONFIG, doubleClick: "autosize"} : CONFIG;
  await Plotly.newPlot(element, data, {...layout, ...size(element)}, config);
  timeline?.link();
}

function fitPage() {
  document.querySelectorAll(".table").forEach(fitTable);
  for (const element of document.querySelectorAll(".js-plotly-plot")) {
    if (element.layout.width !== element.clientWidth) Plotly.relayout(element, size(element));
  }
}

for (const button of document.querySelectorAll(".folded button")) {
  button.onclick = () => {
    const holder = button.parentElement;
    holder.classList.remove("folded");
    button.remove();
    fitTable(holder);
  };
}

let resizing;
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(fitPage, 50);
});
addEventListener("beforeprint", () => {
  document.body.classList.add("print");
  fitPage();
  waiting.splice(0).forEach(draw);
});
addEventListener("afterprint", () => {
  document.body.classList.remove("print");
  fitPage();
});

(async () => {
  fitPage();
  const figures = Array.from(document.querySelectorAll(".figure"), async element => {
    const figure = JSON.parse(element.firstElementChild.textContent);
    return {element, ...figure, timeline: figure.samples && await Timeline.load(element, figure)};
  });
  waiting.push(...await Promise.all(figures));
  // One at a time, so that the verdict can be read while the rest is drawn.
  while (waiting.length) {
    await draw(waiting.shift());
    await new Promise(resume => setTimeout(resume));
  }
  document.body.dataset.drawn = "true";
})();
