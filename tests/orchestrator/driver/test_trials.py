"""Packs after a stop, with a CPU in the place of the accelerator.

A CPU may round alike in two programs where a GPU would not. So beside the stored bytes, these
compare the program in which each run takes its steps, and its place there.
"""

import collections
import contextlib
import dataclasses
import itertools
import shutil
from typing import NamedTuple
from unittest import mock

import pyarrow.parquet as pq
import pytest

from analysis.store import lock
from analysis.store.lock import Writer
from analysis.store.status import Status
from orchestrator.hosts.placement import Execution, Placement
from orchestrator.worker import local, run_files
from orchestrator.worker.job import RunReport, TrialReport, Work
from orchestrator.worker.trial import Trainer
from tests.commands import runs, write_tiny
from tests.laws.lab import Killed
from tests.orchestrator.in_process import agenda_for
from trainers import memory
from trainers.pack import Pack, runs_to_a_batch

slow = pytest.mark.slow

# Four draws, of which the first and the last diverge at once.
DIVERGING = "search.draws=4", "search.space.optimizer.max_lr={log_uniform: [1e-30, 1e38]}"
ADAPTIVE = (
    *("search.sampler=tpe", "search.draws=4", "search.startup_draws=2", "search.pruner=asha"),
    *("search.probe=train", "search.metric=loss", "search.confirm=1", "seed=[0, 1]"),
    *("search.grace_steps=20", "search.space.optimizer.max_lr={log_uniform: [1e-2, 10]}"),
)


class Seat(NamedTuple):
    size: int
    sharing: int | None
    place: int


def gpus(count):
    return Placement("gpu", {"GPU": 1}, count, simulated=True)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return write_tiny(tmp_path_factory.mktemp("sweep"))


@dataclasses.dataclass
class Bench:
    """A store, and where the runs took their steps in all commands on it."""

    file: object
    out: object
    seats: dict = dataclasses.field(default_factory=lambda: collections.defaultdict(set))
    writes: int = 0

    def run(self, *sets, on=None, asked=None, killed_after=None, hear=None):
        agenda = agenda_for(self.file, self.out, *sets)

        def next_job(_):
            agenda.update(writer)
            return agenda.next_job(writer, on or gpus(1), execution)

        def on_event(event):
            for run in event.runs if isinstance(event, TrialReport) else ():
                agenda.ledger.record(run)
                if run.status != Status.RUNNING:
                    agenda.ledger.save(writer)
                    (hear or str)(run)

        execution = Execution(device="cpu", runs_per_trial=asked)
        with self.watched(killed_after), lock.hold(agenda.store) as token:
            writer = Writer(agenda.store, token)
            with local.local_executor(execution) as executor:
                executor.train(Work("", 0, next_job, on_event, lambda: None))
        return self

    @contextlib.contextmanager
    def watched(self, killed_after=None):
        opened, open_, train, self.writes = {}, Pack.__init__, Pack.train_until, 0

        def opening(pack, settings, *rest, **named):
            opened[id(pack)] = settings
            open_(pack, settings, *rest, **named)

        def training(pack, until):
            settings, before = opened[id(pack)], pack.steps
            train(pack, until)
            for place, (run, old, new) in enumerate(zip(settings, before, pack.steps, strict=True)):
                if new > old:
                    seat = Seat(len(settings), runs_to_a_batch(settings), place)
                    self.seats[run.run_id("")].add(seat)

        def mortal(method):
            def call(*arguments):
                self.writes += 1
                if killed_after is not None and self.writes > killed_after:
                    raise Killed
                return method(*arguments)

            return call

        writing = {name: mortal(getattr(Writer, name)) for name in ("write", "write_table")}
        with (
            mock.patch.multiple(Pack, __init__=opening, train_until=training),
            mock.patch.multiple(Writer, **writing),
            contextlib.suppress(Killed),
        ):
            yield

    def copy(self, out):
        return Bench(self.file, shutil.copytree(self.out, out))

    @property
    def sizes(self):
        return sorted(seat.size for seats in self.seats.values() for seat in seats)

    @property
    def stored(self):
        files = [*self.out.glob("metrics/*"), *self.out.glob("checkpoints/*/*")]
        by_name = {str(file.relative_to(self.out)): file.read_bytes() for file in files}
        return by_name, sorted(map(str, runs(self.out)))


def kill(_):
    raise Killed


def assert_no_kill_shows(whole, start, sets, every, **options):
    """`start` makes the store as it was before the command."""
    for writes in range(1, whole.writes, every):
        bench = start(f"killed{writes}").run(*sets, killed_after=writes, **options)
        bench.run(*sets, **options)
        assert bench.seats == whole.seats, writes
        assert bench.stored == whole.stored, writes


@pytest.fixture
def new(file, tmp_path):
    return lambda name="out": Bench(file, tmp_path / name)


@pytest.fixture(scope="module")
def whole(file):
    whole = Bench(file, file.parent / "whole").run(*DIVERGING)
    assert [row["status"] for row in runs(whole.out)].count(Status.DIVERGED) == 2
    return whole


@pytest.fixture
def stopped(new):
    """As soon as two of its four runs have diverged."""
    with mock.patch("orchestrator.worker.pack_training.PackTraining.advance", to_the_next_stop):
        return new().run(*DIVERGING, hear=kill)


def to_the_next_stop(training):
    training._train_to_next_stop()
    return 0.0


def test_runs_that_have_ended_keep_their_places(whole, stopped):
    stopped.run(*DIVERGING)
    assert stopped.sizes == [4] * 4
    assert (stopped.seats, stopped.stored) == (whole.seats, whole.stored)
    stretches = pq.read_table(stopped.out / "stretches")
    assert stretches["pack_size"].to_pylist() == [4] * 6


@slow
@pytest.mark.parametrize(
    ("change", "sizes"),
    [
        ({"on": Placement("cpu", {}, 1)}, [1, 1]),
        ({"asked": 4}, [2, 2]),
        ({"on": gpus(2)}, [1, 1]),
        ({"kind": "another GPU"}, [2, 2]),
        ({"sets": ["steps=60"]}, [2, 2]),
    ],
    ids=["a CPU", "another size", "more devices", "another kind", "more steps"],
)
def test_no_place_stays_empty_where_rounding_changes_anyway(change, sizes, stopped, monkeypatch):
    options = dict(change)
    if kind := options.pop("kind", None):
        monkeypatch.setattr(run_files, "_device_kind", lambda _: kind)
    stopped.seats.clear()
    assert stopped.run(*DIVERGING, *options.pop("sets", ()), **options).sizes == sizes


@slow
def test_a_pack_that_no_longer_fits_is_halved_and_its_stretches_say_so(stopped, monkeypatch):
    compile_ = Pack.compile

    def within_two(pack):
        if len(pack.steps) > 2:
            raise RuntimeError("RESOURCE_EXHAUSTED")
        compile_(pack)

    monkeypatch.setattr(Pack, "compile", within_two)
    rows = runs(stopped.run(*DIVERGING).out)
    last = [
        pq.read_table(stopped.out / f"stretches/{row['run_id']}.parquet")["pack_size"][-1].as_py()
        for row in rows
        if row["status"] == Status.FINISHED
    ]
    assert last == [1, 1]


@slow
@pytest.mark.parametrize("options", [{"on": gpus(2)}, {"asked": 2}], ids=["default", "asked"])
def test_no_kill_shows_in_packs_that_had_or_had_not_begun(options, new):
    whole = new().run(*DIVERGING, **options)
    assert whole.sizes == [2] * 4
    assert_no_kill_shows(whole, new, DIVERGING, every=5, **options)


@slow
def test_no_kill_shows_in_a_pack_that_is_cut_for_memory(new, monkeypatch):
    monkeypatch.setattr(memory, "largest_pack", lambda run, task, at_most, mesh: min(at_most, 2))
    sets = "search.draws=3", "seeds=2"
    whole = new().run(*sets)
    assert whole.sizes == [1, 1, 2, 2, 2, 2]
    assert_no_kill_shows(whole, new, sets, every=5)


@slow
def test_no_kill_shows_in_waves_or_in_the_runs_that_confirm_them(new):
    whole = new().run(*ADAPTIVE, on=gpus(2))
    assert {Status.PRUNED} < {row["status"] for row in runs(whole.out)}
    assert_no_kill_shows(whole, new, ADAPTIVE, every=11, on=gpus(2))


@slow
def test_no_kill_shows_in_a_sweep_that_grows(new, tmp_path):
    small, sets = new("small").run("search.draws=1"), ("search.draws=2", "steps=60", "seeds=2")
    whole = small.copy(tmp_path / "whole").run(*sets)
    assert whole.sizes == [4] * 4
    assert_no_kill_shows(whole, lambda name: small.copy(tmp_path / name), sets, every=5)


@slow
def test_a_run_that_is_extended_alone_trains_alone(whole, tmp_path):
    grown = whole.copy(tmp_path / "out").run(*DIVERGING, "search.draws=2", "steps=60")
    assert grown.sizes == [1]


@slow
def test_a_new_worker_keeps_the_parts_though_more_is_free(new, monkeypatch):
    fits, bench = itertools.chain([2], itertools.repeat(4)), new()
    monkeypatch.setattr(memory, "largest_pack", lambda *_: next(fits))
    agenda = agenda_for(bench.file, bench.out, "search.draws=4")
    with bench.watched(), lock.hold(agenda.store) as token:
        agenda.update(writer := Writer(agenda.store, token))
        job = agenda.next_job(writer, gpus(1), Execution())
        (lost := Trainer(job)).assign(*job.packs)
        lost.advance()
        (trainer := Trainer(job)).assign(*job.packs)
        while not trainer.advance().done:
            pass
    assert bench.sizes == [2] * 4


@contextlib.contextmanager
def jobs_of(file, out, *sets):
    """The ids in each pack of the next job, with no training."""
    agenda = agenda_for(file, out, *sets)

    def packs(slots):
        agenda.update(writer)
        job = agenda.next_job(writer, gpus(slots), Execution())
        return sorted([run.run_id for run, _ in pack] for pack in job.packs)

    with lock.hold(agenda.store) as token:
        writer = Writer(agenda.store, token)
        yield packs, lambda ids: [agenda.ledger.record(RunReport(i, Status.FINISHED)) for i in ids]


def test_packs_are_cut_anew_only_for_more_devices_than_they_can_keep_busy(file, tmp_path):
    with jobs_of(file, tmp_path, "search.draws=8", "model.width=[8, 12]") as (packs, finish):
        first, second = packs(1)
        assert packs(2) == [first, second]
        finish([*first, second[0]])
        assert packs(2) == packs(1) == packs(2) == [second[1:]]
        assert sorted(map(len, packs(3))) == [2, 2, 3]
        assert packs(1) == packs(3)


def test_a_stopped_wave_ends_before_another_cell_begins_its_next(file, tmp_path):
    with jobs_of(file, tmp_path, *ADAPTIVE) as (packs, finish):
        [wave] = packs(1)
        finish(wave[:2])
        assert packs(1) == [wave[2:]]
        finish(wave[2:])
        assert list(map(len, packs(1))) == [4]


def test_a_command_that_asks_for_a_part_of_a_pack_gets_a_new_one(file, tmp_path):
    def trials():
        return pq.read_table(tmp_path / "trials.parquet")["trial"].to_pylist()

    with jobs_of(file, tmp_path, "search.draws=3") as (packs, _):
        packs(1)
    [old] = set(trials())
    with jobs_of(file, tmp_path, "search.draws=1") as (packs, _):
        packs(1)
    assert trials().count(old) == 2


def test_the_draws_of_a_seed_are_neighbours(file, tmp_path):
    agenda = agenda_for(file, tmp_path, "search.draws=15", "seeds=3")
    with lock.hold(agenda.store) as token:
        job = agenda.next_job(Writer(agenda.store, token), gpus(2), Execution())
    assert [runs_to_a_batch([run.settings for run, _ in pack]) for pack in job.packs] == [8, 7]
