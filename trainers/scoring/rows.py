"""Rows of the metrics, baselines and heads tables, less the run's id, with their errors."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float, Int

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
    # Null in a run that has no clamp. The rest is the score the other way.
    clamped: bool | None = None
    other_value: float | None = None
    other_error: float | None = None
    other_by_position: list[float] | None = None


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
    clamped: bool | None = None
    other_previous_token: float | None = None
    other_induction: float | None = None
    other_icl_without: float | None = None
    other_iwl_without: float | None = None


Row = TypeVar("Row", MetricRow, HeadRow)


def both_ways(row: Row, other: Row, clamped: bool) -> Row:
    """`other` is the same score without the clamps if `row` is `clamped`, and else with them."""
    names = (name for name in row._fields if name.startswith("other_"))
    found = {name: getattr(other, name.removeprefix("other_")) for name in names}
    return row._replace(clamped=clamped, **found)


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


def standard_error(
    scores: Float[np.ndarray, " sequences"], units: Int[np.ndarray, "sequences k"] | None = None
) -> tuple[float, int]:
    """The mean's standard error, and the number of independent units that it rests on.

    Where sequences share sampled `units`, it is the jackknife that leaves out one unit at a time,
    and never below the error of independent sequences.
    """
    size = len(scores)
    with np.errstate(invalid="ignore"):  # a score may be infinite
        residuals = scores - scores.mean(dtype=np.float64)
    independent = float(residuals @ residuals) / (size - 1) / size
    if units is None:
        return math.sqrt(independent), size

    count = len(names := np.unique(units))
    memberships = np.unique(np.arange(size)[:, None] * count + np.searchsorted(names, units))
    sequence, unit = np.divmod(memberships, count)
    others = size - np.bincount(unit)
    if not others.all():  # one unit is in every sequence, so together they are one draw
        return math.sqrt(independent * size), count
    shifts = np.bincount(unit, residuals[sequence]) / others
    jackknife = (count - 1) * float(shifts.var())
    # It counts a sequence's own noise once for each of its units, where once is right.
    times_counted = (count - 1) * float(np.mean(size / others - 1))
    return math.sqrt(max(jackknife - (times_counted - 1) * independent, independent)), count
