"""The curves of several sweeps in one figure."""

from analysis.figures.drawing.arrangement import Placed
from analysis.figures.drawing.axes import score_axis, step_axis
from analysis.figures.drawing.canvas import Canvas
from analysis.figures.drawing.lines import (
    best_runs,
    chosen_score,
    draw_mean,
    mean_and_sd,
    never_scored,
)
from analysis.figures.drawing.plot import Plot
from analysis.figures.drawing.references import mark_references
from analysis.figures.drawing.theme import DASHES, distinct_colours, nth
from analysis.figures.outcomes import captions_of, shared_task
from analysis.stats.scored_runs import all_runs
from analysis.stats.wording import condition_name, score_name
from analysis.store.results import Results


def overlay(
    results: Results, *others: Results, probe: str | None = None, metric: str | None = None
) -> Plot:
    """A score against steps, with a colour for each sweep: the mean ± sd over seeds' best draws.

    Settings that every sweep varies make the panels. Those of only some make the dashes.
    """
    sweeps = [results, *others]
    task = shared_task(sweeps)
    score = chosen_score(results, probe or task.icl.probe, metric)
    if all(advice := [never_scored(each, score) for each in sweeps]) and advice[0]:
        return advice[0]
    varied = [each.manifest.sweep.varied_keys for each in sweeps]
    common = [key for key in varied[0] if all(key in keys for keys in varied)]
    panels: dict[str, int] = {}
    lines = []
    for index, colour in enumerate(distinct_colours(len(sweeps))):
        names: dict[str, int] = {}
        for cell, runs in best_runs(sweeps[index], score).items():
            title = condition_name(task, {key: cell.settings[key] for key in common})
            own = {key: value for key, value in cell.settings.items() if key not in common}
            name = f"sweep {index + 1}" + (f", {condition_name(task, own)}" if own else "")
            panel = panels.setdefault(title if common else "", len(panels))
            dash = nth(DASHES, names.setdefault(name, len(names)))
            lines.append((Placed(cell, panel, colour, name), runs, dash))

    canvas = Canvas(list(panels), 2 if len(panels) == 4 else 3)
    y = score_axis(task, score, (run for each in sweeps for run in all_runs(each)))
    for placed, runs, dash in lines:
        draw_mean(canvas, placed, runs, mean_and_sd(runs, score), y, dash=dash)
        canvas.key(placed.name, mode="lines", line={"color": placed.colour, "dash": dash})
    mark_references(canvas, task, [placed for placed, _, _ in lines], score)
    return canvas.plot(score_name(task, score), captions_of(sweeps), step_axis(*sweeps), y)
