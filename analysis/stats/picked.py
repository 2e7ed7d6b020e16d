"""The runs that stand for each cell of a search, as its verdicts read them."""

from typing import NamedTuple

from analysis.stats.confirmation import deciding_runs, sides_to_pick_for
from analysis.stats.pairs import CLAMPED
from analysis.stats.picking import Pick, budget_so_far, pick, picking_score
from analysis.stats.scored_runs import Cell, ScoredRun, cells_of, once_per_results
from analysis.stats.wording import score_name
from analysis.store.results import Results
from search_spaces.settings.claims import Side
from search_spaces.settings.task_description import Score, TaskDescription


class Picked(NamedTuple):
    """What stands for one cell on one side of a claim."""

    cell: Cell
    side: Side
    until: int | None  # the step that the claim is about, if it names one
    steps: int  # within which the draw was picked, and is read
    deciding: list[ScoredRun]  # the fresh seeds, or until they have a result, all of the search's
    picks: list[Pick]  # one of those for each seed

    @property
    def runs(self) -> list[ScoredRun]:
        return [each.run for each in self.picks]

    @property
    def confirmed(self) -> bool:
        return bool(self.deciding[0].row.get("confirms"))

    def picked_on(self, task: TaskDescription) -> Score:
        return picking_score(task, self.side.score, self.side.at)

    def criterion(self, task: TaskDescription, with_score: bool = True) -> str:
        """Such as `picked by their last score on “IWL”`."""
        by = f" on “{score_name(task, self.picked_on(task))}”" * with_score
        parts = [f"picked by their {'best' if self.side.at == 'peak' else 'last'} score{by}"]
        parts += [f"up to step {self.until:,}"] if self.until else []
        parts += [f"scored {CLAMPED[self.side.clamped]}"] * (self.side.clamped is not None)
        return ", ".join(parts)


@once_per_results
def all_picked(results: Results) -> list[Picked]:
    """In the order of the claims, without repeats. A cell that has no scores yet is left out."""
    sweep, cells = results.manifest.sweep, cells_of(results)
    found: dict[object, Picked] = {}
    for side, cell, compared, budget, until in sides_to_pick_for(sweep, cells):
        budget = budget_so_far(sweep, compared, budget)
        side = side.model_copy(update={"predictor": None, "where": {}})
        runs = deciding_runs(sweep.task, side, cell, budget)
        runs = [run.with_clamps(side.clamped) for run in runs]
        if picks := pick(sweep.task, runs, side.score, side.at, budget.steps):
            whole = next(each for each in cells if each.settings == cell.settings)
            key = whole, side.score, side.at, side.clamped, budget.steps, picks[0].run.row["run_id"]
            found.setdefault(key, Picked(whole, side, until, budget.steps, runs, picks))
    return list(found.values())


def picked_for(results: Results, cell: Cell, score: Score) -> list[Picked]:
    """What the claims on `score` rest on. Without any, the cell's picks for other scores.

    A draw that is picked in several ways comes once.
    """
    own = [each for each in all_picked(results) if each.cell is cell]
    distinct: dict[object, Picked] = {}
    for each in [each for each in own if each.side.score == score] or own:
        runs = tuple((run.row["run_id"], run.clamped) for run in each.runs)
        distinct.setdefault(runs, each)
    return list(distinct.values())


def is_confirmed(results: Results) -> bool:
    """Whether any draw of a search has been given fresh seeds."""
    return results.manifest.sweep.picks_draws and any(cell.confirming for cell in cells_of(results))
