// Tables.
function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.ariaSort === "descending" ? 1 : -1;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    const text = cell.dataset.sort ?? cell.textContent;
    const number = Number(text.replace(/,| \(\w+\)$/g, "")); // of "1,000 (late)" too
    return { row, text, number, empty: text === "–" };
  });
  keyed.sort((a, b) => {
    const gap = a.number - b.number;
    return a.empty - b.empty || sign * (Number.isNaN(gap) ? a.text.localeCompare(b.text) : gap);
  });
  body.append(...keyed.map(({ row }) => row));
}

function markWideTables() {
  for (const frame of all(".scroll")) {
    frame.classList.toggle("wide", frame.scrollWidth > frame.clientWidth + 1);
  }
}

for (const button of all("th button")) button.addEventListener("click", () => sortBy(button.parentElement));
for (const link of all("a[href^='#run-']")) {
  link.addEventListener("click", () => (document.getElementById("runs").open = true));
}
for (const details of all("details")) details.addEventListener("toggle", markWideTables);
for (const cell of all(".tall td:not(:first-child)")) cell.classList.toggle("long", cell.textContent.length > 20);
// On a phone a row is a card, in which each value needs its heading.
for (const table of all(".cards > table")) {
  const headings = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
  for (const row of table.tBodies[0].rows) {
    let column = 0;
    for (const cell of row.cells) {
      if (column) cell.dataset.name = headings[column];
      column += cell.colSpan;
    }
  }
}

// The page as a whole.
let pageWidth;

function fitPage() {
  const width = document.querySelector("main").clientWidth;
  if (width === pageWidth || openedForPaper) return;
  pageWidth = width;
  markWideTables();
  showWhatIsLeft();
}

addEventListener("resize", fitPage);
recallHidden();
fitPage();
