"""The figure of a search for a paper: each cell's picked draw, over its confirming seeds."""

import math
from collections.abc import Sequence

from analysis.figures import captions
from analysis.figures.drawing.arrangement import Keys, arrange_as_asked, caption
from analysis.figures.drawing.axes import score_axis, step_axis
from analysis.figures.drawing.lines import (
    after_diverging,
    chosen_score,
    draw_mean,
    mark_diverged,
    mark_references,
    mean_and_sd,
    never_scored,
)
from analysis.figures.drawing.marks import Line, mark_interventions
from analysis.figures.drawing.plot import Plot
from analysis.figures.drawing.theme import DASHES, MUTED, nth
from analysis.stats.confirmation import is_complete
from analysis.stats.picked import Picked, picked_for
from analysis.stats.picking import last_scored
from analysis.stats.scored_runs import cells_of
from analysis.stats.wording import counted, score_name
from analysis.store.results import Results
from search_spaces.errors import InputError

UNCONFIRMED = "not confirmed"
_THIN, _THICK = 0.9, 2.2


def picked_draws(
    results: Results,
    probe: str | None = None,
    metric: str | None = None,
    *,
    colour: Keys = None,
    panel: Keys = None,
) -> Plot:
    """Each cell's picked draw against steps: the mean ± sd over the seeds that verdicts rest on.

    A cell has a further, dashed line where claims on this score pick different draws. A thin line
    is a pick that has no fresh seeds yet, and shows the search's own.
    """
    sweep, score = results.manifest.sweep, chosen_score(results, probe, metric)
    if not sweep.picks_draws:
        raise InputError("results: this sweep has no search that picks a draw. Use figures.curves.")
    if advice := never_scored(results, score):
        return advice
    task = sweep.task
    canvas, placed, legend = arrange_as_asked(results, colour, panel)
    lines = [(each, picked) for each in placed for picked in picked_for(results, each.cell, score)]
    shown = [picked for _, picked in lines]
    y = score_axis(task, score, (run for picked in shown for run in picked.runs))
    criteria = list(dict.fromkeys(picked.criterion(task) for picked in shown))
    dashes = {criterion: nth(DASHES[:-1], index) for index, criterion in enumerate(criteria)}
    scores_differ = len({picked.picked_on(task) for picked in shown}) > 1
    for each, picked in lines:
        runs, rows = picked.runs, mean_and_sd(picked.runs, score)
        # Past the slowest seed, the mean would be one of fewer.
        end = min((last_scored(task, run) for run in runs if not run.diverged), default=math.inf)
        dash, width = dashes[picked.criterion(task)], _THICK if picked.confirmed else _THIN
        draw_mean(canvas, each, runs, rows[:, rows[0] <= end], y, dash=dash, width=width)
        diverged = [run for run in runs if run.diverged]
        steps = [run.row["last_step"] for run in diverged]
        heights = [after_diverging(results, run, score, y) for run in diverged]
        mark_diverged(results, canvas, each, diverged, steps, heights)
        # These say what the lines are, so they are in the legend, which a paper keeps.
        if len(criteria) > 1:
            canvas.explain(picked.criterion(task, scores_differ), {"color": MUTED, "dash": dash})
        if not picked.confirmed:
            canvas.explain(UNCONFIRMED, {"color": MUTED, "width": _THIN})
    mark_references(canvas, task, placed, score)
    x = step_axis(results)
    y = mark_interventions(canvas, map(Line.of, placed), x, y)
    parts = ["" if is_complete(sweep, cells_of(results)) else "provisional", legend, _seeds(shown)]
    notes = [caption(results), *([f"Draws are {', or '.join(criteria)}."] if shown else [])]
    title = f"{score_name(task, score)}: the picked draws"
    plot = canvas.plot(title, notes, x, y, "; ".join(filter(None, parts)))
    return plot.explained(
        captions.plotted(task, score),
        any(len(each.picks) > 1 for each in shown)
        and f"Each line is a mean over seeds, and {captions.BAND}.",
        not all(each.confirmed for each in shown)
        and "A thin line is not confirmed yet: it shows the best draw of each of the search's own "
        "seeds, which may have been lucky.",
        captions.marks(results, plot),
    )


def _seeds(shown: Sequence[Picked]) -> str:
    """Such as `mean ± sd of 3 fresh seeds`."""
    fresh = [each for each in shown if each.confirmed]
    if not (counts := {len(each.picks) for each in fresh or shown}):
        return ""
    seeds = counted(max(counts), "fresh seed" if fresh else "seed")
    fewest = f"{min(counts)} to " * (len(counts) > 1)
    return f"mean ± sd of {fewest}{seeds}" if max(counts) > 1 else seeds
