"""Where in-context learning emerged, and why it did not elsewhere."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from analysis.stats.emergence import emergence, learned_in_weights, may_get_further
from analysis.stats.evidence import NEAR_CHANCE
from analysis.stats.picking import budgets, last_scored, peak_of, picks_by_cell
from analysis.stats.scored_runs import Cell, ScoredRun, cells_of, finite, once_per_results
from analysis.stats.wording import cell_name, counted, decimals, listed, setting_name
from analysis.store.results import Results
from search_spaces.settings.task_description import TaskDescription

Fate = Literal["emerged", "diverged", "improving", "memorised", "partly", "flat", "unknown"]

_WHY = {
    "diverged": "every run diverged, which means that its loss stopped being a finite number",
    "improving": "the score was still improving at its last evaluation",
    "memorised": "the training data was memorised instead (in-weights learning)",
    "partly": "the score got only part of the way, and had stopped improving",
    "flat": "the score stayed near chance, or worse",
}
_MOST_NAMED = 3


@once_per_results
def fates(results: Results) -> dict[Cell, Fate]:
    """Of each cell that has a result, on the summary's budget."""
    sweep, found = results.manifest.sweep, {}
    for cell, budget in budgets(sweep, cells_of(results)).items():
        given = [*budget.runs(cell), *cell.confirming]
        if runs := [run for run in given if run.diverged or last_scored(sweep.task, run)]:
            found[cell] = _fate(sweep.task, runs, budget.steps)
    return found


def _fate(task: TaskDescription, runs: Sequence[ScoredRun], until: int) -> Fate:
    if any(emergence(task, run, until=until).emerged for run in runs):
        return "emerged"
    if not (runs := [run for run in runs if not run.diverged]):
        return "diverged"
    peaks = (peak_of(task, run) for run in runs)
    shares = finite(p.run.levels(task.icl).normalised_score(p.value(task.icl)) for p in peaks)
    if not shares:
        return "unknown"
    if any(may_get_further(task, run, task.icl, until) for run in runs):
        return "improving"
    # A seed is represented by its best draw.
    memorised = {run.row["seed"] for run in runs if learned_in_weights(task, run, until)}
    if 2 * len(memorised) > len({run.row["seed"] for run in runs}):
        return "memorised"
    # The best of many noisy scores is a little above chance, whatever the model.
    return "partly" if max(shares) > 2 * NEAR_CHANCE else "flat"


def where_icl_emerged(results: Results) -> Iterator[str]:
    by_fate: dict[Fate, list[Cell]] = defaultdict(list)
    for cell, fate in fates(results).items():
        by_fate[fate].append(cell)
    if not by_fate:
        yield "No run has been scored yet."
    if unknown := by_fate.pop("unknown", None):
        yield (
            f"Whether ICL emerged{_among(results, unknown)} cannot be told: the task gives no "
            "range from chance to a best possible score."
        )
    if emerged := by_fate.pop("emerged", None):
        sweep, how_many = results.manifest.sweep, _in_how_many(results, emerged)
        if sweep.threshold_key and how_many:
            name = setting_name(sweep.task, sweep.threshold_key)
            yield f"Over the values of {name} that were tried, ICL emerged{how_many[1:]}."
        else:
            yield f"ICL emerged{_among(results, emerged)}{how_many}."
    for fate, cells in by_fate.items():
        lead = "It" if emerged else "ICL"
        among = _among(results, cells)
        if emerged and _MOST_NAMED < len(cells) == len(cells_of(results)) - len(emerged):
            among = f" with the other {len(cells)} settings"
        yield f"{lead} did not emerge{among}: {_WHY[fate]}."


def _among(results: Results, cells: Sequence[Cell]) -> str:
    sweep, total = results.manifest.sweep, len(cells_of(results))
    if total == 1:
        return ""
    if len(cells) == total:
        return " with " + ("every" if fates(results)[cells[0]] == "emerged" else "any") + " setting"
    if len(cells) > _MOST_NAMED:
        return f" with {len(cells)} of the {total} settings"
    return f" with {listed([f'“{cell_name(sweep.task, cell.settings)}”' for cell in cells])}"


def _in_how_many(results: Results, cells: Sequence[Cell]) -> str:
    sweep = results.manifest.sweep
    given = budgets(sweep, cells_of(results))
    found = [
        emergence(sweep.task, run, until=given[cell].steps).emerged
        for cell in cells
        for run in given[cell].runs(cell)
    ]
    if not any(found):
        return ", though only on fresh seeds"
    runs = counted(len(found), "search run" if sweep.confirming_seeds else "run")
    whose = "the" if len(cells) == len(given) else "their" if cells[1:] else "its"
    return f", in {sum(found):,} of {whose} {runs}" * (not all(found))


def final_range(results: Results) -> Iterator[str]:
    """The best and the worst cell's last score, where no claim gives numbers."""
    sweep = results.manifest.sweep
    task, means = sweep.task, {}
    for cell, picks in picks_by_cell(results, task.icl, "final").items():
        values = finite(each.value(task.icl) for each in picks)
        if values and any(each.measured for each in picks):
            means[cell] = math.fsum(values) / len(values)
    if not means or sweep.threshold_key:
        return
    worst, *_, best = sorted([*means] * 2, key=lambda cell: task.oriented(task.icl, means[cell]))
    high, low = (f"{means[cell]:.{decimals(*means.values())}f}" for cell in (best, worst))
    if high == low:
        yield f"Final ICL is {high}."
    else:
        first, last = (cell_name(task, cell.settings) for cell in (best, worst))
        yield f"Final ICL is best with “{first}” ({high}), and worst with “{last}” ({low})."
