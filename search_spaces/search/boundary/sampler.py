"""A boundary search's waves: each draw goes where its result would narrow the interval most."""

from collections.abc import Callable, Sequence

import numpy as np

from search_spaces.search.boundary.axis import Axis
from search_spaces.search.boundary.crossing import Crossing, Floats, Tally

_CANDIDATES = 21  # evenly over the range, and as many again where the crossing may be
_FUTURES = 8  # how many outcomes of a wave's earlier draws are weighed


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

    chosen, futures = [], crossing.weights[None]  # a future's weights sum to its probability
    for _ in range(count):
        widths = sum(crossing.weighted_widths(results * future).sum(axis=0) for future in futures)
        # Symmetric results give ties, which rounding errors must not settle.
        best = int(np.argmax(widths <= np.min(widths) * (1 + 1e-6)))
        chosen.append(candidates[best])
        futures = _thinned(np.concatenate([futures * each for each in results[:, best]]))
    return chosen


def _thinned(futures: Floats) -> Floats:
    """At most `_FUTURES` of them, at even steps of their cumulative probability."""
    if len(futures) <= _FUTURES:
        return futures
    ends = np.cumsum(futures.sum(axis=1))
    kept = futures[np.searchsorted(ends, ends[-1] * (np.arange(_FUTURES) + 0.5) / _FUTURES)]
    return np.asarray(kept / kept.sum(axis=1, keepdims=True) / _FUTURES)
