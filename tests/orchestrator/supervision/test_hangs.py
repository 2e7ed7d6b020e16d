"""Real workers that freeze, hang or lose their device."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from orchestrator.supervision.hangs import HANG_SECONDS, hang_seconds
from orchestrator.supervision.lost_workers import LOSSES_WITHOUT_PROGRESS
from search_spaces.errors import InputError
from tests.commands import (
    ENDLESS,
    ONE_WORKER,
    PATIENCE,
    Command,
    metrics,
    next_checkpoint,
    runs,
    saved_steps,
    sets,
    survivors,
    write_tiny,
)
from tests.shared_files import ROOT

PACED = """
import time
from orchestrator.supervision.hangs import HangWatch

paced = HangWatch(2).pacer()
for name, seconds in [("compile", 3), ("compile", 3), ("step", 0), ("step", 10**6)]:
    paced(name, lambda: time.sleep(seconds))
    print(name, flush=True)
"""

# The watch's time passes 25 times as fast.
NESTED = """
import time, types
from analysis.store import outages
from orchestrator.supervision import hangs

ticks = []
hangs.time = types.SimpleNamespace(sleep=lambda _: ticks.append(time.sleep(0.02)))
outages._NOTICE_AFTER_SECONDS = 0

def wait(seconds):
    until = len(ticks) + seconds / hangs.guard.TICK_SECONDS
    while len(ticks) < until:
        time.sleep(0.002)

def bucket():
    if refusals:
        raise OSError(refusals.pop())

watch, patience, refusals = hangs.HangWatch(8), outages.Patience("gs://x"), [503] * 3
patience.has_worked = True
with watch.briefly():
    with watch.timed():
        wait(12)
    print("inner", flush=True)
    patience.call(bucket)
    print("outage", flush=True)
    wait(12)
    print("outer", flush=True)
"""


def test_a_block_stays_timed_after_one_within_it_and_an_outage_does_not_count():
    ended = subprocess.run(
        [sys.executable, "-c", NESTED], cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE
    )
    assert (ended.returncode, ended.stdout.split()) == (1, ["inner", "outage"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "limits"),
    [
        *((f"worker:{each}", 30) for each in ("opening", "probes", "samples", "baselines")),
        ("worker:memory", 30),
        ("worker:health", 1),
        ("estimate:opening", 30),
        ("estimate:probes", 30),
    ],
)
def test_a_device_that_hangs_anywhere_ends_its_process(place, limits, tmp_path):
    arguments = place, write_tiny(tmp_path), tmp_path / "out"
    with Command(*arguments, module="tests.orchestrator.supervision.hanging") as command:
        assert command.wait() == 1
        output = command.output
    [seconds] = re.findall(r"Ended after (\d+) s", output)
    assert int(seconds) == pytest.approx(limits * hang_seconds(), rel=0.05)
    assert ("SweepError: --estimate: " in output) == place.startswith("estimate")


def test_a_call_is_held_to_the_pace_of_its_own_kind():
    ended = subprocess.run(
        [sys.executable, "-c", PACED], cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE
    )
    assert (ended.returncode, ended.stdout.split()) == (1, ["compile", "compile", "step"])


def test_the_limit_is_under_five_minutes_and_a_wrong_one_is_refused(monkeypatch):
    assert hang_seconds() < 300
    for wrong in ("5m", "0", "nan"):
        monkeypatch.setenv(HANG_SECONDS, wrong)
        with pytest.raises(InputError, match="number of seconds"):
            hang_seconds()


@pytest.mark.slow
def test_a_worker_that_is_of_no_more_use_is_replaced(tmp_path):
    out = tmp_path / "out"
    shutil.copy(ROOT / "tests" / "saboteur.py", tmp_path)
    (tmp_path / "slow compilation").write_text("25")
    command = [write_tiny(tmp_path), "--out", out, *ONE_WORKER, *ENDLESS]
    command += sets("model.arch=saboteur:Plain")
    environment = os.environ | {HANG_SECONDS: "20", "SABOTAGE": str(tmp_path)}

    def losses():
        return [line for line in sweep.output.splitlines() if "Lost the worker" in line]

    def order(fault):
        return lambda worker: (tmp_path / str(worker.pid)).write_text(fault)

    blows = [
        (lambda worker: worker.suspend(), "s without progress"),
        (order("hang"), "s without progress"),
        (order("break"), "the chip has halted"),
    ]
    with Command(*command, env=environment) as sweep:
        for count, (strike, words) in enumerate(blows):
            next_checkpoint(sweep, out)
            next_checkpoint(sweep, out)
            assert len(losses()) == count
            [worker] = sweep.workers()
            strike(worker)
            [told] = sweep.until(lambda count=count: losses()[count:])
            assert words in told
            assert survivors([worker]) == []
        next_checkpoint(sweep, out)
        sweep.process.terminate()
        assert sweep.wait() == 143
    assert not (tmp_path / "slow compilation").exists()
    assert "failed" not in {row["status"] for row in runs(out)}
    [reached] = saved_steps(out).values()
    assert {step for _, step, _, _ in metrics(out)} == set(range(500, reached + 1, 500))


@pytest.mark.slow
def test_a_run_that_kills_every_worker_fails(tmp_path):
    out = tmp_path / "out"
    with Command(write_tiny(tmp_path), "--out", out, *ENDLESS, *sets("search.draws=1")) as sweep:
        for _ in range(LOSSES_WITHOUT_PROGRESS):
            [worker] = sweep.until(sweep.workers)
            worker.kill()
            assert survivors([worker]) == []
        assert sweep.wait() == 1
        assert sweep.output.count("Lost the worker") == LOSSES_WITHOUT_PROGRESS - 1
    assert runs(out)[0]["error"].endswith("It may be out of memory.")
