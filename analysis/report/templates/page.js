const all = (selector) => [...document.querySelectorAll(selector)];

// Hiding runs.
const boxes = all("input[type=checkbox]").map((box) => ({ box, runs: box.value.split(" ") }));
const notice = document.getElementById("hidden-runs");

function showRuns(runs, shown) {
  for (const run of runs) shown ? hiddenRuns.delete(run) : hiddenRuns.add(run);
  for (const { box, runs } of boxes) {
    const hidden = runs.filter((run) => hiddenRuns.has(run)).length;
    box.checked = hidden < runs.length;
    box.indeterminate = hidden > 0 && box.checked;
  }
  notice.hidden = hiddenRuns.size === 0;
  notice.firstChild.textContent = `${hiddenRuns.size} run${hiddenRuns.size === 1 ? "" : "s"} hidden`;
  drawFigures();
}

for (const { box, runs } of boxes) box.addEventListener("change", () => showRuns(runs, box.checked));
notice.lastChild.addEventListener("click", () => showRuns([...hiddenRuns], true));
document.getElementById("only-picked")?.addEventListener("click", () => {
  hiddenRuns.clear();
  showRuns(all("#runs tbody tr:not(.picked) input").map((box) => box.value), false);
});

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

// Light and dark.
document.getElementById("theme").addEventListener("click", () => {
  const root = document.documentElement;
  root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
});

// Paper has no scroll bars, so everything is opened, and shrunk if it has to be.
let openedForPaper = null;

addEventListener("beforeprint", () => {
  openedForPaper ??= all("details:not([open])");
  for (const details of openedForPaper) details.open = true;
  for (const table of all(".scroll > table")) {
    table.style.width = "min-content";
    table.style.setProperty("--on-paper", Math.min(1, (0.98 * PAPER.width) / table.offsetWidth));
    table.style.width = "";
  }
  drawForPaper();
});
addEventListener("afterprint", () => {
  for (const details of openedForPaper ?? []) details.open = false;
  openedForPaper = null;
  drawFigures();
});

let pageWidth;

function fitPage() {
  const width = document.querySelector("main").clientWidth;
  if (width === pageWidth || openedForPaper) return;
  pageWidth = width;
  markWideTables();
  drawFigures();
}

addEventListener("resize", fitPage);
fitPage();
for (const holder of holders) watcher.observe(holder);
