// A table that is too wide is set smaller. If that would be hard to read, its columns go on in a further table.
const MIN_TABLE_ZOOM = 0.75;

function fitTable(holder) {
  holder.querySelectorAll(".part").forEach(part => part.remove());
  const table = holder.querySelector("table");
  table.hidden = false;
  table.style.zoom = 1;
  const room = holder.clientWidth;
  if (table.offsetWidth * MIN_TABLE_ZOOM <= room) return shrink(table, room);

  const widths = Array.from(table.rows[0].cells, cell => cell.offsetWidth);
  const parts = columnGroups(widths, room / MIN_TABLE_ZOOM).map(columns => withColumns(table, columns));
  table.hidden = true;
  table.after(...parts);
  parts.forEach(part => shrink(part, room));
}

function shrink(table, room) {
  // Text does not scale exactly, so one step may not be enough.
  for (let zoom = 1; table.getBoundingClientRect().width > room + 0.5; table.style.zoom = zoom) {
    zoom *= 0.99 * room / table.getBoundingClientRect().width;
    if (zoom < 0.3) break;
  }
}

// Each group begins with the first column, which names the rows.
function columnGroups(widths, room) {
  const groups = [];
  let used = Infinity;
  for (let column = 1; column < widths.length; column++) {
    if (used + widths[column] > room) {
      groups.push([0]);
      used = widths[0];
    }
    groups.at(-1).push(column);
    used += widths[column];
  }
  return groups.length ? groups : [[0]];
}

function withColumns(table, columns) {
  const part = table.cloneNode(true);
  part.className = "part";
  for (const row of part.rows) row.replaceChildren(...columns.map(column => row.cells[column]));
  return part;
}
