"""Compiling the next pack ahead, with a CPU in the place of the accelerator."""

import functools
import subprocess
import sys
import threading
from types import SimpleNamespace
from unittest import mock

import jax
import pytest
from jax._src import compiler

from orchestrator.hosts.placement import Execution
from orchestrator.worker import ahead, pack_training, trial
from orchestrator.worker.devices import cpus_of_a_worker
from tests.commands import PATIENCE, metrics, write_tiny
from tests.orchestrator.in_process import work
from tests.shared_files import ROOT
from trainers import memory, pack
from trainers.step import Program
from trainers.tasks.few_shot.task import FewShot

slow = pytest.mark.slow

ADVANCE = ahead.Ahead.advance
SHORT = "steps=20", "eval_every=2"  # ten slices
TWO_SHAPES = *SHORT, "search.draws=1", "model.width=[8,12]"


@pytest.fixture
def accelerator(monkeypatch):
    """Slices are short, and each lasts until the compiler is done."""

    def advance_and_wait(self):
        ADVANCE(self)
        self.wait()

    def one_stop(self):
        self._pack.compile()
        if not self.done:
            self._train_to_next_stop()
        return 0

    monkeypatch.setattr(trial, "can_compile_ahead", lambda: True)
    monkeypatch.setattr(ahead.Ahead, "advance", advance_and_wait)
    monkeypatch.setattr(pack_training.PackTraining, "advance", one_stop)


@pytest.fixture
def events(monkeypatch):
    """Each pack that opens, and each program that reaches XLA or the cache on disk."""
    seen, compile_, open_ = [], compiler.compile_or_get_cached, pack.Pack.__init__

    def compiling(backend, module, *rest, **named):
        seen.append(module.operation.attributes["sym_name"].value)
        return compile_(backend, module, *rest, **named)

    def opening(*arguments, **named):
        seen.append("open")
        open_(*arguments, **named)

    pack._compile.cache_clear()
    monkeypatch.setattr(compiler, "compile_or_get_cached", compiling)
    monkeypatch.setattr(pack.Pack, "__init__", opening)
    return seen


def after_the_last_opens(events):
    assert events.count("open") > 1
    return events[len(events) - events[::-1].index("open") :]


def test_the_second_shape_is_not_compiled_again(accelerator, events, tmp_path):
    work(write_tiny(tmp_path), tmp_path / "out", *TWO_SHAPES)
    assert after_the_last_opens(events) == []


@slow
def test_nor_is_what_trains_it_after_a_change(accelerator, events, tmp_path):
    change = "interventions=[{set: {optimizer.weight_decay: 0.1}, from: 4, ramp: 4}]"
    work(write_tiny(tmp_path), tmp_path / "out", *TWO_SHAPES, change)
    assert after_the_last_opens(events) == []


@slow
def test_nor_is_one_that_is_shared_among_devices(accelerator, events, monkeypatch, tmp_path):
    on_two = functools.partial(Execution, devices_per_run=2)
    monkeypatch.setattr("tests.orchestrator.in_process.Execution", on_two)
    work(write_tiny(tmp_path), tmp_path / "out", *TWO_SHAPES)
    assert after_the_last_opens(events) == []


@slow
def test_nor_is_a_program_that_is_still_being_compiled(accelerator, events, monkeypatch, tmp_path):
    is_due, compile_, wait = threading.Event(), ahead._compile, ahead.Ahead.wait

    def late(lowered):
        is_due.wait(10)
        compile_(lowered)

    monkeypatch.setattr(ahead, "_compile", late)
    monkeypatch.setattr(ahead.Ahead, "advance", ADVANCE)
    monkeypatch.setattr(ahead.Ahead, "wait", lambda self: is_due.set() or wait(self))
    work(write_tiny(tmp_path), tmp_path / "out", *TWO_SHAPES)
    assert len(after_the_last_opens(events)) == 2  # the step and the scoring, but not the start


@slow
def test_another_worker_of_the_host_finds_it_on_disk(accelerator, monkeypatch, tmp_path):
    compiled, compile_, open_ = [], compiler.backend_compile_and_load, pack.Pack.__init__

    def as_another_process(*arguments, **named):
        jax.clear_caches()
        pack._compile.cache_clear()
        compiled.append(0)
        open_(*arguments, **named)

    def counting(*arguments, **named):
        compiled[-1:] = [count + 1 for count in compiled[-1:]]
        return compile_(*arguments, **named)

    monkeypatch.setenv("ICL_SWEEP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("orchestrator.worker.local.seconds_worth_caching", lambda _: 0)
    monkeypatch.setattr(pack.Pack, "__init__", as_another_process)
    monkeypatch.setattr(compiler, "backend_compile_and_load", counting)
    work(write_tiny(tmp_path), tmp_path / "out", *TWO_SHAPES)
    assert compiled[0] >= 6
    assert compiled[1:] == [0]


@slow
def test_a_cpu_compiles_nothing_ahead_and_gets_the_same_values(events, request, tmp_path):
    work(write_tiny(tmp_path), tmp_path / "usual", *TWO_SHAPES)
    assert len(after_the_last_opens(events)) >= 3
    pack._compile.cache_clear()
    request.getfixturevalue("accelerator")
    work(write_tiny(tmp_path), tmp_path / "ahead", *TWO_SHAPES)
    assert metrics(tmp_path / "ahead") == metrics(tmp_path / "usual")


@slow
def test_the_size_that_will_fit_is_the_one_compiled(accelerator, events, monkeypatch, tmp_path):
    monkeypatch.setattr("orchestrator.driver.agenda.pack_size", lambda *_: 5)
    monkeypatch.setattr(memory, "free_device_bytes", lambda _: 0)
    monkeypatch.setattr(memory, "runs_that_fit", lambda *_: 3)
    work(write_tiny(tmp_path), tmp_path / "out", *SHORT, "search.draws=5")
    assert after_the_last_opens(events) == []


@slow
def test_code_is_traced_on_one_thread_and_nothing_is_put_on_the_device(
    accelerator, events, monkeypatch, tmp_path
):
    threads, added, sample, advance = set(), [], FewShot.sample, ahead.Ahead.advance

    def noting_the_thread(*arguments):
        threads.add(threading.current_thread())
        return sample(*arguments)

    def noting_arrays(self):
        before = client.live_arrays()
        advance(self)
        added.extend({*map(id, client.live_arrays())} - {*map(id, before)})

    client = cpus_of_a_worker(1)[0].client
    monkeypatch.setattr(FewShot, "sample", noting_the_thread)
    monkeypatch.setattr(ahead.Ahead, "advance", noting_arrays)
    work(write_tiny(tmp_path), tmp_path / "out", *SHORT, "search.draws=1", "data.context=[8,12]")
    assert len(after_the_last_opens(events)) < 3  # another task's scoring is left
    assert (threads, added) == ({threading.current_thread()}, [])


@slow
def test_an_error_waits_for_the_pack_whose_it_is(accelerator, events, monkeypatch, tmp_path):
    raised, network = [], Program.network

    def failing_at_the_second_width(program, *arguments):
        if program.model.width == 8 and "open" in events:  # the wider trains first
            raised.append(events.count("open"))
            raise ValueError("too narrow")
        return network(program, *arguments)

    monkeypatch.setattr("orchestrator.driver.packing.training_order", widest_first)
    monkeypatch.setattr(Program, "network", failing_at_the_second_width)
    with pytest.raises(ValueError, match="too narrow"):
        work(write_tiny(tmp_path), tmp_path / "out", *TWO_SHAPES)
    assert raised == [1, 2]
    assert max(step for _, step, _, _ in metrics(tmp_path / "out")) == 20


def widest_first(costs, *_):
    return sorted(range(len(costs)), key=lambda index: -costs[index])


@pytest.mark.parametrize(
    ("platform", "flags", "can"),
    [
        ("tpu", "", True),
        ("gpu", "--xla_gpu_deterministic_ops=true --xla_gpu_autotune_level=0", True),
        ("gpu", "--xla_gpu_deterministic_ops=false", False),
        ("cpu", "", False),
    ],
)
def test_only_where_compiling_leaves_the_device_alone(platform, flags, can, monkeypatch):
    monkeypatch.setattr("trainers.numerics.platform", lambda: platform)
    monkeypatch.setenv("XLA_FLAGS", flags)
    assert ahead.can_compile_ahead() == can


@slow
def test_each_pack_is_expected_by_one_of_tunes_workers():
    from orchestrator.tune.trainable import PackTrainable

    worker = mock.Mock(_job=SimpleNamespace(packs=list("abcde")))
    worker._placement.concurrent = 2
    for index in range(5):
        PackTrainable.reset_config(worker, {"pack": index})
    assigned = [call.args for call in worker._trainer.assign.call_args_list]
    assert assigned == [("a", "c"), ("b", "d"), ("c", "e"), ("d", None), ("e", None)]


def test_a_slice_never_waits_for_the_compiler():
    may_end, compiled = threading.Event(), []

    def program(name):
        return SimpleNamespace(compile=lambda: compiled.append((may_end.wait(PATIENCE), name)))

    (worker := ahead.Ahead()).prepare(map(program, "ab"))
    worker.advance()
    worker.advance()
    may_end.set()
    worker.wait()
    assert compiled == [(True, "a")]


STOPPED = """
import threading
from orchestrator.signals import in_background
from orchestrator.terminal.commands import exit_statuses

with exit_statuses():
    in_background(threading.Event().wait)
    print("unflushed")
    raise KeyboardInterrupt
"""
# With XLA at work in a daemon thread, Python aborts as it ends.
ENDED = """
import jax
from orchestrator.signals import in_background

in_background(jax.jit(lambda x: (x @ x).cumsum(0)).lower(jax.ShapeDtypeStruct((9, 9), "f")).compile)
"""


@pytest.mark.parametrize(
    ("script", "status", "output"),
    [(STOPPED, 130, "unflushed\n"), pytest.param(ENDED, 0, "", marks=slow)],
    ids=["a stop does not wait", "a script does not abort"],
)
def test_a_process_ends_cleanly_while_it_compiles(script, status, output):
    command = [sys.executable, "-c", script]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE)
    assert (ended.returncode, ended.stdout) == (status, output)
