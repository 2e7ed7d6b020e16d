"""Boundary search: the posterior of the place at which half of the runs succeed, and the draws
that would narrow its interval most.

The chance of success is a logistic curve that may rise or fall. Runs on the two sides often
separate perfectly, where maximum likelihood has no answer, so this sums over a grid of curves.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy  # which imports each of its modules on first use
from numpy.typing import ArrayLike, NDArray

from search_spaces.search.draws import Axis

Floats = NDArray[np.float64]

INTERVAL = 0.025, 0.975

# Lengths are shares of the range. The prior is even over the centres. It leans to the larger of
# these scales, since a few runs often make a gradual crossing look sharp.
_SCALES = np.geomspace(1 / 400, 1 / 5, 9)
_BEYOND = 0.25  # how far outside the range a crossing may lie
_EVEN_CELLS, _CELLS_AMONG_RUNS = 60, 80
_LAPSE_RATE = 0.005  # the share of runs that go the other way, however far from the crossing

_CANDIDATES = 21  # evenly over the range, and as many again where the crossing may be
_SCENARIOS = 8  # how many outcomes of a wave's earlier draws are weighed


class Tally(NamedTuple):
    """Runs by place, in rising order."""

    places: Floats
    successes: Floats
    failures: Floats

    @classmethod
    def of(cls, places: ArrayLike, succeeded: Sequence[bool], weights: ArrayLike = 1.0) -> Self:
        distinct, which = np.unique(np.asarray(places, np.float64), return_inverse=True)
        yes = np.asarray(succeeded, np.float64)
        counts = (np.bincount(which, each * np.asarray(weights)) for each in (yes, 1 - yes))
        return cls(distinct, *(each.astype(np.float64) for each in counts))


class Crossing:
    """Arrays have an entry for each curve: by direction, then scale, then centre."""

    def __init__(self, tally: Tally) -> None:
        among = np.quantile(tally.places, np.linspace(0, 1, _CELLS_AMONG_RUNS + 1))
        self._edges = np.union1d(np.linspace(-_BEYOND, 1 + _BEYOND, _EVEN_CELLS + 1), among)
        self._centres = (self._edges[1:] + self._edges[:-1]) / 2
        shape = 2, len(_SCALES), len(self._centres)
        prior = np.broadcast_to(np.sqrt(_SCALES)[:, None] * np.diff(self._edges), shape).ravel()
        chances = self.chances(tally.places)
        logs = np.log(chances) @ tally.successes + np.log1p(-chances) @ tally.failures
        logs += np.log(prior / prior.sum())
        self.log_evidence = float(scipy.special.logsumexp(logs))
        self.weights: Floats = np.exp(logs - self.log_evidence)
        self.centres: Floats = np.broadcast_to(self._centres, shape).ravel()

    def chances(self, places: Floats) -> Floats:
        """Of success, by curve and place."""
        distances = (places - self._centres[:, None]) / _SCALES[:, None, None]
        logistic = scipy.special.expit(distances).reshape(-1, len(places))
        rising = _LAPSE_RATE + (1 - 2 * _LAPSE_RATE) * logistic
        return np.concatenate([rising, 1 - rising])

    @property
    def rises(self) -> bool:
        return bool(math.fsum(self.weights[: len(self.weights) // 2]) >= 0.5)

    def quantiles(self, shares: ArrayLike) -> Floats:
        below = self._below_edges(self.weights)
        return np.asarray(np.interp(np.asarray(shares, np.float64), below, self._edges))

    def weighted_widths(self, weights: Floats) -> Floats:
        """For other weights along the last axis: the interval's width, times their sum."""
        below = self._below_edges(weights)
        rows = below.reshape(-1, len(self._edges))
        ends = np.array([np.interp(row[-1] * np.array(INTERVAL), row, self._edges) for row in rows])
        return np.asarray(np.diff(ends).reshape(below.shape[:-1]) * below[..., -1])

    def _below_edges(self, weights: Floats) -> Floats:
        by_centre = weights.reshape(*weights.shape[:-1], -1, len(self._centres)).sum(axis=-2)
        return np.insert(np.cumsum(by_centre, axis=-1), 0, 0, axis=-1)


def next_values(
    axis: Axis,
    values: Sequence[float],
    succeeded: Sequence[bool],
    count: int,
    rounded: Callable[[float], float] = float,
) -> list[float]:
    """`count` values, each with the least expected width over how those before it could end."""
    if not values:
        return [rounded(axis.value((index + 0.5) / count)) for index in range(count)]
    crossing = Crossing(Tally.of(axis.place(values), succeeded))
    even = np.linspace(0, 1, _CANDIDATES)
    likely = np.clip(crossing.quantiles(0.005 + 0.99 * even), 0, 1)
    candidates = sorted({rounded(axis.value(place)) for place in [*even, *likely]})
    chances = crossing.chances(axis.place(candidates)).T
    results = np.stack([chances, 1 - chances])  # by result, candidate and curve

    chosen, scenarios = [], crossing.weights[None]  # a scenario's weights sum to its probability
    for _ in range(count):
        widths = sum(
            crossing.weighted_widths(results * scenario).sum(axis=0) for scenario in scenarios
        )
        # Symmetric results give ties, which rounding errors must not settle.
        best = int(np.argmax(widths <= np.min(widths) * (1 + 1e-6)))
        chosen.append(candidates[best])
        scenarios = _thinned(np.concatenate([scenarios * each for each in results[:, best]]))
    return chosen


def _thinned(scenarios: Floats) -> Floats:
    """At most `_SCENARIOS` of them, at even steps of their cumulative probability."""
    if len(scenarios) <= _SCENARIOS:
        return scenarios
    ends = np.cumsum(scenarios.sum(axis=1))
    kept = scenarios[np.searchsorted(ends, ends[-1] * (np.arange(_SCENARIOS) + 0.5) / _SCENARIOS)]
    return np.asarray(kept / kept.sum(axis=1, keepdims=True) / _SCENARIOS)
