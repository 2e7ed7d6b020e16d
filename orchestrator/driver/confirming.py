"""The runs that confirm a search's picks."""

from collections.abc import Collection

from analysis.stats.confirmation import picked_draws
from analysis.stats.scored_runs import conditions
from analysis.store.results import Results
from orchestrator.worker.job import Assignment
from search_spaces.plan import make_run
from search_spaces.settings import RunSettings
from search_spaces.sweep import Sweep


def confirming_runs(asked: Sweep, results: Results, searched: Collection[str]) -> list[Assignment]:
    """Each picked draw on the fresh seeds of `asked`, in the conditions that have a run among
    `searched`. Draws are picked among all that the store holds, as they are for a verdict."""
    cells, fingerprint = conditions(results), results.manifest.data_fingerprint
    ours = {
        run
        for cell in cells
        if any(each.row["run_id"] in searched for each in cell.runs)
        for run in cell.runs
    }
    found: dict[str, Assignment] = {}
    picks = sorted(picked_draws(results.manifest.sweep, cells), key=lambda each: each.steps)
    for picked, steps, _ in picks:
        for seed in asked.confirming_seeds if picked in ours else ():
            settings = RunSettings.of_row(picked.row | {"seed": seed})
            run = make_run(asked, settings, picked.row["draw"], fingerprint)
            found[run.run_id] = Assignment(run, steps)
    return list(found.values())
