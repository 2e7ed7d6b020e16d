"""Axes for steps, scores and settings. Ticks are left to Plotly wherever a reader can zoom."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.stats.pairs import values_stood_for
from analysis.stats.scored_runs import ScoredRun, all_runs, cells_of, finite, in_order
from analysis.stats.thresholds import spaced_by_ratios
from analysis.stats.wording import metric_name, setting_name, value_name
from analysis.store.results import Results
from search_spaces.settings.run import ARCH
from search_spaces.settings.search import Range
from search_spaces.settings.sweep import CONDITION
from search_spaces.settings.task_description import Metric, Score, TaskDescription

_PADDING = 0.04
_LEAST_CELL = 0.5  # of an even share of the axis
_LOG_FROM = 20  # the ratio of the highest score to the lowest
_WORST_SHOWN = 4  # times the worst reference level: a loss that blows up leaves the panel


def step_axis(*sweeps: Results) -> dict[str, Any]:
    rows = [run.row for each in sweeps for run in all_runs(each)]
    steps = max((max(row["steps"], row["last_step"] or 0) for row in rows), default=1)
    return {"title": "training step", "range": [0, 1.02 * steps]}


def score_axis(
    task: TaskDescription, score: Score, runs: Iterable[ScoredRun], when: str = ""
) -> dict[str, Any]:
    """An axis that holds the curves of `runs` and what they are read against."""
    runs, metric = list(runs), task.metrics[score.metric]
    names = score_titles(task, score, when)
    if math.isfinite(metric.span):
        return names | value_range(metric, [])
    values = np.concatenate([[], *(run.curve(score).values for run in runs)])
    levels = [run.levels(score) for run in runs]
    lines = finite(level for each in levels for level in (each.chance, *each.predictors.values()))
    return names | value_range(metric, values, lines)


def score_titles(task: TaskDescription, score: Score, when: str = "") -> dict[str, Any]:
    """The metric, and for a figure without a title the probe too. `when` is such as "peak"."""
    probe = task.probes[score.probe].title
    title = f"{when} {metric_name(task, score.metric)}".strip()
    brief = f"{probe}: {score.metric.replace('_', ' ')}"
    if task.metrics[score.metric].proportion and score == task.score(score.probe):
        brief = probe
    return {"title": title, "standalone_titles": [f"{probe}: {title}", f"{when} {brief}".strip()]}


def value_range(
    metric: Metric, values: ArrayLike, levels: Sequence[float] = (), padding: float = _PADDING
) -> dict[str, Any]:
    """A metric's whole range if it has one, and else that of `values` and `levels`."""
    if metric.low is not None and metric.high is not None:
        return {"range": padded(metric.low, metric.high, padding)}
    shown = np.r_[np.asarray(values, float), levels]
    shown = shown[np.isfinite(shown)]
    if not len(shown):
        return {"range": [0, 1]}
    low, high = float(shown.min()), float(shown.max())
    if metric.better == "lower" and low >= 0:
        usual = max(levels, default=0) or 250 * float(np.median(shown))
        high = min(high, _WORST_SHOWN * usual) if _WORST_SHOWN * usual > low else high
        least = float(shown[shown > 0].min(initial=math.inf))
        if high / least >= _LOG_FROM:
            ends = math.log10(max(least, high / 1e8)), math.log10(high)
            return log_range(padded(*ends, padding))
    return {"range": padded(low, high, padding)}


def log_range(exponents: list[float]) -> dict[str, Any]:
    """With room for more ticks, Plotly would crowd a label onto every digit."""
    ticks = min(8, max(3, math.ceil(exponents[1] - exponents[0])))
    return {"type": "log", "range": exponents, "tickformat": "~g", "nticks": ticks}


def worst_end(axis: dict[str, Any], metric: Metric) -> float:
    """Where to mark a run that has no score."""
    end = axis["range"][metric.better == "lower"]
    return float(10**end if axis.get("type") == "log" else end)


def padded(low: float, high: float, share: float = _PADDING) -> list[float]:
    padding = share * (high - low) if low < high else _PADDING * (abs(high) or 1)
    return [low - padding, high + padding]


def searched_axis(task: TaskDescription, key: str, span: Range) -> dict[str, Any]:
    if span.kind == "log_uniform":
        ends = padded(math.log10(span.low), math.log10(span.high))
        return {"title": setting_name(task, key), **log_range(ends)}
    return {"title": setting_name(task, key), "range": padded(span.low, span.high)}


def are_numbers(key: str, values: Iterable[Any]) -> bool:
    """A setting that can also be a word is stored as text. A name is never a number."""
    if key == CONDITION:
        return False
    try:
        return all(not isinstance(each, bool) and math.isfinite(float(each)) for each in values)
    except (TypeError, ValueError):
        return False


@dataclass(frozen=True)
class Scale:
    """Where a setting's values lie: by logarithm, by size, or evenly if neither parts them.

    A place is what is even on the page, and a coordinate is what Plotly takes.
    """

    key: str
    values: Sequence[Any]
    places: NDArray[np.float64]
    log: bool = False
    ranked: bool = False  # evenly, whatever the values' sizes

    @classmethod
    def of(cls, key: str, values: Iterable[Any]) -> "Scale":
        values = list(dict.fromkeys(values))
        if len(values) > 1 and are_numbers(key, values):
            sizes = np.array(values := sorted(values, key=float), float)
            if spaced_by_ratios(sizes.tolist()):
                return cls(key, values, np.log10(sizes), log=True)
            if np.diff(sizes).min() / np.ptp(sizes) >= _LEAST_CELL / len(sizes):
                return cls(key, values, sizes)
        return cls(key, values, np.arange(len(values), dtype=float), ranked=True)

    @property
    def is_numeric(self) -> bool:
        return are_numbers(self.key, self.values)

    def place(self, value: Any) -> float:
        if value in self.values:
            return float(self.places[self.values.index(value)])
        if self.log:
            return math.log10(value)
        if self.ranked:
            return float(np.interp(value, np.array(self.values, float), self.places))
        return float(value)

    def coordinates(self, places: ArrayLike) -> list[float]:
        places = np.asarray(places, float)
        coordinates: list[float] = (10**places if self.log else places).tolist()
        return coordinates

    @property
    def edges(self) -> NDArray[np.float64]:
        """The places between which each value has a cell."""
        if len(self.places) < 2:
            return np.array([-0.5, 0.5])
        middles = (self.places[1:] + self.places[:-1]) / 2
        first, last = 2 * self.places[[0, -1]] - middles[[0, -1]]
        return np.array([first, *middles, last])

    def axis(self, task: TaskDescription) -> dict[str, Any]:
        return {
            "title": setting_name(task, self.key),
            "type": "log" if self.log else "linear",
            "range": self.edges[[0, -1]].tolist(),
            "tickvals": self.coordinates(self.places),
            "labels": [value_name(self.key, value) for value in self.values],
            "thin": self.is_numeric,
            "fixedrange": True,
            "showgrid": False,
        }


def setting_scale(sweeps: Sequence[Results]) -> tuple[Scale, list[str]]:
    """The varied setting with the most values, for the x axis, and the other varied settings."""
    cells = [(each.manifest.sweep, cell) for each in sweeps for cell in cells_of(each)]
    keys = list(dict.fromkeys(key for each in sweeps for key in each.manifest.sweep.varied_keys))
    values = {
        key: list(dict.fromkeys(value for each in cells for value in values_stood_for(*each, key)))
        for key in [*keys, ARCH]
    }
    last = {CONDITION: -1, ARCH: -2}  # these make better colours
    along = max(keys, key=lambda key: (last.get(key, 0), len(values[key])), default=ARCH)
    return Scale.of(along, in_order(values[along])), [key for key in keys if key != along]
