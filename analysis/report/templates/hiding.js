// What the reader has hidden. Boxes, legends, figures and the notice all follow these two sets.
const all = (selector) => [...document.querySelectorAll(selector)];
const hiddenRuns = new Set();
const hiddenKeys = new Set(); // legend entries that are not runs, such as chance

const boxes = all("input[type=checkbox]").map((box) => ({ box, runs: box.value.split(" ") }));
const notice = document.getElementById("hidden-runs");
const MEMORY = `icl-sweep hidden ${location.pathname}`;

// A trace names its runs as `Canvas` describes.
const runsOf = ({ ids, meta }) => ids ?? meta?.points?.flat() ?? meta ?? [];
const runsAt = ({ ids, meta }, point) => (ids ? [ids[point]] : (meta?.points?.[point] ?? runsOf({ meta })));
const allHidden = (runs) => runs?.length > 0 && runs.every((run) => hiddenRuns.has(run));
const isEntry = (trace) => trace.showlegend !== false;
const isGone = (trace) => hiddenKeys.has(trace.legendgroup) || allHidden(runsOf(trace));
// A page without boxes compares sweeps, whose runs may share their ids. It hides by name.
const namesRuns = (entry) => boxes.length > 0 && runsOf(entry).length > 0;

function withoutHidden(trace) {
  const { ids, meta, legendgroup } = trace;
  // An empty trace keeps its panel's axes, and a heat map its colour bar.
  if (trace.z) {
    const gone = meta?.points?.map(allHidden) ?? [];
    const blank = (row, column) => hiddenKeys.has(legendgroup) || gone[meta?.owners?.[row][column]];
    return { ...trace, z: trace.z.map((zs, row) => zs.map((z, column) => (blank(row, column) ? null : z))) };
  }
  if (isGone(trace)) return { ...trace, x: [], y: [] };
  if (!ids && !meta?.points) return { ...trace };
  return { ...trace, y: trace.y.map((y, point) => (allHidden(runsAt(trace, point)) ? null : y)) };
}

// An entry with nothing left to show is greyed if a click brings that back, and else left out.
function asShown(traces) {
  const drawn = new Set(traces.filter((trace) => !isEntry(trace) && !isGone(trace)).map((trace) => trace.legendgroup));
  return traces.map((trace) => {
    if (!isEntry(trace)) return withoutHidden(trace);
    if (!trace.legendgroup || drawn.has(trace.legendgroup)) return { ...trace, visible: true };
    return { ...trace, visible: namesRuns(trace) || hiddenKeys.has(trace.legendgroup) ? "legendonly" : false };
  });
}

function markRuns(runs, shown) {
  for (const run of runs) shown ? hiddenRuns.delete(run) : hiddenRuns.add(run);
}

function markEntry(entry, shown) {
  if (namesRuns(entry)) markRuns(runsOf(entry), shown);
  if (shown) hiddenKeys.delete(entry.legendgroup);
  else if (entry.legendgroup && !namesRuns(entry)) hiddenKeys.add(entry.legendgroup);
}

function showRuns(runs, shown) {
  markRuns(runs, shown);
  showWhatIsLeft();
}

function hiddenInWords(runs, keys) {
  const count = runs.length ? [`${runs.length} run${runs.length === 1 ? "" : "s"}`] : [];
  const named = keys.length > 2 ? [`${keys.length} legend entries`] : keys.map((key) => `“${key}”`);
  const parts = [...count, ...named];
  return parts.length ? `${new Intl.ListFormat("en").format(parts)} hidden` : "";
}

function showWhatIsLeft() {
  for (const { box, runs } of boxes) {
    box.checked = !allHidden(runs);
    box.indeterminate = box.checked && runs.some((run) => hiddenRuns.has(run));
  }
  notice.firstChild.textContent = hiddenInWords([...hiddenRuns], [...hiddenKeys]);
  notice.hidden = !notice.firstChild.textContent;
  // The tab remembers it for a reload or a return, and the page itself for a saved copy.
  root.dataset.hidden = JSON.stringify({ runs: [...hiddenRuns], keys: [...hiddenKeys] });
  stored("sessionStorage", MEMORY, root.dataset.hidden);
  drawFigures();
}

// The page may have been rebuilt since, with other runs.
function recallHidden() {
  const { runs = [], keys = [] } = JSON.parse(stored("sessionStorage", MEMORY) ?? root.dataset.hidden ?? "{}");
  const traces = FIGURES.flatMap(({ data }) => data);
  const known = new Set([...boxes.flatMap(({ runs }) => runs), ...traces.flatMap(runsOf)]);
  markRuns(runs.filter((run) => known.has(run)), false);
  for (const key of keys) if (traces.some(({ legendgroup }) => legendgroup === key)) hiddenKeys.add(key);
}

for (const { box, runs } of boxes) {
  box.autocomplete = "off"; // or the browser would restore the ticks by itself
  box.addEventListener("change", () => showRuns(runs, box.checked));
}
notice.lastChild.addEventListener("click", () => {
  hiddenKeys.clear();
  showRuns([...hiddenRuns], true);
});
document.getElementById("only-picked")?.addEventListener("click", () => {
  hiddenRuns.clear();
  showRuns(all("#runs tbody tr:not(.picked) input").map((box) => box.value), false);
});
