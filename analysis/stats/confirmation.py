"""Which draws of a search are to be trained again on fresh seeds, and the runs that did so.

No pick is stored. The driver and the verdicts both read it from the search's own runs, so they
agree, and a search that has grown is confirmed on what it would pick today.
"""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from analysis.stats.pairs import paired_settings, pairs
from analysis.stats.picking import Budget, candidates, equal_budget, pick, picking_score
from analysis.stats.scored_runs import Cell, ScoredRun
from analysis.store.layout import cell_values
from analysis.store.status import has_ended
from search_spaces.settings.claims import Side
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import TaskDescription


class PickedDraw(NamedTuple):
    run: ScoredRun  # one of the search's with that draw
    steps: int  # within which it was picked
    confirming: list[ScoredRun]  # those that were given as many


def picked_draw(task: TaskDescription, side: Side, cell: Cell, budget: Budget) -> PickedDraw | None:
    """The draw with the best mean over the search's seeds.

    None until the search has ended, and each of its candidates has the score that picks.
    """
    runs, by = budget.runs(cell), picking_score(task, side.score, side.at)
    if not all(has_ended(run.row) for run in runs) or len(runs) == 0 or cell.draws_to_come:
        return None
    found = candidates(task, runs, side.at, budget.steps)
    if any(each.lacks(by) for each in found):
        return None
    offered = {each.run: each.value(by) for each in found}
    by_draw: dict[int, list[ScoredRun]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.row["draw"] or 0):
        by_draw[run.row["draw"]].append(run)
    rivals = [seeds for seeds in by_draw.values() if any(run in offered for run in seeds)]
    # A seed without a score there has diverged, which counts as chance, or else was pruned.
    scores = [
        [offered.get(run, run.levels(by).chance) for run in seeds if run in offered or run.diverged]
        for seeds in rivals
    ]
    place = task.metrics[by.metric].best(list(map(statistics.fmean, scores)))
    if place is None:
        return None
    best = rivals[place][0]
    confirming = [
        run
        for run in cell.confirming
        # One that diverged is given more steps only when the others are, so it never stands alone.
        if run.row["draw"] == best.row["draw"] and run.row["steps"] >= budget.steps
    ]
    return PickedDraw(best, budget.steps, confirming)


def deciding_runs(task: TaskDescription, side: Side, cell: Cell, budget: Budget) -> list[ScoredRun]:
    """Once a fresh seed has a result, the seeds that picked the draw no longer count."""
    draw = picked_draw(task, side, cell, budget) if cell.confirming else None
    if draw and pick(task, draw.confirming, side.score, side.at, budget.steps):
        return draw.confirming
    return budget.runs(cell)


class SideInCell(NamedTuple):
    side: Side
    cell: Cell
    compared: Sequence[Cell]  # which share the budget
    budget: Budget
    step: int | None = None  # the claim's


def sides_to_pick_for(sweep: Sweep, cells: Sequence[Cell]) -> list[SideInCell]:
    """Those of every claim. A cell that no claim is about has its best at ICL."""
    wanted = [
        SideInCell(
            side, cell, pair.cells, equal_budget(sweep, pair.cells).until(claim.step), claim.step
        )
        for claim in sweep.claims
        for pair in pairs(claim, sweep, cells)
        for side, cell in zip(claim.sides, pair.cells, strict=False)
    ]
    icl = Side(probe=sweep.task.icl.probe, metric=sweep.task.icl.metric, at="peak", where={})
    claimed = [each.cell.settings for each in wanted]
    unclaimed = (cell for cell in cells if cell.settings not in claimed)
    return wanted + [
        SideInCell(icl, each, [each], equal_budget(sweep, [each])) for each in unclaimed
    ]


def picked_draws(sweep: Sweep, cells: Sequence[Cell]) -> list[PickedDraw]:
    """Each that is to be confirmed."""
    if sweep.search is None or not sweep.search.confirm:
        return []
    wanted = sides_to_pick_for(sweep, cells)
    found = (picked_draw(sweep.task, each.side, each.cell, each.budget) for each in wanted)
    return list(filter(None, found))


def most_picked_draws(sweep: Sweep) -> dict[tuple[Any, ...], int]:
    """For the grid cells that a claim is about: how many draws an even search can pick there."""
    criteria = defaultdict(set)
    for claim in sweep.claims:
        for pair in paired_settings(claim, sweep):
            for side, settings in zip(claim.sides, pair, strict=False):
                by = picking_score(sweep.task, side.score, side.at)
                criteria[cell_values(sweep, settings)].add((by, side.at, claim.step))
    return {cell: len(each) for cell, each in criteria.items()}


def is_complete(sweep: Sweep, cells: Sequence[Cell]) -> bool:
    """Whether all runs have ended, and a search has none left to draw or to confirm.

    Runs that confirm a draw which is no longer picked count for nothing.
    """
    if not cells or any(cell.draws_to_come for cell in cells):
        return False
    groups = [cell.runs for cell in cells]
    groups += [each.confirming for each in picked_draws(sweep, cells)]
    return all(runs and all(has_ended(run.row) for run in runs) for runs in groups)
