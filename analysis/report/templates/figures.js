// Draws FIGURES, each at the widest of its widths that fits, and in as many sheets as that has.
const MANY_TRACES = 300;

// A saved copy of the page holds what was drawn then.
for (const holder of all(".figure.continued")) holder.remove();
const figures = all(".figure").map((holder, index) => {
  holder.replaceChildren();
  return { ...FIGURES[index], holders: [holder] };
});
const sheetOf = new Map(); // by the element that holds it
const views = new Map(); // how often each was sent back to its first view

// Drawing holds up the page, so sheets out of view wait until they come near.
const stale = new Set();
const inView = new Set();
const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting && sheetOf.has(target)) inView.add(target);
      else inView.delete(target);
      if (isIntersecting && stale.delete(target)) draw(target);
    }
  },
  { rootMargin: "300px" },
);

function layOut({ data, widths, holders }, room = holders[0].closest(".figures").clientWidth) {
  const sheets = widths.find(([{ layout }]) => layout.width <= room) ?? widths.at(-1);
  const width = Math.min(Math.floor(room), widths[0][0].layout.width);
  for (const holder of holders.splice(sheets.length)) {
    for (const kept of [sheetOf, views, stale, inView]) kept.delete(holder);
    watcher.unobserve(holder);
    Plotly.purge(holder);
    holder.remove();
  }
  sheets.forEach(({ start, traces, names, layout }, index) => {
    if (!holders[index]) {
      holders[index] = Object.assign(holders[0].cloneNode(), { className: "figure continued" });
      holders[index].dataset.file += `-${index + 1}`;
      holders[index].removeAttribute("id");
      holders[index - 1].after(holders[index]);
    }
    const holder = holders[index];
    const renumbered = (axis) => axis[0] + String((axis.slice(1) || 1) - start).replace(/^1$/, "");
    const placed = traces.map((at) => ({ ...data[at], xaxis: renumbered(data[at].xaxis), yaxis: renumbered(data[at].yaxis) }));
    const entries = Object.entries(names).map(([at, name]) => ({ ...data[at], name }));
    // A legend's place is a share of the panels' width, which is stretched to the room.
    const margins = layout.margin.l + layout.margin.r;
    const legend = { ...layout.legend, x: (layout.legend.x * (layout.width - margins)) / (width - margins) };
    sheetOf.set(holder, { start, traces: [...placed, ...entries], layout: { ...layout, width, legend } });
    Object.assign(holder.style, { width: `${width}px`, height: `${layout.height}px` });
    watcher.observe(holder);
    stale.add(holder);
  });
}

// An image travels without the page, so it says that something is left out.
function save(holder, format) {
  const { traces } = sheetOf.get(holder);
  const runs = [...new Set(traces.filter((trace) => !isEntry(trace)).flatMap(runsOf))];
  const keys = [...hiddenKeys].filter((key) => traces.some(({ legendgroup }) => legendgroup === key));
  const hidden = hiddenInWords(runs.filter((run) => hiddenRuns.has(run)), keys);
  const data = asShown(traces).filter(({ visible }) => visible !== "legendonly");
  const layout = structuredClone(holder.layout);
  if (hidden) {
    layout.height += 16;
    layout.margin.b += 16;
    const text = hidden.replace(/[&<>%$]/g, (letter) => `&#${letter.charCodeAt(0)};`);
    const corner = { xref: "paper", yref: "paper", x: 1, y: 0, xanchor: "right", yanchor: "bottom" };
    layout.annotations.push({ text, ...corner, yshift: 2 - layout.margin.b, showarrow: false, font: { size: 11 } });
  }
  const { width, height } = layout;
  const scale = format === "png" ? 2 : 1;
  Plotly.downloadImage({ data, layout }, { format, scale, width, height, filename: holder.dataset.file });
}

function saveButton(format) {
  const label = `<text x="0" y="12" font-size="12" font-family="sans-serif">${format.toUpperCase()}</text>`;
  return {
    name: `Save as ${format.toUpperCase()}`,
    icon: { svg: `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 27 15" fill="#5b6573">${label}</svg>` },
    click: (holder) => save(holder, format),
  };
}

// Plotly's own reset fits the axes to the data at every other call.
function resetView(holder) {
  views.set(holder, views.get(holder) + 1);
  draw(holder);
}

const CONFIG = {
  displaylogo: false,
  doubleClick: false,
  doubleClickDelay: DOUBLE_CLICK,
  modeBarButtons: [
    [saveButton("svg"), saveButton("png")],
    ["zoom2d", "pan2d", { name: "Reset axes", icon: Plotly.Icons.home, click: resetView }],
  ],
};

function draw(holder) {
  const sheet = sheetOf.get(holder);
  const first = !views.has(holder);
  if (first) views.set(holder, 0);
  const layout = structuredClone(sheet.layout);
  // While this stays the same, Plotly keeps the reader's zoom.
  layout.uirevision = `view ${views.get(holder)} from panel ${sheet.start}`;
  // A swipe has to scroll the page. The toolbar still turns zooming on.
  if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false;
  const drawing = Plotly.react(holder, asShown(sheet.traces), layout, CONFIG);
  if (first) listenTo(holder);
  holder.classList.add("drawn");
  return drawing;
}

async function drawFigures() {
  for (const figure of figures) layOut(figure);
  for (const holder of [...inView, ...sheetOf.keys()]) {
    const wanted = inView.has(holder) || sheetOf.get(holder)?.traces.length <= MANY_TRACES;
    if (!wanted || !stale.delete(holder)) continue;
    await draw(holder);
    await new Promise((resume) => setTimeout(resume));
  }
}
