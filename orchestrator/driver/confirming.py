"""The runs that confirm a search's picks."""

import itertools
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from analysis.stats.confirmation import most_picked_draws, picked_draws
from analysis.stats.scored_runs import Condition, conditions
from analysis.store.layout import RunRow, cell_values
from analysis.store.results import Results
from orchestrator.worker.job import Assignment
from search_spaces.search.plan import Run, make_run
from search_spaces.settings.run import RunSettings
from search_spaces.settings.sweep import Sweep


def confirming_runs(asked: Sweep, results: Results, searched: Collection[str]) -> list[Assignment]:
    """Each picked draw on the fresh seeds of `asked`, in the conditions that have a run among
    `searched`. Draws are picked among all that the store holds, as they are for a verdict."""
    cells, fingerprint = conditions(results), results.manifest.data_fingerprint
    ours = {run for cell in _conditions_of(results, searched) for run in cell.runs}
    found: dict[str, Assignment] = {}
    picks = sorted(picked_draws(results.manifest.sweep, cells), key=lambda each: each.steps)
    for picked, steps, _ in picks:
        for seed in asked.confirming_seeds if picked in ours else ():
            settings = RunSettings.of_row(picked.row | {"seed": seed})
            run = make_run(asked, settings, picked.row["draw"], fingerprint)
            found[run.run_id] = Assignment(run, steps)
    return list(found.values())


def held_confirming_runs(
    asked: Sweep, results: Results, searched: Collection[str]
) -> list[Assignment]:
    """Those of the same seeds and conditions that the store holds, whichever draw they confirm."""
    return [
        Assignment(results.manifest.run_of(run.row), run.row["steps"])
        for cell in _conditions_of(results, searched)
        for run in cell.confirming
        if run.row["seed"] in asked.confirming_seeds
    ]


def expected_confirming_runs(
    asked: Sweep, whole: Sweep, searching: Iterable[Run], rows: Mapping[str, RunRow]
) -> list[Assignment]:
    """Until its search ends, a condition's own runs stand for the most that can confirm it."""
    assert whole.search is not None
    by_cell: dict[tuple[Any, ...], list[Assignment]] = {}
    for run in searching:
        row = rows[run.run_id]
        cell = cell_values(whole, row)
        by_cell.setdefault(cell, []).append(Assignment(run, row["steps"]))
    most, found = most_picked_draws(whole), list[Assignment]()
    for cell, runs in by_cell.items():
        picks = min(most.get(cell, 1), whole.search.draws)
        found += itertools.islice(itertools.cycle(runs), picks * len(asked.confirming_seeds))
    return found


def _conditions_of(results: Results, searched: Collection[str]) -> list[Condition]:
    cells = conditions(results)
    return [cell for cell in cells if any(run.row["run_id"] in searched for run in cell.runs)]
