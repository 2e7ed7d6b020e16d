"""Whether runs along one setting cross from failure to success once and, if so, where."""

import math
from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import betainc, betaln, comb, logsumexp

from search_spaces.search.boundary.axis import Axis
from search_spaces.search.boundary.crossing import INTERVAL, Crossing, Tally

# How much better than none or one that 2, 3 or 4 crossings have to explain the runs. Luck within
# one gradual crossing often looks like three.
_ODDS_FOR_SEVERAL = 3, 50, 50
# A seed with a sharp threshold of its own shows, over any number of runs, only that threshold. This
# is its Fisher information about a logistic's centre, where a run has p (1 - p).
_INFORMATION_OF_A_SEED = 1 / 3


class Estimate(NamedTuple):
    crossings: Literal["none", "one", "several"]
    estimate: float | None = None
    low: float | None = None  # infinite where the interval leaves the range
    high: float | None = None
    rises: bool | None = None


def estimate(
    axis: Axis, values: Sequence[float], succeeded: Sequence[bool], seeds: Sequence[Hashable]
) -> Estimate:
    """`axis` spans the `values`. Runs with equal `seeds` may not be independent."""
    places = axis.place(values)
    tally = Tally.of(places, succeeded)
    if not (tally.successes.any() and tally.failures.any()):
        return Estimate("none")
    crossing = Crossing(tally)
    flat, sharp, *more = _log_evidence_by_crossings(tally)
    once = max(sharp, crossing.log_evidence)
    needed = max(flat, once) + np.log(_ODDS_FOR_SEVERAL)
    if (more > needed[: len(more)]).any():
        return Estimate("several")

    if 1 < len(set(seeds)) < len(seeds):
        chances = crossing.chances(places)
        _, seed = np.unique([repr(each) for each in seeds], return_inverse=True)
        information = np.bincount(seed, crossing.weights @ (chances * (1 - chances)))
        most = _INFORMATION_OF_A_SEED * (1 - 1 / len(information))  # their spread is unknown too
        weights = np.minimum(1, most / information)[seed]
        crossing = Crossing(Tally.of(places, succeeded, weights))
    low, high, middle = crossing.quantiles([*INTERVAL, 0.5])
    if flat >= once or not 0 <= middle <= 1:
        return Estimate("none")

    # Where the two sides do not overlap, the crossing could be anywhere in the gap.
    before = np.asarray(succeeded) != crossing.rises
    if (last := places[before].max()) < (first := places[~before].min()):
        low, high = min(low, last), max(high, first)
    return Estimate(
        "one",
        axis.value(middle),
        axis.value(low) if low >= 0 else -math.inf,
        axis.value(high) if high <= 1 else math.inf,
        crossing.rises,
    )


def _log_evidence_by_crossings(tally: Tally) -> list[float]:
    """For 0, 1, 2, ... crossings: of stretches that each have a rate of their own, in turn above
    and below a half, averaged over where they could end. Rates have Jeffreys' prior."""
    size = len(tally.places)
    sums = (np.concatenate([[0], np.cumsum(each)]) for each in (tally.successes, tally.failures))
    yes, no = (np.maximum(each - each[:, None], 0) + 0.5 for each in sums)  # by start and end
    with np.errstate(divide="ignore"):
        halves = np.log([betainc(yes, no, 0.5), betainc(no, yes, 0.5)])
    stretch = halves + betaln(yes, no) - math.log(math.pi / 2)
    stretch[:, np.tri(size + 1, dtype=bool)] = -math.inf

    found, ending = [], stretch[:, 0]  # by the last stretch's side and end
    for crossings in range(min(2 + len(_ODDS_FOR_SEVERAL), size)):
        found.append(float(logsumexp(ending[:, -1]) - math.log(2 * comb(size - 1, crossings))))
        ending = logsumexp(ending[::-1, :, None] + stretch, axis=1)
    return found
