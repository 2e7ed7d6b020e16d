// What clicks, double clicks and taps on a figure do.
const DOUBLE_CLICK = 500; // milliseconds, as most systems have it
const FINGER = 22; // pixels

let clicks = 0;
let pressed; // the last pointerdown
let pendingClick;

addEventListener("pointerdown", (event) => (pressed = event), true);
addEventListener(
  "mousedown",
  ({ detail }) => {
    clicks = detail;
    if (clicks > 1) clearTimeout(pendingClick);
  },
  true,
);

function listenTo(holder) {
  holder.on("plotly_click", ({ points: [{ data: trace, pointNumber }] }) => {
    if (pressed?.pointerType !== "mouse" || clicks > 1 || holder.data.some(({ z }) => z)) return;
    // What comes last in a legend, such as the mark of an intervention, goes with runs but is none.
    const entry = holder.data.find((each) => isEntry(each) && each.legendgroup === trace.legendgroup);
    const runs = runsAt(trace, pointNumber);
    if (!runs.length || entry?.legendrank > 2) return;
    // It may yet turn out to be the first half of a double click.
    pendingClick = setTimeout(() => {
      if (entry && !boxes.length && !trace.ids) markEntry(entry, false);
      else markRuns(runs, false);
      showWhatIsLeft();
    }, DOUBLE_CLICK);
  });
  holder.on("plotly_doubleclick", () => setTimeout(resetView, 0, holder));
  holder.on("plotly_legendclick", ({ curveNumber }) => {
    const entry = holder.data[curveNumber];
    // A double click leaves this entry alone among those of its kind.
    const rivals = holder.data.filter((each) => isEntry(each) && each.legendrank === entry.legendrank);
    if (clicks > 1) for (const rival of rivals) markEntry(rival, false);
    markEntry(entry, clicks > 1 || entry.visible !== true);
    showWhatIsLeft();
    return false;
  });
  holder.addEventListener("touchend", (event) => {
    const [touch] = event.changedTouches;
    const moved = Math.hypot(touch.clientX - pressed.clientX, touch.clientY - pressed.clientY);
    if (!event.cancelable || moved > FINGER / 2 || !touch.target.matches(".nsewdrag")) return;
    // The mouse events that a browser adds to a tap would make it a double click for Plotly.
    event.preventDefault();
    setTimeout(tap, 0, holder, touch);
  });
}

// Plotly looks for the nearest point, which on a steep line is far away, or another line's.
function tap(holder, { target, clientX, clientY }) {
  const box = target.getBoundingClientRect();
  const panel = target.dataset.subplot;
  const share = (name, value) => {
    const { type, range } = holder.layout[name.replace(/[xy]/, "$&axis")];
    return ((type === "log" ? Math.log10(value) : value) - range[0]) / (range[1] - range[0]);
  };
  let nearest = { distance: holder.layout.hoverdistance ?? FINGER };
  holder.data.forEach((trace, curveNumber) => {
    if (isEntry(trace) || trace.z || trace.hoverinfo === "skip" || trace.xaxis + trace.yaxis !== panel) return;
    const points = trace.y.map((y, index) => ({
      x: box.left + box.width * share(trace.xaxis, trace.x[index]) - clientX,
      y: box.bottom - box.height * share(trace.yaxis, y ?? NaN) - clientY,
    }));
    points.forEach((from, index) => {
      const next = points[index + 1];
      const to = trace.mode?.includes("lines") && Number.isFinite(next?.y) ? next : from;
      const [dx, dy] = [to.x - from.x, to.y - from.y];
      const along = Math.min(1, Math.max(0, -(from.x * dx + from.y * dy) / (dx * dx + dy * dy) || 0));
      const distance = Math.hypot(from.x + along * dx, from.y + along * dy);
      if (distance <= nearest.distance) nearest = { distance, curveNumber, pointNumber: index + Math.round(along) };
    });
  });
  const { curveNumber, pointNumber } = nearest;
  if (curveNumber === undefined) Plotly.Fx.unhover(holder);
  else Plotly.Fx.hover(holder, [{ curveNumber, pointNumber }], panel);
}
