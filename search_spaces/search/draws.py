"""The draws that are made up front, and how any draw is rounded to a valid setting."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from search_spaces.settings.constraints import width_unit
from search_spaces.settings.run import STORED_TYPES, TASK_OPTIONS, WIDTH
from search_spaces.settings.search import Range, Search
from search_spaces.settings.sweep import Sweep

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

Draw = dict[str, float]


class Axis(NamedTuple):
    """A setting's range, as places from 0 to 1."""

    low: float
    high: float
    log: bool

    @classmethod
    def of(cls, span: Range) -> Self:
        return cls(span.low, span.high, span.kind == "log_uniform")

    def place(self, values: ArrayLike) -> NDArray[np.float64]:
        scale = np.log if self.log else np.asarray
        low, high = scale([self.low, self.high])
        return np.asarray((scale(values) - low) / (high - low), np.float64)

    def value(self, place: float) -> float:
        if self.log:
            return float(self.low * (self.high / self.low) ** place)
        return float(self.low + (self.high - self.low) * place)


def draw(sweep: Sweep, stored: Sequence[Draw] = ()) -> list[Draw]:
    """The stored draws, followed by as many new ones as every grid cell shares."""
    search = sweep.search
    if search is None or len(stored) >= search.shared_draws:
        return list(stored)

    evenly = sweep.sampler.finds_threshold
    fresh = _evenly_spaced(search) if evenly else _sampled(search, sweep.fixed["seed"])
    cells = sweep.cells()
    return [*stored, *(nearest_valid(rounded(each), sweep, cells) for each in fresh[len(stored) :])]


def _evenly_spaced(search: Search) -> list[Draw]:
    """From end to end, since a crossing can only be found between two draws."""
    [(key, span)] = search.space.items()
    places = np.linspace(0, 1, search.startup_draws)[: search.shared_draws]
    return [{key: Axis.of(span).value(place)} for place in places]


def _sampled(search: Search, seed: int) -> list[Draw]:
    import optuna  # slow, and a resumed sweep does without it

    space = distributions(search)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler = (
            optuna.samplers.RandomSampler(seed=seed)
            if search.sampler == "random"
            else optuna.samplers.QMCSampler(qmc_type="sobol", scramble=True, seed=seed)
        )
    study = optuna.create_study(sampler=sampler)
    # Sobol learns its space from a finished trial; without one, its first draw would be random.
    corner = {key: span.low for key, span in search.space.items()}
    study.add_trial(optuna.trial.create_trial(params=corner, distributions=space, value=0))
    return [study.ask(space).params for _ in range(search.shared_draws)]


def nearest_valid(values: Draw, sweep: Sweep, cells: Sequence[Mapping[str, Any]]) -> Draw:
    """A task's counts become whole, and a width the nearest in its range that suits these cells."""
    search, counts = sweep.search, {TASK_OPTIONS + name for name in sweep.task.counts}
    values = values | {key: round(values[key]) for key in counts & values.keys()}
    if search is None or WIDTH not in values:
        return values
    unit = math.lcm(*(width_unit(sweep, {**cell, **values, **search.pinned}) for cell in cells))
    span = search.space[WIDTH]
    allowed = range(math.ceil(span.low / unit) * unit, int(span.high) + 1, unit)
    drawn = values[WIDTH]
    return values | {WIDTH: min(allowed, key=lambda width: abs(width - drawn), default=drawn)}


def distributions(search: Search) -> dict[str, "BaseDistribution"]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return {
        key: optuna.distributions.FloatDistribution(
            span.low, span.high, log=span.kind == "log_uniform"
        )
        for key, span in sorted(search.space.items())
    }


def rounded(values: Mapping[str, float]) -> Draw:
    return {
        key: round(value) if STORED_TYPES.get(key) is int else float(f"{value:.6g}")
        for key, value in values.items()
    }
