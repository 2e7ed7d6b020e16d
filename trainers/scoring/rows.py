"""What an evaluation gives: rows of the metrics, baselines and heads tables, less the run's id."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from trainers.scoring.spread import standard_error
from trainers.task import Probe, Task


class MetricRow(NamedTuple):
    step: int
    probe: str
    metric: str
    value: float
    n: int
    chance: float
    error: float | None = None
    units: int | None = None
    by_position: list[float] | None = None
    origin: str | None = None
    constant: float | None = None


class BaselineRow(NamedTuple):
    baseline: str
    probe: str
    metric: str
    value: float
    n: int
    error: float
    units: int
    by_position: list[float] | None


class HeadRow(NamedTuple):
    step: int
    layer: int
    head: int
    previous_token: float | None = None
    induction: float | None = None
    icl_without: float | None = None
    iwl_without: float | None = None


def mean_rows(
    task: Task, step: int, probe: str, means: Mapping[str, float], n: int, origin: str | None = None
) -> list[MetricRow]:
    chance = task.chance(origin or probe, means)
    return [
        MetricRow(step, probe, name, means[name], n, float(chance.get(name, math.nan)))
        for name in task.metrics_of(probe)
    ]


def probe_rows(
    task: Task, step: int, name: str, probe: Probe, scores: Mapping[str, np.ndarray]
) -> list[MetricRow]:
    """`scores` has each sequence's, and perhaps those that filled up the last batch."""
    scores = {metric: values[: probe.size] for metric, values in scores.items()}
    means = {metric: float(values.mean(dtype=np.float64)) for metric, values in scores.items()}
    return [
        row._replace(**_details(probe, scores[row.metric]), **_own_levels(task, probe, row))
        for row in mean_rows(task, step, name, means, probe.size, probe.origin)
    ]


def baseline_rows(
    task: Task, predictor: str, name: str, probe: Probe, scores: Mapping[str, np.ndarray]
) -> Iterator[BaselineRow]:
    for metric in filter(scores.__contains__, task.metrics_of(name)):
        values = scores[metric][: probe.size]
        mean = float(values.mean(dtype=np.float64))
        yield BaselineRow(predictor, name, metric, mean, probe.size, **_details(probe, values))


def _own_levels(task: Task, probe: Probe, row: MetricRow) -> dict[str, Any]:
    """The task's chance is that of its own sequences, and no guess beats the best constant."""
    constant = (probe.constants or {}).get(row.metric)
    if constant is None or math.isnan(row.chance):
        return {"origin": probe.origin}
    harder = task.description.metrics[row.metric].oriented(constant - row.chance) < 0
    chance = constant if harder else row.chance
    return {"origin": probe.origin, "constant": constant, "chance": chance}


def _details(probe: Probe, scores: np.ndarray) -> dict[str, Any]:
    """`scores` has one for each sequence, or for each of its positions."""
    by_sequence = scores.reshape(probe.size, -1).mean(axis=1)
    error, units = standard_error(by_sequence, probe.units)
    if probe.draws:
        cautious = standard_error(by_sequence)[0] * math.sqrt(probe.size / probe.draws)
        error, units = max(error, cautious), min(units, probe.draws)
    by_position = scores.mean(axis=0, dtype=np.float64).tolist() if scores.ndim > 1 else None
    return {"error": error, "units": units, "by_position": by_position}
