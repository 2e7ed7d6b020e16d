"""The one rule for which run and step stand for a cell, and the budget that it is given."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from analysis.stats.scored_runs import Cell, ScoredRun, cells_of
from analysis.stats.wording import counted
from analysis.store.results import Results
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import Score, TaskDescription


class Budget(NamedTuple):
    draws: int
    steps: int
    notes: tuple[str, ...] = ()  # what was left out to make it equal

    def runs(self, cell: Cell) -> list[ScoredRun]:
        return [run for run in cell.runs if (run.row["draw"] or 0) < self.draws]

    def until(self, step: int | None) -> "Budget":
        """For a claim about that step, if it is within this budget."""
        return Budget(self.draws, step, self.notes) if step and step <= self.steps else self


class Pick(NamedTuple):
    run: ScoredRun
    step: int

    def value(self, score: Score) -> float:
        return self.run.value(score, self.step)

    @property
    def measured(self) -> bool:
        """If not, the run had diverged by then, and counts as chance."""
        return not self.run.diverged_by(self.step)

    def lacks(self, score: Score) -> bool:
        return self.measured and self.run.curve(score).place_of(self.step) is None


def equal_budget(sweep: Sweep, cells: Sequence[Cell]) -> Budget:
    """The draws and steps that every seed of every cell was given, if the store grew unevenly."""
    draws = {count for cell in cells for count in cell.draws.values()} or {1}
    runs = [run for cell in cells for run in cell.runs]
    # A run that was cut short would have got no further with more steps, so it limits nothing.
    steps = {run.row["steps"] for run in runs if not run.cut_short}
    steps = steps or {max((run.row["steps"] for run in runs), default=sweep.schedule.steps)}
    step, notes = _shared_step(sweep, steps), []
    if len(draws) > 1:
        notes.append(f"Limited to the {counted(min(draws), 'draw')} that every seed was given.")
    if len(steps) > 1:
        notes.append(f"Limited to step {step:,}, since some runs were given fewer steps.")
    return Budget(min(draws), step, tuple(notes))


def budget_so_far(sweep: Sweep, cells: Sequence[Cell], budget: Budget) -> Budget:
    """Mid-sweep: `budget`, lowered to the latest step that a run of each cell has reached."""
    reached = {budget.steps}
    for cell in cells:
        going = (run for run in budget.runs(cell) if not run.cut_short)
        if step := max((last_scored(sweep.task, run) for run in going), default=0):
            reached.add(min(step, budget.steps))
    if len(reached) == 1:
        return budget
    step = _shared_step(sweep, reached)
    note = f"Read up to step {step:,} of {budget.steps:,}, as far as training has got."
    return Budget(budget.draws, step, (*budget.notes, note))


def budgets(sweep: Sweep, cells: Sequence[Cell]) -> dict[Cell, Budget]:
    """For showing cells side by side: one budget for all, which each has used so far."""
    shared = equal_budget(sweep, cells)
    return {cell: budget_so_far(sweep, [cell], shared) for cell in cells}


def _shared_step(sweep: Sweep, ends: set[int]) -> int:
    """Longer runs were not scored where a shorter one ended, unless that step was due."""
    step = min(ends)
    return step if len(ends) == 1 else sweep.schedule.last_due(step) or step


def most_draws(runs: Sequence[ScoredRun]) -> int:
    """Among which any one seed picks."""
    return max(Counter(run.row["seed"] for run in runs).values())


def last_scored(task: TaskDescription, run: ScoredRun) -> int:
    return int(steps[-1]) if len(steps := run.curve(task.picking).steps) else 0


def peak_step(task: TaskDescription, run: ScoredRun, until: float = math.inf) -> int | None:
    """The first step at which the picking score is best."""
    curve = run.own_curve(task.picking).until(until)
    place = task.metrics[task.picking.metric].best(curve.values.tolist())
    return None if place is None else int(curve.steps[place])


def final_of(task: TaskDescription, run: ScoredRun) -> Pick:
    """A run by itself, where it has got to."""
    return Pick(run, run.row["last_step"] if run.diverged else last_scored(task, run))


def peak_of(task: TaskDescription, run: ScoredRun) -> Pick:
    step = peak_step(task, run)
    return final_of(task, run) if step is None else Pick(run, step)


def picking_score(task: TaskDescription, score: Score, at: str) -> Score:
    """Peaks and ICL scores are picked on the task's validation probe. Others have none."""
    validated = map(task.sequences_of, (task.icl.probe, task.picking.probe))
    has_validation = task.sequences_of(score.probe) in validated
    return task.picking if at == "peak" or has_validation else score


def candidates(task: TaskDescription, runs: Sequence[ScoredRun], at: str, until: int) -> list[Pick]:
    """Each run that has a peak or a final score by step `until`, with its step."""
    found = []
    for run in runs:
        got_there = last_scored(task, run) >= until and not run.diverged_by(until)
        if at == "final" and got_there:
            found.append(Pick(run, until))
        elif at == "peak" and (got_there or run.cut_short):
            step = peak_step(task, run, until)
            found += [] if step is None else [Pick(run, step)]
    return found


def pick(
    task: TaskDescription, runs: Sequence[ScoredRun], score: Score, at: str, until: int
) -> list[Pick]:
    """For each seed, the draw that stands for it in `score`, at its `peak` or `final` step.

    Seeds pick on their own, which keeps them independent repeats of the whole search. One whose
    draws have all diverged without a candidate stays in, at chance.
    """
    by = picking_score(task, score, at)
    by_seed: dict[int, list[ScoredRun]] = defaultdict(list)
    for run in runs:
        by_seed[run.row["seed"]].append(run)
    picks = []
    for _, draws in sorted(by_seed.items()):
        if offered := candidates(task, draws, at, until):
            place = task.metrics[by.metric].best([each.value(by) for each in offered])
            picks.append(offered[place or 0])
        elif all(run.diverged_by(until) for run in draws):
            picks.append(Pick(draws[0], until))
    return picks


def picks_by_cell(results: Results, score: Score, at: str) -> dict[Cell, list[Pick]]:
    """For showing cells side by side: each one's `pick`, within its `budgets`."""
    sweep = results.manifest.sweep
    return {
        cell: pick(sweep.task, budget.runs(cell), score, at, budget.steps)
        for cell, budget in budgets(sweep, cells_of(results)).items()
    }
