"""Confidence intervals that cover the seeds, the probe's sequences and the classes behind them."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import scipy  # which imports each of its modules on first use

from search_spaces.settings.task_description import Metric

ALPHA = 0.05


class Sample(NamedTuple):
    """A probe's score, once for each seed."""

    values: Sequence[float]
    metric: Metric
    sequences: int
    error: float = math.nan  # the standard error of one value, if it is known
    units: int = 0  # how many independent units `error` rests on
    candidates: int = 1  # how many each value is the best of, on these same sequences

    @property
    def mean(self) -> float:
        return statistics.fmean(self.values)


class Interval(NamedTuple):
    effect: float
    low: float
    high: float

    @property
    def has_width(self) -> bool:
        """If not, nothing measured the spread."""
        return self.low < self.high

    def less(self, amount: float) -> "Interval":
        return Interval(self.effect - amount, self.low - amount, self.high - amount)


def difference(first: Sample, second: Sample | float, paired: bool, alpha: float) -> Interval:
    """`first` less `second`, which may be an exact level. `paired` samples hold the same seeds.

    Seeds share the probe's sequences, so that error does not shrink with more of them, and it
    keeps the interval open when all seeds agree. The parts' widths add in quadrature.
    """
    down, up = probe_half_widths(first, alpha)
    groups, (least, most) = [first.values], _bounds(first.metric)
    if isinstance(second, Sample):
        level, (floor, ceiling) = second.mean, _bounds(second.metric)
        up_too, down_too = probe_half_widths(second, alpha)
        groups.append(second.values)
        if paired:
            groups = [[a - b for a, b in zip(*groups, strict=True)]]
    else:
        level, floor, ceiling, up_too, down_too = second, second, second, 0.0, 0.0
    effect, seeds = first.mean - level, _seed_half_width(groups, alpha)
    low = effect - math.hypot(seeds, down, down_too)
    high = effect + math.hypot(seeds, up, up_too)
    return Interval(effect, max(low, least - ceiling), min(high, most - floor))


def probe_half_widths(sample: Sample, alpha: float) -> tuple[float, float]:
    """Of the probe's own interval, below and above the mean. It holds for all candidates."""
    quantile = 1 - alpha / 2 / sample.candidates
    half_width = 0.0
    if sample.error > 0:
        half_width = float(scipy.special.stdtrit(max(sample.units - 1, 1), quantile)) * sample.error
    if not sample.metric.proportion:
        least, most = _bounds(sample.metric)
        if sample.error == 0 or (sample.error > 0 and math.isfinite(sample.metric.span)):
            # Sequences that all score alike still leave room for a share that were never drawn.
            unseen = 1 - (1 - quantile) ** (1 / sample.sequences)
            scale = sample.metric.span if math.isfinite(sample.metric.span) else abs(sample.mean)
            half_width = max(half_width, unseen * (scale or 1))
        size = sample.mean - least
        if math.isinf(size) or math.isfinite(most) or size <= 0:
            return half_width, half_width
        # Losses are skewed: a probe that misses the large ones has a small error too. The
        # interval of the logarithm allows for that.
        ratio = half_width / size
        return -size * math.expm1(-ratio), size * math.expm1(min(ratio, 700))
    z, share, n = float(scipy.special.ndtri(quantile)), sample.mean, float(sample.sequences)
    if half_width and 0 < share < 1:
        # Korn and Graubard's effective size: the independent sequences that would be as precise.
        n = min(n, share * (1 - share) * (z / half_width) ** 2)
    centre = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    half = z * math.sqrt(share * (1 - share) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    return share - (centre - half), centre + half - share


def _seed_half_width(groups: Sequence[Sequence[float]], alpha: float) -> float:
    """Half the width of Welch's interval; with one group, of Student's."""
    parts = [(statistics.variance(g) / len(g), len(g) - 1) for g in groups if len(g) > 1]
    variance = sum(part for part, _ in parts)
    if variance == 0:
        return 0.0
    freedom = 1 / sum((part / variance) ** 2 / degrees for part, degrees in parts)
    return float(scipy.special.stdtrit(freedom, 1 - alpha / 2)) * math.sqrt(variance)


def _bounds(metric: Metric) -> tuple[float, float]:
    return (
        -math.inf if metric.low is None else metric.low,
        math.inf if metric.high is None else metric.high,
    )
