"""The runs behind one side of a comparison, and what limits the conclusions from them."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from analysis.stats.clamps import clamp_notes, clamps_behind
from analysis.stats.confirmation import deciding_runs
from analysis.stats.evidence import (
    Evidence,
    at_the_edge,
    peak_of_a_stage,
    shared_limits,
    still_improving,
)
from analysis.stats.picking import Budget
from analysis.stats.scored_runs import Cell, ScoredRun
from analysis.stats.wording import cell_name, counted, score_name
from analysis.store.status import has_ended
from search_spaces.settings.claims import Claim, Side
from search_spaces.settings.sweep import Sweep

# The kinds of caveat.
Limit = Literal["clamped", "improving", "inherited", "edge", "origin", "not_following"]


class Arm(NamedTuple):
    """A side of the claim in one cell."""

    side: Side
    name: str
    runs: list[ScoredRun]  # on which the outcome rests
    search: list[ScoredRun]  # among which the draw was picked; the same, unless it is confirmed
    others: list[ScoredRun]  # of its cell: beyond the budget, or confirming another pick

    @property
    def confirmed(self) -> bool:
        return bool(self.runs[0].row.get("confirms"))


def arm_of(sweep: Sweep, side: Side, cell: Cell, budget: Budget) -> Arm:
    search, runs = budget.runs(cell), deciding_runs(sweep.task, side, cell, budget)
    used = {*runs, *search}
    others = [run for run in cell.all_runs if run not in used]
    scored = ([run.with_clamps(side.clamped) for run in each] for each in (runs, search, others))
    return Arm(side, cell_name(sweep.task, cell.settings), *scored)


def runs_without_a_score(
    arms: Sequence[Arm], sides: Sequence[Evidence], until: int
) -> Iterator[str]:
    for (_, name, runs, *_), evidence in zip(arms, sides, strict=True):
        if count := sum(run.diverged_by(until) for run in runs):
            yield f"{name}: {count} of {counted(len(runs), 'run')} diverged."
        if count := sum(not has_ended(run.row) for run in runs):
            yield f"{name}: {count} of {counted(len(runs), 'run')} yet to finish."
        if len(evidence.picks) < (seeds := len({run.row["seed"] for run in runs})):
            yield f"{name}: only {len(evidence.picks)} of {seeds} seeds can be scored."


def caveats_of(
    claim: Claim,
    sweep: Sweep,
    arms: Sequence[Arm],
    sides: Sequence[Evidence],
    until: int,
    harmless: float,
) -> dict[str, Limit]:
    """Each note that limits any outcome, with its kind. A `harmless` gain would not change it."""
    found: dict[str, Limit] = {}
    models = [each for each in zip(arms, sides, strict=True) if not each[0].side.predictor]
    of_scores = [_caveats_of_a_side(claim, sweep, *each, until, harmless) for each in models]
    names, scores = {arm.name for arm, _ in models}, {arm.side.score for arm, _ in models}
    only_scores_differ = len(names) == 1 < len(scores)
    for (arm, _), notes in zip(models, of_scores, strict=True):
        for note, kind in notes.items():
            ambiguous = only_scores_differ and any(note not in each for each in of_scores)
            score = f" ({score_name(sweep.task, arm.side.score)})" * ambiguous
            found[f"{arm.name}{score}: {note}"] = kind
    for note in shared_limits([run for arm, _ in models for run in arm.runs]):
        found[note] = "origin"
    return found


def _caveats_of_a_side(
    claim: Claim, sweep: Sweep, arm: Arm, evidence: Evidence, until: int, harmless: float
) -> dict[str, Limit]:
    picks, score = evidence.picks, arm.side.score
    behind = (clamps_behind(each.run, score, each.step) for each in picks)
    notes: dict[Limit, Iterator[str]] = {
        "clamped": clamp_notes(itertools.chain(*behind), "the score is")
    }
    if claim.step is None:  # or more training would change nothing
        notes["improving"] = still_improving(sweep.task, picks, score, until, harmless)
    notes["inherited"] = peak_of_a_stage(picks, score, until)
    if evidence.extreme != "ceiling":  # where no other draw could do better
        notes["edge"] = at_the_edge(sweep, picks, arm.search)
    return {note: kind for kind in notes for note in notes[kind]}
