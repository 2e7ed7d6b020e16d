"""What an interval says of a claim, what one seed may say, and what a mean would hide."""

import contextlib
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from analysis.stats.evidence import (
    NEAR_CEILING,
    NEAR_CHANCE,
    Evidence,
    NoEvidenceError,
    Remedy,
    gather_evidence,
)
from analysis.stats.intervals import ALPHA, Interval, difference
from analysis.stats.picking import last_scored
from analysis.stats.scored_runs import ScoredRun
from analysis.stats.wording import counted
from search_spaces.settings.claims import Claim, Side
from search_spaces.settings.task_description import TaskDescription

Outcome = Literal["supported", "contradicted", "undecided", "unreplicated"]
Direction = Literal["for", "against", "neither"]  # where an unreplicated result points
DIRECTIONS: dict[Outcome, Direction] = {
    "supported": "for",
    "contradicted": "against",
    "undecided": "neither",
}
BOTH_SOLVE_IT = (
    "A task that both solve cannot tell them apart. Make it harder, or give the claim an earlier "
    "`step`."
)
_NEARLY_SOLVED = 1 - 2 * NEAR_CEILING


class Doubt(NamedTuple):
    """Why a comparison is undecided, and what may decide it."""

    reason: str
    remedy: Remedy | None = None


def needed_range(claim: Claim) -> tuple[float, float]:
    return {
        "above": (claim.margin, math.inf),
        "below": (-math.inf, -claim.margin),
        "near": (-claim.margin, claim.margin),
    }[claim.relation]


def outcome_of(claim: Claim, interval: Interval, corrected: Interval) -> Outcome:
    least, most = needed_range(claim)
    if least < interval.low and interval.high < most:
        return "supported"
    if corrected.high < least or most < corrected.low:
        return "contradicted"
    return "undecided"


def needed_in_words(claim: Claim) -> str:
    return {
        "above": f"above {claim.margin:g}",
        "below": f"below {0 - claim.margin:g}",
        "near": f"within ±{claim.margin:g}",
    }[claim.relation]


def too_wide(claim: Claim, sides: Sequence[Evidence], reference: float, improving: bool) -> Doubt:
    """Of an interval that leaves room both for the claim and against it."""
    need = f"It needs a difference {needed_in_words(claim)}, and the interval leaves that open."
    shares = (each.levels.normalised_score(each.sample.mean) for each in sides)
    nearly_solved = all(share >= _NEARLY_SOLVED for share in shares)
    rivals = claim.against and not any(side.predictor for side in claim.sides)
    if improving and rivals and claim.relation != "near" and nearly_solved:
        return Doubt(f"{need} Both sides have nearly solved the task. {BOTH_SOLVE_IT}")
    if improving:
        return Doubt(f"{need} A score was still improving when training ended.", "steps")
    # With seeds that all agree, the probe's error is left, which no further seed shrinks.
    ours, *theirs = (each.sample._replace(values=[each.sample.mean]) for each in sides)
    narrowest = difference(ours, theirs[0] if theirs else reference, False, ALPHA)
    if outcome_of(claim, narrowest, narrowest) != "undecided":
        return Doubt(f"{need} The seeds differ too much from one another.", "seeds")
    return Doubt(f"{need} The test set is too small for so close a call.", "sequences")


def harmless_gain(claim: Claim, outcome: Outcome, interval: Interval) -> float:
    """How far a score can move before the interval crosses what the claim needs."""
    if outcome == "undecided":
        return math.inf
    return min(
        abs(end - need) for end in (interval.low, interval.high) for need in needed_range(claim)
    )


def decisive_sign(claim: Claim, outcome: Outcome, effect: float) -> int:
    """+1 if the outcome rests on the effect being high, -1 if on its being low, 0 if on both.

    An undecided claim is taken as what would support it.
    """
    least, most = needed_range(claim)
    if outcome != "contradicted":
        return math.isinf(most) - math.isinf(least)
    return 1 if claim.relation == "below" or (claim.relation == "near" and effect > 0) else -1


def needs_seeds(task: TaskDescription, claim: Claim, outcome: Outcome, interval: Interval) -> bool:
    """One seed can show that a model beat chance or a predictor, and nothing else of a model."""
    signed = zip(claim.sides, (1, -1), strict=False)
    models = [(side, sign) for side, sign in signed if not side.predictor]
    if len(models) != 1:
        return bool(models)
    [(side, sign)] = models
    if task.oriented(side.score, sign * decisive_sign(claim, outcome, interval.effect)) <= 0:
        return True
    # A negative margin can be met by a model that is merely level.
    lead = min(task.oriented(side.score, sign * end) for end in (interval.low, interval.high))
    least, most = needed_range(claim)
    return lead <= 0 and (outcome == "contradicted" or least < 0 < most)


def seed_by_seed(
    claim: Claim,
    outcome: Outcome,
    evidence: Evidence,
    search: Evidence | None,
    others: Sequence[Evidence],
    comparisons: int,
) -> tuple[Outcome, list[str]]:
    """`outcome` is that of the mean. `search` has the seeds that picked, if fresh ones confirm.

    `others` are the cell's runs that had no part in either. They count only if they clearly
    learned, since nothing may then say that no seed did.
    """
    metric, searched = evidence.sample.metric, search.by_seed if search else []
    alpha = ALPHA / comparisons / max(len(others), 1)
    learned = [each for each in others if _lead(each, alpha).low > 0 and each.extreme != "chance"]
    if metric.oriented(decisive_sign(claim, "supported", 0)) > 0:
        found, notes = _beats_chance(claim, outcome, evidence.by_seed, searched)
        if learned and found == "contradicted":
            return outcome, [_left_chance(learned)]
        return found, notes
    outcome, notes = _stays_at_chance(claim, outcome, evidence.by_seed, searched, comparisons)
    if not learned or outcome == "contradicted":
        return outcome, notes
    is_beyond = any(_lead(each, alpha).low > _allowed(claim, each) for each in learned)
    notes = notes * (outcome != "supported")
    return "contradicted" if is_beyond else "undecided", [*notes, _left_chance(learned)]


def evidence_by_run(
    task: TaskDescription, side: Side, runs: Sequence[ScoredRun], until: int
) -> list[Evidence]:
    """Each run that has the score. A peak counts even if its run was given fewer steps."""
    found = []
    for run in runs:
        end = min(until, last_scored(task, run)) if side.at == "peak" else until
        with contextlib.suppress(NoEvidenceError):
            found.append(gather_evidence(task, side, [run], end, ""))
    return found


def may_be_luck(one: Evidence, other: Evidence) -> bool:
    """Whether two seeds learned and two did not, as equal cells give up to one time in 16.

    Seeds that began from the same checkpoints have had the same luck.
    """
    parents = [[pick.run.row.get("start_run") for pick in each.picks] for each in (one, other)]
    shared = parents[0] == parents[1] and all(parents[0])
    split = (one.extreme == "chance") != (other.extreme == "chance")
    return split and len(one.picks) == len(other.picks) == 2 and not shared


def _lead(seed: Evidence, alpha: float = ALPHA) -> Interval:
    """Over the best constant answer, with better as higher."""
    effect, *ends = difference(seed.sample, seed.levels.constant, False, alpha)
    oriented = seed.sample.metric.oriented
    return Interval(oriented(effect), *sorted(map(oriented, ends)))


def _allowed(claim: Claim, seed: Evidence) -> float:
    """The largest lead that still counts as staying at chance."""
    return max(map(seed.sample.metric.oriented, needed_range(claim)))


def _left_chance(runs: Sequence[Evidence]) -> str:
    [(run, step)] = max(runs, key=lambda each: _lead(each).effect).picks
    return (
        f"Run {run.row['run_id']}, whose hyperparameters are not the picked ones, beat chance by "
        f"step {step:,}."
    )


def _beats_chance(
    claim: Claim, outcome: Outcome, seeds: Sequence[Evidence], searched: Sequence[Evidence]
) -> tuple[Outcome, list[str]]:
    if outcome != "undecided" or claim.margin < 0:
        return outcome, []
    leads = list(map(_lead, seeds))
    if ahead := sum(lead.low > claim.margin for lead in leads):
        return outcome, [f"{ahead} of {counted(len(seeds), 'seed')} beat chance on their own."]
    if ahead := sum(_lead(seed).low > claim.margin for seed in searched):
        return outcome, [f"No fresh seed beat chance, but {ahead} of the search's did."]
    leads += map(_lead, searched)
    # An interval around chance always has room for a small gain, so it alone would never say no.
    room = 2 * NEAR_CHANCE * abs(seeds[0].levels.goal - seeds[0].levels.constant)
    if all(lead.low <= 0 and lead.high < room for lead in leads):
        return "contradicted", ["No seed beat chance within these steps."]
    return outcome, []


def _stays_at_chance(
    claim: Claim,
    outcome: Outcome,
    own: Sequence[Evidence],
    searched: Sequence[Evidence],
    comparisons: int,
) -> tuple[Outcome, list[str]]:
    seeds = [*own, *searched]
    total = counted(len(seeds), "seed")
    total += f" ({len(own)} fresh, {len(searched)} from the search)" * bool(searched)
    allowed = _allowed(claim, seeds[0])
    left = [
        seed
        for seed in seeds
        if _lead(seed).effect > max(allowed, 0)
        or (_lead(seed).effect > 0 and seed.extreme != "chance")
    ]
    if not left:
        missed = 1 - ALPHA ** (1 / len(seeds))
        note = (
            f"None of the {total} left chance, but up to {missed:.0%} of other seeds still might."
        )
        return outcome, [note] * (outcome == "supported" and len(seeds) > 1)
    if any(_lead(seed, ALPHA / comparisons / len(seeds)).low > allowed for seed in left):
        outcome = "contradicted"
    elif outcome == "supported":
        outcome = "undecided"
    return outcome, [f"{len(left)} of {total} did not stay at chance."]
