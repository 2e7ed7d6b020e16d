"""The long metrics table, regrouped by cell, run and score."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from analysis.stats.levels import Levels, levels_by_run
from analysis.store.layout import (
    cell_of,
    cell_values,
    column_value,
    first_step,
    with_clamps,
    with_condition,
)
from analysis.store.results import Results
from analysis.store.status import Status, is_cut_short
from search_spaces.search.plan import cell_key
from search_spaces.settings.interventions import INTERVENTIONS, Clamp, clamps_of
from search_spaces.settings.run import RunSettings
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import Score

_T = TypeVar("_T")


class Curve(NamedTuple):
    steps: NDArray[np.int64]
    values: NDArray[np.float64]
    errors: NDArray[np.float64]  # NaN where none is stored
    n: int
    units: int | None

    def until(self, step: float) -> "Curve":
        end = int(np.searchsorted(self.steps, step, side="right"))
        return Curve(self.steps[:end], self.values[:end], self.errors[:end], self.n, self.units)

    def after(self, step: float) -> "Curve":
        rest = slice(int(np.searchsorted(self.steps, step, side="right")), None)
        return Curve(self.steps[rest], self.values[rest], self.errors[rest], self.n, self.units)

    def place_of(self, step: int) -> int | None:
        place = int(np.searchsorted(self.steps, step))
        return place if place < len(self.steps) and self.steps[place] == step else None


_NO_CURVE = Curve(np.empty(0, np.int64), np.empty(0), np.empty(0), 0, None)


@dataclass(frozen=True, eq=False)
class ScoredRun:
    """One run: its row of the runs table, its curves, and the levels that they are read against."""

    row: dict[str, Any]
    curves: dict[Score, Curve]
    _levels: Mapping[Score, Levels] = field(repr=False)
    devices: frozenset[str | None] = frozenset()  # the kinds that trained it; None if not known
    clamped: bool | None = None  # how its curves were scored, as in `Results`
    _curves_by_clamped: Mapping[bool, dict[Score, Curve]] = field(default_factory=dict, repr=False)

    @functools.cached_property
    def clamps(self) -> list[Clamp]:
        return clamps_of(self.row.get(INTERVENTIONS))

    def with_clamps(self, clamped: bool | None) -> "ScoredRun":
        if clamped is None or not self._curves_by_clamped:
            return self
        return replace(self, curves=self._curves_by_clamped[clamped], clamped=clamped)

    @property
    def diverged(self) -> bool:
        return bool(self.row["status"] == Status.DIVERGED)

    @property
    def cut_short(self) -> bool:
        return is_cut_short(self.row)

    def diverged_by(self, step: float) -> bool:
        return self.diverged and step >= (self.row["last_step"] or 0)

    def curve(self, score: Score) -> Curve:
        return self.curves.get(score, _NO_CURVE)

    def own_curve(self, score: Score) -> Curve:
        """Without the score that it began with, which is its parent's or an untrained model's."""
        return self.curve(score).after(first_step(self.row))

    def levels(self, score: Score, step: int = 0) -> Levels:
        """Of the whole curve, or at one of its steps."""
        whole = self._levels.get(score, Levels())
        return whole.by_step.get(step, whole)

    def value(self, score: Score, step: int) -> float:
        """The score at that very step: chance if the run had diverged, NaN if there is none."""
        if self.diverged_by(step):
            return self.levels(score, step).chance
        curve = self.curve(score)
        index = curve.place_of(step)
        return math.nan if index is None else float(curve.values[index])


@dataclass(frozen=True, eq=False)
class Cell:
    """A grid cell, by the keys that vary, with its runs over all draws and seeds.

    The runs that confirm a picked draw stand apart, since they take no part in any pick.
    """

    settings: dict[str, Any]
    runs: list[ScoredRun]
    draws: dict[int, int]  # how many each seed was given
    draws_to_come: int = 0  # of an adaptive search
    confirming: Sequence[ScoredRun] = ()

    @property
    def all_runs(self) -> list[ScoredRun]:
        return [*self.runs, *self.confirming]


def finite(values: Iterable[float]) -> list[float]:
    return [value for value in values if math.isfinite(value)]


def once_per_results(compute: Callable[[Results], _T]) -> Callable[[Results], _T]:
    """Results never change, and a report asks the same of them many times."""
    found: WeakKeyDictionary[Results, _T] = WeakKeyDictionary()

    @functools.wraps(compute)
    def remembered(results: Results) -> _T:
        if results not in found:
            found[results] = compute(results)
        return found[results]

    return remembered


@once_per_results
def cells_of(results: Results) -> list[Cell]:
    """The grid cells that have runs: numbers in rising order, and words in the grid's."""
    sweep = results.manifest.sweep
    keys = sweep.varied_keys
    axes = ([column_value(key, each) for each in in_order(sweep.axes[key])] for key in keys)
    runs: dict[tuple[Any, ...], list[ScoredRun]] = {cell: [] for cell in itertools.product(*axes)}
    confirming: dict[tuple[Any, ...], list[ScoredRun]] = defaultdict(list)
    devices: dict[str, set[str | None]] = defaultdict(set)
    for stretch in results.stretches.select(["run_id", "device"]).to_pylist():
        devices[stretch["run_id"]].add(stretch["device"])
    for run in scored_runs(sweep, results.runs.to_pylist(), results.metrics, results.baselines):
        group = confirming if run.row.get("confirms") else runs
        group.setdefault(cell_values(sweep, run.row), []).append(
            replace(run, devices=frozenset(devices[run.row["run_id"]]), clamped=results.clamped)
        )
    proposed = _proposals(results)
    return [
        Cell(
            settings := dict(zip(keys, cell, strict=True)),
            members,
            _draws_given(results, members, proposed.get(cell, {})),
            results.manifest.draws_to_come(settings),
            confirming[cell],
        )
        for cell, members in runs.items()
        if members
    ]


def in_order(values: Sequence[Any]) -> list[Any]:
    """Numbers rise, in the places that numbers had. Words stay where they are."""
    numbers = iter(sorted(value for value in values if type(value) in (int, float)))
    return [next(numbers) if type(value) in (int, float) else value for value in values]


def all_runs(results: Results) -> list[ScoredRun]:
    return [run for cell in cells_of(results) for run in cell.all_runs]


_Draws = Sequence[Mapping[str, Any]]


def _proposals(results: Results) -> dict[tuple[Any, ...], dict[int, _Draws]]:
    """An adaptive search's own draws, by cell and seed."""
    sweep, stored = results.manifest.sweep, results.manifest.proposals
    found: dict[tuple[Any, ...], dict[int, _Draws]] = defaultdict(dict)
    for cell in sweep.cells() if stored else ():
        settings = cell_of(sweep, with_condition(sweep, RunSettings.from_dotted(cell).as_row()))
        values = tuple(column_value(key, value) for key, value in settings.items())
        seeds = range(cell["seed"], cell["seed"] + sweep.seeds)
        found[values] |= dict.fromkeys(seeds, stored.get(cell_key(cell), ()))
    return found


def _draws_given(
    results: Results, runs: Sequence[ScoredRun], proposed: Mapping[int, _Draws]
) -> dict[int, int]:
    """A draw that repeats an earlier one has no run of its own, and still counts."""
    search, keys = results.manifest.sweep.search, results.manifest.sweep.searched_keys
    if search and results.manifest.sweep.sampler.seed_per_draw:
        return {run.row["seed"]: search.draws for run in runs}
    by_seed: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for run in runs:
        by_seed[run.row["seed"]].append(run.row)

    def is_drawn(row: Mapping[str, Any], draw: Mapping[str, Any]) -> bool:
        read = (k for k in keys if not results.manifest.sweep.trains_once(row["model.arch"], k))
        return all(row[key] == column_value(key, draw[key]) for key in read)

    given = {}
    for seed, rows in by_seed.items():
        count = 1 + max(row["draw"] or 0 for row in rows)
        for draw in [*results.manifest.draws, *proposed.get(seed, ())][count:]:
            if not any(is_drawn(row, draw) for row in rows):
                break
            count += 1
        given[seed] = count
    return given


def scored_runs(
    sweep: Sweep, rows: Iterable[Mapping[str, Any]], metrics: pa.Table, baselines: pa.Table
) -> list[ScoredRun]:
    curves, chances = _split_curves(metrics)
    unset = dict.fromkeys(sweep.setting_keys())
    filled = [{**unset, **row} for row in rows]
    levels = levels_by_run(sweep, filled, baselines.to_pylist(), chances, metrics)
    runs = [ScoredRun(row, curves[row["run_id"]], levels[row["run_id"]]) for row in filled]
    if not any(run.clamps for run in runs):
        return runs
    scored = {clamped: _split_curves(with_clamps(metrics, clamped))[0] for clamped in (False, True)}
    return [
        replace(
            run,
            _curves_by_clamped={
                clamped: each[run.row["run_id"]] for clamped, each in scored.items()
            },
        )
        for run in runs
    ]


def _split_curves(
    metrics: pa.Table,
) -> tuple[dict[str, dict[Score, Curve]], dict[str, dict[Score, float]]]:
    curves: dict[str, dict[Score, Curve]] = defaultdict(dict)
    chances: dict[str, dict[Score, float]] = defaultdict(dict)
    lists = ["step", "value", "error"]
    grouped = metrics.group_by(["run_id", "probe", "metric"], use_threads=False).aggregate(
        [*((name, "list") for name in lists), ("n", "min"), ("units", "min"), ("chance", "last")]
    )
    columns = [grouped[f"{name}_list"] for name in lists]
    rows = grouped.drop_columns([f"{name}_list" for name in lists]).to_pylist()
    for row, *points in zip(rows, *columns, strict=True):
        score = Score(row["probe"], row["metric"])
        steps, values, errors = (each.values.to_numpy(zero_copy_only=False) for each in points)
        order = np.argsort(steps)
        curves[row["run_id"]][score] = Curve(
            steps[order], values[order], errors[order], row["n_min"], row["units_min"]
        )
        chance = row["chance_last"]
        chances[row["run_id"]][score] = math.nan if chance is None else chance
    return curves, chances
