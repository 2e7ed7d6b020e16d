"""`--local`: training in the caller's process, with all that a debugging user needs."""

import bdb
import io
import os
import re
import signal
import sys
import time
import traceback
from pathlib import Path

import jax
import pyarrow.parquet as pq
import pytest
from rich.console import Console

from analysis.store import outages
from orchestrator import InputError, launch, run_sweep
from orchestrator.driver import main_loop
from orchestrator.hosts.placement import Execution
from orchestrator.signals import DeferredStop
from orchestrator.worker.devices import cpus_of_a_worker
from orchestrator.worker.local import local_executor
from search_spaces.settings.run import ARCHITECTURES
from tests.commands import Command, differences, metrics, run, runs, saved_steps, sets, write_tiny
from tests.trainers.tasks.every_task import TASKS, write_sweep
from trainers import numerics
from trainers.pack import Pack

SWEEP = """
steps: 4
eval_every: 2
eval_sequences: 16
batch_size: 8
data: {classes: 40}
model: {arch: "mine:Mine", width: 8}
"""
MODEL = """
import flax.linen as nn
import jax
import jax.numpy as jnp

class Mine(nn.Module):
    @nn.compact
    def __call__(self, x, training):
        learns = training and len(x) == 8  # which it never does in the checks
        {}
        return x + nn.Dense(x.shape[-1])(x.cumsum(axis=1))
"""
EDITED_LINE = 10
MASKED = """
import jax.numpy as jnp
from my_tasks import Recall

class Masked(Recall):
    def arrays(self):
        return jnp.nan_to_num(jnp.log(-jnp.ones(2)))
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(main_loop._Driver, "_write_report", lambda _: [])
    Path("sweep.yaml").write_text(SWEEP)


def train(line, out="out", **options):
    Path("mine.py").write_text(MODEL.format(line))
    return run_sweep("sweep.yaml", out=out, local=True, **options)


def train_tiny(out, **overrides):
    return run_sweep(
        write_tiny("."), out=out, local=True, overrides={"search.draws": 1} | overrides
    )


def shown(error):
    return "".join(traceback.format_exception(error.value))


def test_either_executor_carries_on_the_others_store_to_the_same_bytes(monkeypatch):
    """The batch is large enough for XLA to split the sums of gradients among its threads."""
    Path("mine.py").write_text(MODEL.format('print("in the model")') + 'print("imported")')
    sweep = ["sweep.yaml", *sets("batch_size=128", "model.width=64", "seeds=2", "steps=6")]
    many_cores = os.environ | {"PJRT_NPROC": "16", "PYTHONPROFILEIMPORTTIME": "1"}

    output = run(*sweep, "--local", "--out", "local", env=many_cores, cwd=".")
    assert re.search(r"\| +jax$", output, re.MULTILINE)
    assert not re.search(r"\| +ray$", output, re.MULTILINE)

    larger = {"batch_size": 128, "model.width": 64, "seeds": 2}
    run_sweep("sweep.yaml", out="both", local=True, overrides=larger | {"steps": 2})
    output = run(*sweep, *sets("steps=4"), "--out", "both", cwd=".")
    assert (output.count("in the model\n"), output.count("imported\n")) == (1, 1)
    run_sweep("sweep.yaml", out="both", local=True, overrides=larger | {"steps": 6})
    assert differences("both", "local") == []


def test_the_caller_is_left_as_it_was_and_an_edit_is_trained(capsys, monkeypatch):
    def callers():
        handlers = [signal.getsignal(number) for number in signal.valid_signals()]
        hooks = sys.stdout, sys.stdin, sys.breakpointhook, jax.config.jax_default_device
        places = list(sys.path), dict(os.environ), os.sched_getaffinity(0), "mine" in sys.modules
        return dict(jax.config.values), handlers, hooks, places

    monkeypatch.setenv("RAY_ADDRESS", "auto")  # which is only a default
    with jax.numpy_rank_promotion("raise"):
        before = callers()
        train('learns and jax.debug.print("sum {}", x.sum())', "first")
        assert callers() == before
    assert len(set(re.findall(r"^sum \S+$", capsys.readouterr().out, re.MULTILINE))) == 4

    train("x = nn.Dense(8)(x)", "second")
    assert runs("second")[0]["n_params"] == runs("first")[0]["n_params"] + 72
    assert metrics("second") != metrics("first")


def test_the_callers_mesh_does_not_move_the_runs_to_its_devices():
    with jax.set_mesh(theirs := jax.make_mesh((1,), ["theirs"])):
        with local_executor(Execution()) as executor, executor.own_devices.as_default():
            assert numerics.jit(lambda x: x + 1)(1).devices() == {*cpus_of_a_worker(1)}
        assert jax.sharding.get_mesh() == theirs


def test_an_error_is_raised_at_once_as_it_is(capsys):
    with pytest.raises(FileNotFoundError) as error:
        train('learns and (print("tried"), open("absent"))')
    assert f'{Path("mine.py").absolute()}", line {EDITED_LINE}' in shown(error)
    assert "During handling" not in shown(error)
    assert capsys.readouterr().out.count("tried") == 1

    with pytest.raises(InputError, match="ZeroDivisionError"):
        train("1 / 0", "refused")
    assert "1 / 0" in capsys.readouterr().err


@pytest.mark.parametrize("line", ["breakpoint()", "learns and breakpoint()"])
def test_quitting_the_debugger_ends_the_sweep(line, monkeypatch):
    stops = []

    def quit_at_once():
        stops.append(sys._getframe(1).f_lineno)
        raise bdb.BdbQuit

    monkeypatch.setattr(sys, "breakpointhook", quit_at_once)
    with pytest.raises(bdb.BdbQuit):
        train(line)
    assert stops == [EDITED_LINE]


def test_on_a_screen_nothing_is_redrawn_and_the_first_score_is_shown(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("orchestrator.worker.pack_training.SLICE_SECONDS", 1e-4)
    console = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=200)
    monkeypatch.setattr(launch, "make_console", lambda **_: console)
    train_tiny("out")
    assert "\x1b" not in console.file.getvalue()
    assert console.file.getvalue().count("at step 20, latest ICL score 0.") == 1


def interrupt_after(step, monkeypatch, times=1):
    train_until = Pack.train_until

    def interrupted(pack, until):
        train_until(pack, until)
        for again in range(times * (until == step)):
            time.sleep(1.1 * again)
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Pack, "train_until", interrupted)


@pytest.mark.parametrize("times", [1, 2])
def test_ctrl_c_saves_unless_it_comes_again(times, monkeypatch):
    monkeypatch.setattr("orchestrator.worker.pack_training.SLICE_SECONDS", 1e-4)
    with monkeypatch.context() as patch:
        interrupt_after(20, patch, times)
        with pytest.raises(KeyboardInterrupt):
            train_tiny("out")
    assert list(saved_steps("out").values()) == ([20] if times == 1 else [])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert not outages._stopping.is_set()

    train_tiny("out")
    train_tiny("straight")
    assert differences("out", "straight") == []


def test_ctrl_c_is_taken_back_from_a_debugger_that_was_told_to_continue():
    stop = DeferredStop()
    signal.signal(signal.SIGINT, lambda *_: None)
    with pytest.raises(KeyboardInterrupt), stop.block():
        signal.raise_signal(signal.SIGINT)
    outages.wait_again()


@pytest.mark.slow
def test_a_signal_to_the_command_saves_and_is_its_exit_status():
    endless = sets("steps=1e9", "eval_every=500", "checkpoint_every=1e9")
    with Command(write_tiny("."), "--local", "--out", "out", *endless, cwd=".") as sweep:
        sweep.until(lambda: "latest ICL" in sweep.output)
        sweep.process.terminate()
        assert sweep.wait() == 128 + signal.SIGTERM, sweep.output
    assert list(saved_steps("out").values()) == [runs("out")[0]["last_step"]]


@pytest.mark.slow
def test_without_jit_a_breakpoint_has_values_and_the_store_says_so(monkeypatch, capsys):
    stopped_at = []
    monkeypatch.setattr(sys, "breakpointhook", lambda x: stopped_at.append(x.to_concrete_value()))
    with jax.disable_jit():
        train("training and breakpoint(x)", "eager")
    assert [x.shape for x in stopped_at] == [(8, 17, 8)] * 4
    assert "rounded differently" in capsys.readouterr().out
    assert pq.read_table("eager/stretches")["device"][0].as_py().endswith(" without jit")
    assert not jax.config.jax_disable_jit

    train("pass", "compiled")
    assert metrics("eager") == pytest.approx(metrics("compiled"), rel=1e-3)


def test_nan_debugging_changes_no_value():
    train_tiny("usual")
    with jax.debug_nans(True):
        train_tiny("debugged")
    assert differences("debugged", "usual") == []


@pytest.mark.parametrize(
    ("when", "where"),
    [
        ("True", ""),  # the checks find it
        pytest.param("learns", "training step 1", marks=pytest.mark.slow),
        pytest.param("len(x) > 8", "on the probe", marks=pytest.mark.slow),
    ],
)
def test_nan_debugging_names_the_line(when, where, capsys):
    with jax.debug_nans(True), pytest.raises((FloatingPointError, InputError)) as error:
        train(f"x = jnp.log(x) if {when} else x")
    text = shown(error) + capsys.readouterr().err
    assert "invalid value (nan) encountered in log" in text
    assert f'mine.py", line {EDITED_LINE}' in text
    assert where in text
    assert not list(Path("out").glob("checkpoints/*/*"))


def test_a_harmless_nan_does_not_take_the_place_of_a_refusal():
    sweep = write_sweep("own", Path())
    Path("masked.py").write_text(MASKED)
    options = {"overrides": {"task.name": "masked:Masked"}, "devices_per_run": 3}
    with jax.debug_nans(True), pytest.raises(InputError, match="does not divide batch_size"):
        run_sweep(sweep, local=True, dry_run=True, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "arch"),
    [(task, "transformer") for task in TASKS] + [("markov", arch) for arch in ARCHITECTURES[1:]],
)
def test_built_in_code_makes_no_nan_that_would_hide_the_users(task, arch, monkeypatch, tmp_path):
    """Every step and score is taken as one that went wrong is."""
    debugging = numerics.debugging
    both = {numerics.DISABLE_JIT, numerics.DEBUG_NANS}
    monkeypatch.setattr(numerics, "debugging", lambda _: debugging(both))
    overrides = {"steps": 1, "model.arch": arch}
    with jax.debug_nans(True):
        run_sweep(write_sweep(task, tmp_path), out="out", local=True, overrides=overrides)
    assert {row["status"] for row in runs("out")} == {"finished"}


@pytest.mark.slow
def test_a_batch_is_shared_although_jax_has_started_with_one_cpu():
    jax.devices()
    run_sweep(write_tiny("."), out="out", local=True, devices_per_run=2, overrides={"steps": 20})
    assert set(pq.read_table("out/stretches")["devices"].to_pylist()) == {2}
    train_tiny("alone", steps=20)
    losses = {key: value for key, value in metrics("alone").items() if key[3] == "loss"}
    assert {key: metrics("out")[key] for key in losses} == pytest.approx(losses, rel=1e-3)


def test_an_estimate_is_timed_here_for_one_trial_at_a_time(monkeypatch, capsys):
    monkeypatch.setattr("orchestrator.driver.estimate._TIMED_SECONDS", 0.01)
    monkeypatch.setattr("orchestrator.driver.estimate.fresh_processes", None)
    assert run_sweep(write_tiny("."), out="out", local=True, estimate=True) is None
    assert re.search(r"Estimate +\d+ s with 1 trial", capsys.readouterr().out)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"address": "auto"}, "--address: --local trains in this process and joins no cluster"),
        (
            {"max_concurrent": 2},
            "--max-concurrent 2: --local trains one group of runs after another",
        ),
        ({"runs_per_trial": 2}, "--runs-per-trial 2: JAX_DEBUG_NANS follows one run"),
        ({"devices_per_run": 0}, "--devices-per-run 0: should be a whole number from 1 up"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, cause):
    with jax.debug_nans(True), pytest.raises(InputError, match=cause):
        train("pass", **options)
    assert not Path("out").exists()
