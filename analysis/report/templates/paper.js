// Paper has no scroll bars, so all but a lengthy table is opened, and what is too large is parted.
const PAPER = { width: 690, height: 860, zoom: 0.85 }; // what fits A4 and US Letter, under a heading
const SMALLEST = 9; // pixels of a table's text, which is 6.75 points

let openedForPaper = null;

// Copies of the table, each with the first column and as many of the others as fit.
function partColumns(table, room) {
  const widths = [...table.rows[0].cells].map((cell) => cell.offsetWidth);
  const parts = [];
  let left = 0;
  for (let column = 1; column < widths.length; column++) {
    if (widths[column] > left) {
      parts.push(new Set([0]));
      left = room - widths[0];
    }
    parts.at(-1).add(column);
    left -= widths[column];
  }
  for (const columns of parts) {
    const copy = table.cloneNode(true);
    for (const row of copy.rows) [...row.cells].forEach((cell, column) => columns.has(column) || cell.remove());
    copy.classList.add("part");
    table.before(copy);
  }
  table.classList.add("parted");
}

function fitTable(table) {
  table.classList.add("measured");
  const least = SMALLEST / parseFloat(getComputedStyle(table).fontSize);
  const zoom = (0.98 * PAPER.width) / table.offsetWidth;
  table.style.setProperty("--on-paper", Math.min(1, Math.max(least, zoom)));
  if (zoom < least) partColumns(table, (0.98 * PAPER.width) / least);
  for (const each of all(".measured")) each.classList.remove("measured");
}

// Browsers do not always honour `break-after: avoid`, so a heading gets one box with its figure.
function joinHeading(group) {
  const above = [];
  for (let each = group.previousElementSibling; each?.matches("h2, p"); each = each.previousElementSibling) {
    above.unshift(each);
    if (each.matches("h2")) break;
  }
  const holder = group.querySelector(".figure");
  if (!holder || !above[0]?.matches("h2")) return;
  const box = Object.assign(document.createElement("div"), { className: "headed" });
  holder.before(box);
  box.append(...above, holder);
}

function separateHeading(box) {
  box.before(box.lastChild);
  box.closest(".figures").before(...box.children);
  box.remove();
}

addEventListener("beforeprint", () => {
  if (openedForPaper) return;
  openedForPaper = all("details:not([open], .lengthy)");
  for (const details of openedForPaper) details.open = true;
  for (const table of all(".scroll:not(details:not([open]) *) > table")) fitTable(table);
  for (const figure of figures) layOut(figure, PAPER.width / PAPER.zoom);
  stale.clear();
  for (const [holder, { layout }] of sheetOf) {
    draw(holder);
    holder.style.setProperty("--on-paper", Math.min(PAPER.zoom, PAPER.height / layout.height));
  }
  all(".figures").forEach(joinHeading);
});
addEventListener("afterprint", () => {
  for (const details of openedForPaper ?? []) details.open = false;
  all(".headed").forEach(separateHeading);
  for (const part of all("table.part")) part.remove();
  for (const table of all(".parted")) table.classList.remove("parted");
  openedForPaper = null;
  drawFigures();
});
