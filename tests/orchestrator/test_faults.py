"""Real signals to real processes."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.commands import (
    Command,
    metrics,
    run,
    runs,
    saved_steps,
    sets,
    survivors,
    write_tiny,
)
from tests.shared_files import ROOT

# Too long to end by itself, however fast the machine. A last command cuts it short.
ENDLESS = sets("steps=1e9", "eval_every=500", "checkpoint_every=700")


def both_runs_pass(out, marks):
    def passed():
        saved = saved_steps(out)
        return len(saved) == 2 and all(saved[run] > marks.get(run, 0) for run in saved) and saved

    return passed


@pytest.mark.slow
def test_a_sweep_survives_every_kind_of_kill_bit_for_bit(tmp_path):
    file, out = write_tiny(tmp_path), tmp_path / "out"
    command = [file, "--out", out, *ENDLESS]

    with Command(*command) as sweep:
        sweep.until(both_runs_pass(out, {}))
        assert f"(process {sweep.process.pid}," in run(*command, expect=2)
        assert "running, by" in run(out, module="orchestrator.status")
        workers = sweep.workers()
        workers[0].kill()
        assert survivors(workers[:1]) == []
        sweep.until(lambda: "Lost the worker" in sweep.output)
        sweep.until(both_runs_pass(out, saved_steps(out)))
        processes = sweep.descendants()
        sweep.process.kill()

    saved = saved_steps(out)
    assert all(step <= saved[run] + 700 for run, step, _, _ in metrics(out))
    for number, status in [(signal.SIGINT, 130), (signal.SIGTERM, 143)]:
        with Command(*command) as sweep:
            sweep.until(both_runs_pass(out, {run: step + 700 for run, step in saved.items()}))
            processes += sweep.descendants()
            # A terminal signals the whole group, and a scheduler just the command.
            (os.killpg if number == signal.SIGINT else os.kill)(sweep.process.pid, number)
            assert sweep.wait() == status, sweep.output
            assert "Traceback" not in sweep.output
        saved = saved_steps(out)
        assert {row["run_id"]: row["last_step"] for row in runs(out)} == saved
    assert survivors(processes) == []
    assert "interrupted" in run(out, module="orchestrator.status")

    end = sets(f"steps={max(saved.values()) + 1}")
    run(*command, *end)
    run(file, "--out", tmp_path / "straight", *ENDLESS, *end)
    assert metrics(out) == metrics(tmp_path / "straight")


def test_the_chaos_script_with_a_few_kills(tmp_path):
    output = run("--kills", 2, "--seed", 0, "--folder", tmp_path, module="benchmarks.chaos")
    assert "identical" in output


def can_mount():
    return shutil.which("unshare") and not subprocess.call(["unshare", "--mount", "true"])


@pytest.mark.slow
@pytest.mark.skipif(not can_mount(), reason="needs the right to mount a small file system")
def test_a_full_disk_stops_the_sweep_and_leaves_it_readable(tmp_path):
    disk, copy = tmp_path / "disk", tmp_path / "copy"
    disk.mkdir()
    script = (
        'mount -t tmpfs -o size=128k none "$DISK" && "$@"; status=$?; '
        'cp -r "$DISK" "$COPY"; exit $status'
    )
    output = run(
        write_tiny(tmp_path),
        *["--out", disk, "--max-concurrent", 1, *sets("search.draws=20")],
        prefix=["unshare", "--mount", "sh", "-c", script, "sh"],
        env=os.environ | {"DISK": str(disk), "COPY": str(copy)},
        expect=1,
    )
    assert "No space left on device" in output
    assert "Traceback" not in output
    assert len(metrics(copy)) > 0
    assert {row["status"] for row in runs(copy)} <= {"pending", "running", "finished"}
    assert "interrupted" in run(copy, module="orchestrator.status")


CLUSTER = """
import sys
from ray.cluster_utils import Cluster

cluster = Cluster(enable_token_auth=False)
cluster.add_node(num_cpus=0, include_dashboard=False, object_store_memory=10**8)
first = cluster.add_node(num_cpus=2, object_store_memory=10**8)
print(cluster.address, flush=True)
sys.stdin.readline()
cluster.add_node(num_cpus=2, object_store_memory=10**8)
cluster.remove_node(first, allow_graceful=False)
print("replaced", flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.mark.slow
def test_runs_move_when_their_node_leaves(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    out = tmp_path / "out"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], cwd=ROOT, **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        with Command(write_tiny(tmp_path), "--out", out, "--address", address, *ENDLESS) as sweep:
            sweep.until(both_runs_pass(out, {}))
            print(file=cluster.stdin, flush=True)
            assert cluster.stdout.readline() == "replaced\n"
            sweep.until(lambda: sweep.output.count("Lost the worker") == 2)
            saved = sweep.until(both_runs_pass(out, saved_steps(out)))
            sweep.process.terminate()
            assert sweep.wait() == 143
    for run_id, reached in saved.items():
        steps = {step for run, step, _, _ in metrics(out) if run == run_id}
        assert steps >= set(range(500, reached + 1, 500))
