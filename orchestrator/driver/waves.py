"""Steering an adaptive search from what the store holds."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from analysis.stats.emergence import emergence
from analysis.stats.scored_runs import scored_runs
from analysis.store.files import Store
from analysis.store.layout import BASELINES, RunRow
from analysis.store.manifest import Manifest
from analysis.store.run_tables import read_all
from analysis.store.status import StoredRun, awaits_training, has_ended
from search_spaces.search import adaptive
from search_spaces.search.adaptive import PruningThresholds
from search_spaces.search.boundary import next_values
from search_spaces.search.draws import Axis, Draw, nearest_valid, rounded
from search_spaces.search.plan import Run, cell_key, runs_of_cell
from search_spaces.settings.run import is_problem_setting
from search_spaces.settings.sweep import Sweep

Cell = Mapping[str, Any]


class Waves:
    def __init__(self, sweep: Sweep, store: Store, rows: Mapping[str, RunRow]) -> None:
        assert sweep.search is not None
        self._sweep, self._search = sweep, sweep.search
        self._store = store
        self._rows = rows
        self._next_wave = {"tpe": self._by_tpe, "boundary": self._near_boundary}[
            sweep.search.sampler
        ]
        # Only runs that have ended are asked about, so their files no longer change.
        self._performance = functools.cache(self._read_performance)
        self._emerged = functools.cache(self._read_emerged)

    def propose(self, manifest: Manifest) -> Manifest:
        """Add a wave to each cell whose runs have all ended, until it has had its draws."""
        proposals = dict(manifest.proposals)
        for cell, draws, runs in self._cells(manifest):
            if len(draws) < self._search.draws and not any(map(self._is_waiting, runs)):
                wave = self._next_wave(cell, draws, runs)
                proposals[cell_key(cell)] = [*draws[len(manifest.draws) :], *wave]
        return manifest.model_copy(update={"proposals": proposals})

    def ready_runs(self, manifest: Manifest) -> dict[str, PruningThresholds]:
        """The runs of each cell's earliest unfinished wave, with their pruning thresholds."""
        ready = {}
        for _, _, runs in self._cells(manifest):
            waiting = [run for run in runs if self._is_waiting(run)]
            if not waiting:
                continue
            wave = adaptive.wave_of(self._search, waiting[0].draw or 0)
            earlier = [run for run in runs if (run.draw or 0) < wave.start]
            for run in (run for run in waiting if run.draw in wave):
                rivals = [other for other in earlier if other.settings.seed == run.settings.seed]
                so_far = self._performances(rivals)
                ready[run.run_id] = adaptive.pruning_thresholds(
                    self._search, self._sweep.schedule, so_far
                )
        return ready

    def _by_tpe(self, cell: Cell, draws: list[Draw], runs: list[Run]) -> list[Draw]:
        performances = [
            self._performances([run for run in runs if run.draw == index])
            for index in range(len(draws))
        ]
        wave = adaptive.propose(self._search, cell["seed"], draws, performances)
        return [nearest_valid(each, self._sweep, [cell]) for each in wave]

    def _near_boundary(self, cell: Cell, draws: list[Draw], runs: list[Run]) -> list[Draw]:
        [(key, span)] = self._search.space.items()
        ended = [run for run in runs if has_ended(self._rows[run.run_id])]
        values = next_values(
            Axis.of(span),
            [draws[run.draw or 0][key] for run in ended],
            [self._emerged(run) for run in ended],
            self._search.draws_at_once,
            lambda value: nearest_valid(rounded({key: value}), self._sweep, [cell])[key],
        )
        return [{key: value} for value in values]

    def _cells(self, manifest: Manifest) -> Iterator[tuple[Cell, list[Draw], list[Run]]]:
        for cell in self._sweep.cells():
            draws = manifest.draws_of(cell)
            yield cell, draws, runs_of_cell(self._sweep, cell, draws, manifest.data_fingerprint)

    def _is_waiting(self, run: Run) -> bool:
        return awaits_training(self._rows[run.run_id])

    def _performances(self, runs: Sequence[Run]) -> list[adaptive.Performance]:
        return [self._performance(run) for run in runs if has_ended(self._rows[run.run_id])]

    def _read_performance(self, run: Run) -> adaptive.Performance:
        stored = StoredRun.read(self._store, run.run_id)
        return stored.performance(self._sweep.task, self._sweep.objective, run.first_step)

    def _read_emerged(self, run: Run) -> bool:
        """By the rule of `analysis.thresholds`. Any run of its problem may hold the baselines."""
        problem = {k: v for k, v in self._rows[run.run_id].items() if is_problem_setting(k)}
        alike = {key: row for key, row in self._rows.items() if problem.items() <= row.items()}
        metrics = StoredRun.read(self._store, run.run_id).metrics
        baselines = read_all(self._store, BASELINES, alike)
        scored = scored_runs(self._sweep, alike.values(), metrics, baselines)
        own = next(each for each in scored if each.row["run_id"] == run.run_id)
        return emergence(self._sweep.task, own, until=self._sweep.schedule.steps).succeeded
