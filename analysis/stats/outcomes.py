"""What an interval says of a claim, and what one seed is allowed to say."""

import math
from typing import Literal

from analysis.stats.intervals import Interval
from search_spaces.settings.claims import Claim
from search_spaces.settings.task_description import TaskDescription

Outcome = Literal["supported", "contradicted", "undecided", "unreplicated"]
Direction = Literal["for", "against", "neither"]  # where an unreplicated result points
DIRECTIONS: dict[Outcome, Direction] = {
    "supported": "for",
    "contradicted": "against",
    "undecided": "neither",
}


def needed_range(claim: Claim) -> tuple[float, float]:
    return {
        "above": (claim.margin, math.inf),
        "below": (-math.inf, -claim.margin),
        "near": (-claim.margin, claim.margin),
    }[claim.relation]


def outcome_of(claim: Claim, interval: Interval, cautious: Interval) -> Outcome:
    least, most = needed_range(claim)
    if least < interval.low and interval.high < most:
        return "supported"
    if cautious.high < least or most < cautious.low:
        return "contradicted"
    return "undecided"


def rests_on(claim: Claim, outcome: Outcome, effect: float) -> int:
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
    if task.oriented(side.score, sign * rests_on(claim, outcome, interval.effect)) <= 0:
        return True
    # A negative margin can be met by a model that is merely level.
    lead = min(task.oriented(side.score, sign * end) for end in (interval.low, interval.high))
    least, most = needed_range(claim)
    return lead <= 0 and (outcome == "contradicted" or least < 0 < most)
