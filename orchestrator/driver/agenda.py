"""What is left of a sweep, handed out as jobs.

There is one in all, or one for each adaptive wave, and then the runs that confirm a search's picks.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from analysis.stats.confirmation import most_picked_draws, picked_draws
from analysis.stats.scored_runs import Cell, cells_of
from analysis.store import layout
from analysis.store.files import Store
from analysis.store.layout import RunRow, cell_values
from analysis.store.lock import Writer
from analysis.store.missing import lacking_baselines
from analysis.store.results import Results, read_results
from analysis.store.status import awaits_training, has_ended, needs_more_steps
from orchestrator.driver.ledger import Ledger, held_runs
from orchestrator.driver.lost_files import LostFiles
from orchestrator.driver.packing import forms_packs, make_packs, pack_size, step_cost
from orchestrator.driver.parents import copy_parents
from orchestrator.driver.planning import Plan
from orchestrator.driver.reuse.choosing import Reuse
from orchestrator.driver.reuse.copying import copy_run
from orchestrator.driver.reuse.offers import Offer
from orchestrator.driver.trials import Trials
from orchestrator.driver.waves import Waves
from orchestrator.hosts.placement import Execution, Placement
from orchestrator.worker.job import Assignment, Job
from search_spaces.search.adaptive import PruningThresholds
from search_spaces.search.plan import Run, make_run, plan_runs
from search_spaces.settings.growth import with_extent
from search_spaces.settings.run import RunSettings
from search_spaces.settings.sweep import Sweep
from search_spaces.user_code.importing import UserCode
from trainers.task_data import TaskData


class Agenda:
    """Only `update` and `next_job` write to the store."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan, self.store, self.sweep, self.manifest = plan, store, plan.sweep, plan.manifest
        self.ledger = Ledger(store, plan.sweep, plan.manifest.sweep, held_runs(store, plan.stored))
        self.runs: list[Run] = []
        self.costs: dict[str, float] = {}  # of a step of each run
        self.undrawn = 0  # the runs that an adaptive search has yet to add, at most
        # Stand-ins for the runs on fresh seeds that are to follow the search, at most.
        self.to_confirm: list[Assignment] = []
        self._data = plan.data
        self.reuse = Reuse(plan.reuse, plan.sweep, store)
        search = plan.sweep.search
        adaptive = search is not None and search.adaptive and not plan.selection
        self._waves = Waves(plan.sweep, store, self.ledger.rows) if adaptive else None
        self._admit(plan.runs)
        # An earlier command may have asked for more steps than any run got, or now will.
        steps = max(row["steps"] for row in self.ledger.rows.values())
        held = with_extent(self.manifest.sweep, self.sweep, "steps", steps)
        if search:
            fresh = {row["seed"] for row in self.ledger.rows.values() if row["confirms"]}
            held = with_extent(held, self.sweep, "search.confirm", max(search.confirm, len(fresh)))
        self.manifest = self.manifest.model_copy(update={"sweep": held})
        self._admit_confirming()
        if self.sweep.confirming_seeds and not self._has_searched:
            self.to_confirm = self._expect_confirming()
        self.lost = LostFiles(plan, store, list(self.ledger.rows.values()))

    @property
    def rows(self) -> list[RunRow]:
        """Of `runs`, which may be a subset of the store."""
        rows = self.ledger.rows
        return [rows[run.run_id] for run in self.runs]

    @property
    def to_train(self) -> list[Run]:
        return [run for run, row in zip(self.runs, self.rows, strict=True) if awaits_training(row)]

    @property
    def _has_searched(self) -> bool:
        return not self.undrawn and all(run.confirms for run in self.to_train)

    def update(self, writer: Writer) -> None:
        """Store the plan, with any runs that are now due. A draw is stored before it trains."""
        self.lost.restore(writer)  # first, since a boundary search reads the baselines
        has_news = True
        while has_news:  # copies may end a wave or the search, and so bring further runs
            self._draw_waves()
            self._store_plan(writer)
            has_news = self._copy(writer) or self._admit_confirming()

    def rehearse_copies(self) -> None:
        """For a dry run: count as done what `update` would copy of the runs that are known."""
        for _ in self._offers():
            pass

    def load_data(self) -> TaskData:
        self._data = self._data.for_training([run.settings for run in self.to_train])
        return self._data

    def packs(
        self,
        runs: list[Run],
        size: int,
        slots: int,
        strict: bool = True,
        formed: Sequence[list[Assignment]] = (),
    ) -> list[list[Assignment]]:
        rows, assignments = self.ledger.rows, list(map(self._assignment, runs))
        return make_packs(self.sweep, assignments, rows, size, slots, strict, formed)

    def next_job(self, writer: Writer, placement: Placement, execution: Execution) -> Job | None:
        asked, slots = execution.runs_per_trial, placement.concurrent
        trials = Trials(writer, asked, slots) if forms_packs(asked, placement.device) else None
        runs, thresholds = self._ready()
        # A stopped job ends before any cell's next wave begins, as it would have.
        if trials and self._is_in_waves:
            runs = [run for run in runs if trials.has(self._assignment(run))] or runs
        if not runs:
            return None
        size = pack_size(asked, placement.device, len(runs), slots)
        due = map(self._assignment, runs)
        formed = trials.unfinished(due, self.ledger.rows, size) if trials else []
        # Larger packs might all fit, and with none pending the autoscaler would add no worker.
        strict = asked is not None or placement.open_ended
        packs = self.packs(runs, size, slots, strict, formed)
        # A checkpoint that an earlier command asked to keep stays kept.
        kept = {"keep_checkpoints": self.manifest.sweep.schedule.keep_checkpoints}
        lacking = lacking_baselines(self.store, self.manifest, self.ledger.rows.values())
        return Job(
            writer.store,
            writer.token,
            self.sweep.schedule.model_copy(update=kept),
            self.load_data(),
            packs,
            samples_from=None
            if layout.SAMPLES in self.store.names()
            else self._run_for_samples(runs),
            baselines_from=[self.manifest.run_of(first) for first, *_ in lacking],
            sources=self.plan.code.local,
            fit_to_memory=asked is None,
            trials=trials.save(packs, formed) if trials else {},
            objective=self.sweep.objective,
            pruning_thresholds=thresholds,
            device="cpu" if placement.simulated else placement.device,
            devices=placement.devices,
            plain_kernels=execution.plain_kernels,
        )

    @property
    def _is_in_waves(self) -> bool:
        return bool(self._waves) and not all(run.confirms for run in self.to_train)

    def _ready(self) -> tuple[list[Run], dict[str, PruningThresholds]]:
        """The runs that wait for no earlier wave, and what would prune them."""
        runs = self.to_train
        thresholds = self.plan.selection.pruning_thresholds if self.plan.selection else {}
        if self._waves and self._is_in_waves:
            thresholds = self._waves.ready_runs(self.manifest)
            runs = [run for run in runs if run.run_id in thresholds]
        return runs, thresholds | self.ledger.pruned_again

    def _draw_waves(self) -> None:
        while self._waves and (grown := self._waves.propose(self.manifest)) != self.manifest:
            self.manifest = grown
            self._admit(plan_runs(self.sweep, grown.draws, grown.data_fingerprint, grown.proposals))

    def _offers(self) -> Iterator[Offer]:
        """What `--reuse` has of the runs that are ready. Each is recorded once it is taken."""
        if not self.plan.reuse:
            return
        (runs, thresholds), copied = self._ready(), []
        for run in runs:
            row = self.ledger.rows[run.run_id]
            if offer := self.reuse.choose(run, row, thresholds.get(run.run_id, {})):
                yield offer
                self.ledger.record_copy(run.run_id, offer.status, offer.last_step, offer.scores)
                copied.append(run)
        self._expect_copies(copied)

    def _expect_copies(self, copied: Sequence[Run]) -> None:
        """Where these end a cell's search, fresh seeds that a source has are no work to come."""

        def cell_of(run: Run) -> tuple[Any, ...] | None:
            return None if run.confirms else cell_values(self.manifest.sweep, rows[run.run_id])

        rows = self.ledger.rows
        ended = set(map(cell_of, copied)) - set(map(cell_of, self.to_train)) - {None}
        for cell in ended if self.to_confirm else ():
            search = [self._assignment(run) for run in self.runs if cell_of(run) == cell]
            copies = self.reuse.confirming(search) - rows.keys()
            ours = [each for each in self.to_confirm if cell_of(each.run) == cell]
            others = [each for each in self.to_confirm if cell_of(each.run) != cell]
            self.to_confirm = others + ours[len(copies) :]

    def _copy(self, writer: Writer) -> bool:
        """Returns whether anything was copied."""
        copied = False
        for offer in self._offers():
            known = self.manifest.replaced
            if new := [
                each for each in offer.source.replaced_texts(offer.run) if each not in known
            ]:
                self.manifest = self.manifest.model_copy(update={"replaced": [*known, *new]})
                writer.write(layout.MANIFEST, self.manifest.to_bytes())
            copy_run(writer, offer, self.ledger.rows, self.manifest.sweep.schedule)
            copied = True
        return copied

    def _assignment(self, run: Run) -> Assignment:
        return Assignment(run, self.ledger.rows[run.run_id]["steps"])

    def _store_plan(self, writer: Writer) -> None:
        with self.plan.code.importable():
            self.ledger.count_parameters(self.runs, self._data)
        self._count_others_parameters()
        writer.write(layout.MANIFEST, self.manifest.to_bytes())
        copy_parents(writer, self.to_train, self.plan.parent_stores)
        self.ledger.save(writer)

    def _admit(self, runs: list[Run]) -> None:
        own = self.plan.selection.steps if self.plan.selection else {}
        steps = self.sweep.schedule.steps
        self._assign([Assignment(run, own.get(run.run_id, steps)) for run in runs])

    def _admit_confirming(self) -> bool:
        """Once the search has ended. Returns whether that added any runs."""
        before = len(self.runs)
        if self.sweep.confirming_seeds and not self.to_train and not self.undrawn:
            results, self.to_confirm = self._results(), []
            self._assign(confirming_runs(self.sweep, results, self.costs))
            # No other command would finish, or restore, those of a draw that is no longer picked.
            earlier = held_confirming_runs(self.sweep, results, self.costs)
            self._assign(earlier, only_unfinished=True)
        return len(self.runs) > before

    def _expect_confirming(self) -> list[Assignment]:
        """A cell whose search has ended has its picks, and may have confirmed them."""
        rows, whole = self.ledger.rows, self.manifest.sweep
        cells = {run: cell_values(whole, rows[run.run_id]) for run in self.runs}
        going = {cells[run] for run in self.to_train}
        going |= {
            cell
            for cell in set(cells.values())
            if self.manifest.draws_to_come(dict(zip(whole.varied_keys, cell, strict=True)))
        }
        ended = {run.run_id for run in self.runs if cells[run] not in going}
        known = confirming_runs(self.sweep, self._results(), ended) if ended else []

        def is_done(row: RunRow | None, steps: int) -> bool:
            return row is not None and has_ended(row) and not needs_more_steps(row, steps)

        searching = (run for run in self.runs if cells[run] in going)
        return expected_confirming_runs(self.sweep, whole, searching, rows) + [
            each
            for each in known
            if not (is_done(rows.get(each.run.run_id), each.steps) or self.reuse.has(each))
        ]

    def _results(self) -> Results:
        return read_results(self.store, self.manifest, layout.runs_table(self.ledger.rows.values()))

    def _assign(self, asked: list[Assignment], only_unfinished: bool = False) -> None:
        new = [each for each in asked if each.run.run_id not in self.costs]
        unfinished = self.ledger.admit(new)
        for run in unfinished:
            self.ledger.take_parameters(run.run_id, self.reuse.parameters(run))
        added = unfinished if only_unfinished else [run for run, _ in new]
        self.runs += added
        self.costs |= {run.run_id: step_cost(self.sweep, run.settings) for run in added}
        self.undrawn = self.manifest.runs_to_come(self.sweep)

    def _count_others_parameters(self) -> None:
        """Of runs that were found by their files, and whose modules this command may not name."""
        if rows := [row for row in self.ledger.rows.values() if row["n_params"] is None]:
            with UserCode.stored(self.manifest.sources, self.store.location).importable():
                self.ledger.count_parameters(list(map(self.manifest.run_of, rows)), self._data)

    def _run_for_samples(self, runs: list[Run]) -> Run:
        """The store's first run, as when they are restored, if a worker will build its problem."""
        first = self.manifest.run_of(next(iter(self.ledger.rows.values())))
        return first if any(r.settings.problem == first.settings.problem for r in runs) else runs[0]


def confirming_runs(asked: Sweep, results: Results, searched: Collection[str]) -> list[Assignment]:
    """Each picked draw on the fresh seeds of `asked`, in the cells that have a run among
    `searched`. Draws are picked among all that the store holds, as they are for a verdict."""
    cells, fingerprint = cells_of(results), results.manifest.data_fingerprint
    ours = {run for cell in _cells_with(results, searched) for run in cell.runs}
    found: dict[str, Assignment] = {}
    picks = sorted(picked_draws(results.manifest.sweep, cells), key=lambda each: each.steps)
    for picked, steps, _ in picks:
        for seed in asked.confirming_seeds if picked in ours else ():
            settings = RunSettings.of_row(picked.row | {"seed": seed})
            run = make_run(asked, settings, picked.row["draw"], fingerprint)
            found[run.run_id] = Assignment(run, steps)
    return list(found.values())


def held_confirming_runs(
    asked: Sweep, results: Results, searched: Collection[str]
) -> list[Assignment]:
    """Those of the same seeds and cells that the store holds, whichever draw they confirm."""
    return [
        Assignment(results.manifest.run_of(run.row), run.row["steps"])
        for cell in _cells_with(results, searched)
        for run in cell.confirming
        if run.row["seed"] in asked.confirming_seeds
    ]


def expected_confirming_runs(
    asked: Sweep, whole: Sweep, searching: Iterable[Run], rows: Mapping[str, RunRow]
) -> list[Assignment]:
    """Until its search ends, a cell's own runs stand for the most that can confirm it."""
    assert whole.search is not None
    by_cell: dict[tuple[Any, ...], list[Assignment]] = {}
    for run in searching:
        row = rows[run.run_id]
        cell = cell_values(whole, row)
        by_cell.setdefault(cell, []).append(Assignment(run, row["steps"]))
    most, found = most_picked_draws(whole), list[Assignment]()
    for cell, runs in by_cell.items():
        picks = min(most.get(cell, 1), whole.search.draws)
        found += itertools.islice(itertools.cycle(runs), picks * len(asked.confirming_seeds))
    return found


def _cells_with(results: Results, searched: Collection[str]) -> list[Cell]:
    cells = cells_of(results)
    return [cell for cell in cells if any(run.row["run_id"] in searched for run in cell.runs)]
