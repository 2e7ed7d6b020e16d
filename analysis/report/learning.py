"""Where in-context learning emerged, and why it did not elsewhere."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from analysis.stats.emergence import (
    THRESHOLD,
    emergence,
    kept_by_each,
    learned_in_weights,
    may_get_further,
    share_learned,
)
from analysis.stats.evidence import NEAR_CHANCE
from analysis.stats.picking import Budget, budgets, equal_budget, last_scored, peak_step
from analysis.stats.scored_runs import Cell, ScoredRun, cells_of, finite, once_per_results
from analysis.stats.summaries import condition_summary
from analysis.stats.wording import cell_name, counted, decimals, listed, setting_name
from analysis.store.results import Results
from search_spaces.settings.task_description import TaskDescription

Fate = Literal[
    "emerged",
    "kept",
    "faded",
    "diverged",
    "improving",
    "memorised",
    "briefly",
    "partly",
    "flat",
    "unknown",
]
HAD_ICL: tuple[Fate, ...] = ("emerged", "kept", "faded")

_WHY = {
    "diverged": "every run diverged, which means that its loss stopped being a finite number",
    "improving": "the score was still improving at its last evaluation",
    "memorised": "the training data was memorised instead (in-weights learning)",
    "briefly": "the score got halfway at single evaluations only, and fell back",
    "partly": "the score got only part of the way, and had stopped improving",
    "flat": "the score stayed near chance, or worse",
}
_MOST_NAMED = 3


@once_per_results
def fates(results: Results) -> dict[Cell, Fate]:
    """Of each cell that has a result, on the summary's budget."""
    sweep, found = results.manifest.sweep, {}
    for cell, budget in budgets(sweep, cells_of(results)).items():
        if runs := _with_a_result(sweep.task, cell, budget):
            found[cell] = _fate(sweep.task, runs, budget.steps)
    return found


def _with_a_result(task: TaskDescription, cell: Cell, budget: Budget) -> list[ScoredRun]:
    given = [*budget.runs(cell), *cell.confirming]
    return [run for run in given if run.diverged or last_scored(task, run)]


def _is_improving(task: TaskDescription, run: ScoredRun, until: int) -> bool:
    return not run.diverged_by(until) and may_get_further(task, run, task.icl, until)


def _fate(task: TaskDescription, runs: Sequence[ScoredRun], until: int) -> Fate:
    """Nothing after step `until` counts."""
    found = [emergence(task, run, until=until) for run in runs]
    if any(each.emerged for each in found):
        return "emerged"
    if all(run.diverged_by(until) for run in runs):
        return "diverged"
    if kept := kept_by_each(found):
        return "kept" if any(kept) else "faded"
    runs = [run for run in runs if not run.diverged_by(until)]
    peaks = ((run, peak_step(task, run, until) or last_scored(task, run)) for run in runs)
    shares = finite(share_learned(run, task.icl, min(step, until)) for run, step in peaks)
    if not shares:
        return "unknown"
    if any(_is_improving(task, run, until) for run in runs):
        return "improving"
    # A seed is represented by its best draw.
    memorised = {run.row["seed"] for run in runs if learned_in_weights(task, run, until)}
    if 2 * len(memorised) > len({run.row["seed"] for run in runs}):
        return "memorised"
    if max(shares) >= THRESHOLD:
        return "briefly"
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
    inherited = [(fate, by_fate.pop(fate)) for fate in HAD_ICL if fate in by_fate]
    yield from (_inherited(results, fate, cells) for fate, cells in inherited)
    for fate, cells in by_fate.items():
        lead = "It" if emerged or inherited else "ICL"
        among = _among(results, cells)
        if emerged and _MOST_NAMED < len(cells) == len(cells_of(results)) - len(emerged):
            among = f" with the other {len(cells)} settings"
        some = _improving_in(results, cells) if fate == "improving" else ""
        yield f"{lead} did not emerge{among}: {_WHY[fate]}{some}."
    yield from _left_out(results)


def _improving_in(results: Results, cells: Sequence[Cell]) -> str:
    """One run gives its cell this fate, and may be the only one of a search that is not flat."""
    sweep = results.manifest.sweep
    given = budgets(sweep, cells_of(results))
    found = [
        _is_improving(sweep.task, run, given[cell].steps)
        for cell in cells
        for run in _with_a_result(sweep.task, cell, given[cell])
    ]
    return "" if all(found) else f", in {sum(found):,} of {len(found):,} runs"


def _left_out(results: Results) -> Iterator[str]:
    sweep, cells = results.manifest.sweep, cells_of(results)
    budget, limits = equal_budget(sweep, cells), []
    if any(last_scored(sweep.task, run) > budget.steps for cell in cells for run in cell.runs):
        limits.append(f"after step {budget.steps:,}")
    if any(len(budget.runs(cell)) < len(cell.runs) for cell in cells):
        limits.append(f"beyond {counted(budget.draws, 'draw')}")
    if limits:
        yield f"That leaves out training {listed(limits)}, which only some runs were given."


def _inherited(results: Results, fate: Fate, cells: Sequence[Cell]) -> str:
    sweep = results.manifest.sweep
    task, given = sweep.task, budgets(sweep, cells_of(results))
    found = [
        emergence(task, run, until=given[cell].steps) for cell in cells for run in cell.all_runs
    ]
    kept = kept_by_each(found)
    some = f", in {len(kept):,} of {len(found):,} runs" * (len(kept) < len(found))
    end = "was still there" if fate == "kept" else "had faded to less than halfway"
    end += f" in {sum(kept):,} of those {len(kept):,} runs" * (any(kept) and not all(kept))
    return (
        f"ICL was already in the starting weights{_among(results, cells)}{some}, and at the last "
        f"evaluation it {end}."
    )


def _among(results: Results, cells: Sequence[Cell]) -> str:
    sweep, total = results.manifest.sweep, len(cells_of(results))
    if total == 1:
        return ""
    if len(cells) == total:
        return " with " + ("every" if fates(results)[cells[0]] in HAD_ICL else "any") + " setting"
    if len(cells) > _MOST_NAMED:
        return f" with {len(cells)} of the {total} settings"
    return f" with {listed([f'“{cell_name(sweep.task, cell.settings)}”' for cell in cells])}"


def _in_how_many(results: Results, cells: Sequence[Cell]) -> str:
    sweep = results.manifest.sweep
    given = budgets(sweep, cells_of(results))
    found = [
        emergence(sweep.task, run, until=given[cell].steps)
        for cell in cells
        for run in given[cell].runs(cell)
    ]
    if not (emerged := sum(each.emerged for each in found)):
        return ", though only on fresh seeds"
    runs = counted(len(found), "search run" if sweep.confirming_seeds else "run")
    whose = "the" if len(cells) == len(given) else "their" if cells[1:] else "its"
    inherited = sum(each.inherited for each in found)
    began = f" ({inherited:,} more began with it)" * bool(inherited)
    return f", in {emerged:,} of {whose} {runs}{began}" * (emerged < len(found))


def final_range(results: Results) -> Iterator[str]:
    """The best and the worst of the summary's final scores, where no claim gives numbers."""
    sweep = results.manifest.sweep
    if sweep.threshold_key:
        return
    task, scores = sweep.task, condition_summary(results)["final_icl"].to_pylist()
    means = {
        cell: score
        for cell, score in zip(cells_of(results), scores, strict=True)
        if score is not None and fates(results)[cell] != "diverged"
    }
    if not means:
        return
    worst, *_, best = sorted([*means] * 2, key=lambda cell: task.oriented(task.icl, means[cell]))
    high, low = (f"{means[cell]:.{decimals(*means.values())}f}" for cell in (best, worst))
    if high == low:
        yield f"Final ICL is {high}."
    else:
        first, last = (cell_name(task, cell.settings) for cell in (best, worst))
        yield f"Final ICL is best with “{first}” ({high}), and worst with “{last}” ({low})."
