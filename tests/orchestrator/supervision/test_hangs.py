"""Real workers that freeze, hang or lose their device."""

import os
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
