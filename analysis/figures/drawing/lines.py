"""The lines of a figure: which score and runs, their mean over seeds, chance and predictors."""

import math
import shlex
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.figures.drawing.arrangement import Placed, caption, hover_text
from analysis.figures.drawing.axes import Scale, score_axis, step_axis, worst_end
from analysis.figures.drawing.canvas import CHANCE, CONSTANT, Canvas, per_point, run_ids
from analysis.figures.drawing.plot import Plot
from analysis.figures.drawing.theme import DASHES, MUTED, distinct_colours, escaped, nth
from analysis.stats.evidence import how_to_score
from analysis.stats.following import predictors_of
from analysis.stats.pairs import values_stood_for
from analysis.stats.picking import Pick, picks_by_cell
from analysis.stats.scored_runs import Cell, ScoredRun, all_runs, cells_of, finite
from analysis.stats.wording import cell_name, predictor_name, score_name
from analysis.store.results import Results
from search_spaces.errors import InputError
from search_spaces.settings.task_description import Score, TaskDescription

# Beyond this many points in a figure a browser lags, so lines are thinned.
MAX_POINTS = 40_000
_MIN_POINTS_PER_LINE = 20


def is_stored(results: Results, score: Score) -> bool:
    return any(score in run.curves for run in all_runs(results))


def chosen_score(results: Results, probe: str | None, metric: str | None) -> Score:
    task = results.manifest.sweep.task
    return task.score(probe or task.icl.probe, metric)


def never_scored(results: Results, score: Score) -> Plot | None:
    """For a score that the sweep has not stored and will not: a figure that says how to get it."""
    sweep = results.manifest.sweep
    about = sweep.task.probes[score.probe]
    due = not about.optional or score.probe in sweep.schedule.probes
    if about.needs:
        due &= any(run.row.get(about.needs) for run in all_runs(results))
    if due or is_stored(results, score):
        return None
    advice = how_to_score(sweep.task, score.probe)
    if results.location:
        advice = advice.replace(" OUT ", f" {shlex.quote(results.location)} ")
    canvas = Canvas([f"{score.probe} has not been scored. {advice}"])
    axes = step_axis(results), score_axis(sweep.task, score, [])
    return canvas.plot(score_name(sweep.task, score), [caption(results)], *axes)


def best_runs(results: Results, score: Score) -> dict[Cell, list[ScoredRun]]:
    """Each cell's run for each seed: in a search, the draw that verdicts would pick."""
    task = results.manifest.sweep.task
    if not results.manifest.sweep.picks_draws:
        return {cell: cell.runs for cell in cells_of(results)}
    # In-weights scores only grow, so their best draw is that of the last step.
    parts = [each for view in task.views if view.splits_iwl for each in view.scores.values()]
    picked = picks_by_cell(results, score, "final" if score in (task.iwl, *parts) else "peak")
    return {cell: [each.run for each in picks] for cell, picks in picked.items()}


def mean_and_sd(runs: Sequence[ScoredRun], score: Score) -> NDArray[np.float64]:
    """As `over_seeds`, against steps. A diverged run goes on at chance."""
    steps = np.unique(np.concatenate([[], *(run.curve(score).steps for run in runs)]))
    table = np.full((len(runs), len(steps)), np.nan)
    for values, run in zip(table, runs, strict=True):
        curve = run.curve(score)
        values[np.searchsorted(steps, curve.steps)] = curve.values
        if run.diverged:
            values[steps >= run.row["last_step"]] = run.levels(score).chance
    return over_seeds(steps, table)


def over_seeds(x: NDArray[Any], table: NDArray[np.float64]) -> NDArray[np.float64]:
    """Rows of `x`, mean, standard deviation and count, from a row of values for each seed."""
    masked = np.ma.masked_invalid(table)
    with np.errstate(over="ignore"):  # losses can be huge just before a divergence
        mean, sd = masked.mean(axis=0).filled(np.nan), masked.std(axis=0, ddof=1).filled(0)
    return np.array([x, mean, sd, masked.count(axis=0)], dtype=np.float64)


def draw_mean(
    canvas: Canvas,
    placed: Placed,
    runs: Sequence[ScoredRun],
    rows: NDArray[np.float64],
    y_axis: dict[str, Any],
    unit: str = "step",
    dash: str = "solid",
    width: float = 2.2,
) -> None:
    """A line through the `rows` of `over_seeds`, in a band of one standard deviation."""
    if not rows.size:
        return
    x, mean, sd, count = rows[:, np.isfinite(rows[1])]
    owner = {"legendgroup": placed.name, "meta": run_ids(runs)}
    if sd.any():
        floor = 10 ** y_axis["range"][0] if y_axis.get("type") == "log" else -math.inf
        edge = np.r_[mean + sd, np.maximum(mean - sd, floor)[::-1]]
        fill = {"mode": "none", "fill": "toself", "fillcolor": placed.colour, "opacity": 0.16}
        canvas.add(
            placed.panel, **points(np.r_[x, x[::-1]], edge), hoverinfo="skip", **fill, **owner
        )
    spread = " ± %{customdata[0]:.2~g} over %{customdata[1]} seeds" if len(runs) > 1 else ""
    canvas.add(
        placed.panel,
        **points(x, mean),
        **hover(
            f"<b>{escaped(placed.name)}</b><br>%{{y:.4~g}}{spread}<br>{escaped(unit)} %{{x:,}}"
            f"<br>{hover_text(placed.results, *runs)}"
        ),
        **({"customdata": np.column_stack([sd, count])} if spread else {}),
        mode="lines" if len(x) > 1 else "markers",
        line={"color": placed.colour, "width": width, "dash": dash},
        **owner,
    )


def after_diverging(results: Results, run: ScoredRun, score: Score, axis: dict[str, Any]) -> float:
    """With every run diverged before an evaluation, not even chance is stored."""
    chance, metric = run.levels(score).chance, results.manifest.sweep.task.metrics[score.metric]
    return chance if math.isfinite(chance) else worst_end(axis, metric)


def mark_diverged(
    results: Results,
    canvas: Canvas,
    placed: Placed,
    runs: list[ScoredRun],
    x: list[float],
    y: list[float],
) -> None:
    if runs:
        text = [hover_text(results, run) for run in runs]
        canvas.diverged(placed.panel, x, y, text, ids=run_ids(runs))


class Point(NamedTuple):
    place: float
    cell: Cell
    picks: list[Pick]

    @classmethod
    def on(cls, scale: Scale, results: Results, cell: Cell, picks: list[Pick]) -> list["Point"]:
        values = values_stood_for(results.manifest.sweep, cell, scale.key)
        return [cls(scale.place(value), cell, picks) for value in values]


def draw_points(
    canvas: Canvas,
    task: TaskDescription,
    panel: int,
    scale: Scale,
    points: Sequence[Point],
    score: Score,
    name: str,
    marker: Mapping[str, Any],
    offset: float = 0,
) -> list[float]:
    """Means over seeds with their spread, and a small dot for each seed. Returns those dots."""
    dots = {
        point.place: [each for each in point.picks if math.isfinite(each.value(score))]
        for point in points
    }
    points = sorted((point for point in points if dots[point.place]), key=lambda p: p.place)
    if not points:
        return []
    values = [[each.value(score) for each in dots[point.place]] for point in points]
    runs = [[each.run for each in dots[point.place]] for point in points]
    means = list(map(statistics.fmean, values))
    sds = [statistics.stdev(each) if len(each) > 1 else 0.0 for each in values]
    x, colour = scale.coordinates([point.place + offset for point in points]), marker["color"]
    if any(len(each) > 1 for each in values):
        canvas.add(
            panel,
            x=[place for place, each in zip(x, values, strict=True) for _ in each],
            y=[value for each in values for value in each],
            mode="markers",
            marker={"color": colour, "size": 5, "opacity": 0.4},
            hoverinfo="y",
            meta=per_point([run] for each in runs for run in each),
            legendgroup=name,
        )
    style: dict[str, Any] = {
        "mode": "lines+markers" if scale.is_numeric else "markers",
        "marker": marker,
        "line": {"color": colour, "width": 1.5},
    }
    texts = [
        f"{escaped(cell_name(task, point.cell.settings))}<br>{mean:.4g}"
        + (f" ± {sd:.2g}" if sd else "")
        for point, mean, sd in zip(points, means, sds, strict=True)
    ]
    spread = {"array": sds, "color": colour, "thickness": 1.5, "width": 0, "visible": any(sds)}
    about = {"text": texts, "hoverinfo": "text", "legendgroup": name, "meta": per_point(runs)}
    canvas.add(panel, x=x, y=means, error_y=spread, **about, **style)
    canvas.legend_entry(name, **style)
    for place, point in zip(x, points, strict=True):
        if diverged := finite(each.value(score) for each in point.picks if not each.measured):
            text = f"{len(diverged)} of {len(point.picks)} diverged, and count as chance"
            ids = run_ids(each.run for each in point.picks if not each.measured)
            canvas.diverged(panel, [place], diverged[:1], [text], meta=ids)
    return [value for each in values for value in each]


def downsample(values: NDArray[np.float64], results: Results) -> NDArray[np.int64]:
    """Evenly spaced indices, always with the highest value, the lowest and the last."""
    allowed = max(_MIN_POINTS_PER_LINE, MAX_POINTS // results.runs.num_rows)
    if len(values) <= allowed:
        return np.arange(len(values))
    even = np.arange(0, len(values), math.ceil(len(values) / allowed))
    filled = np.where(np.isfinite(values), values, values[0])
    return np.union1d(even, [np.argmax(filled), np.argmin(filled), len(values) - 1])


def points(x: NDArray[Any], y: NDArray[Any]) -> dict[str, NDArray[Any]]:
    return {"x": x, "y": np.where(np.isfinite(y), y, np.nan)}


def hover(template: str) -> dict[str, str]:
    return {"hovertemplate": f"{template}<extra></extra>"}


class Reference(NamedTuple):
    name: str
    dash: str
    colour: str = MUTED


def predictor_reference(task: TaskDescription, name: str) -> Reference:
    """The same in every figure. Several get colours, but not the transformer's."""
    names = list(dict.fromkeys([*task.predictors, name]))
    index = names.index(name)
    colour = distinct_colours(len(names) + 1)[index + 1] if len(task.predictors) > 1 else MUTED
    return Reference(predictor_name(task, name), nth(DASHES[1:-1], index), colour)


def distance_scores(task: TaskDescription, probe: str) -> dict[Score, Reference]:
    return {each: predictor_reference(task, to) for each, to in predictors_of(task, probe).items()}


def distances_of(task: TaskDescription, probe: str | None) -> tuple[Score, dict[Score, Reference]]:
    """The probe's own score, by which runs are picked, and its distances."""
    score = task.score(probe or task.icl.probe)
    if predictors := distance_scores(task, score.probe):
        return score, predictors
    raise InputError(f"probe: {score.probe} measures no distance to a reference predictor.")


def references(
    task: TaskDescription, score: Score, runs: Iterable[ScoredRun]
) -> dict[Reference, float]:
    """Medians over `runs`, which differ only where a search draws settings of the data."""
    found: dict[Reference, list[float]] = defaultdict(list)
    for levels in (run.levels(score) for run in runs):
        found[Reference(CHANCE, "dot")].append(levels.chance)
        if levels.constant != levels.chance and not levels.set_by:  # which has its own line
            found[Reference(CONSTANT, "2px,7px")].append(levels.constant)
        for name in dict.fromkeys([*task.predictors, *levels.predictors]):
            found[predictor_reference(task, name)].append(levels.predictors.get(name, math.nan))
    return {line: statistics.median(finite(each)) for line, each in found.items() if finite(each)}


def mark_references(
    canvas: Canvas,
    task: TaskDescription,
    placed: Sequence[Placed],
    score: Score,
    along: str = "x",
    excluding: Collection[Reference] = (),
) -> None:
    """One line in a panel whose cells share the level, else one in each one's colour."""
    lines: dict[tuple[int, Reference], dict[float, list[Placed]]] = defaultdict(dict)
    for each in placed:
        for line, level in references(task, score, each.cell.runs).items():
            if line not in excluding:
                lines[each.panel, line].setdefault(float(f"{level:.5g}"), []).append(each)
    for (panel, line), levels in lines.items():
        for level, own in levels.items():
            colour, in_legend = (own[-1].colour, MUTED) if len(levels) > 1 else [line.colour] * 2
            runs = [run for each in own for run in each.cell.all_runs if len(levels) > 1]
            canvas.reference_line(
                panel, level, colour, along, line.name, line.dash, in_legend, runs=runs
            )
