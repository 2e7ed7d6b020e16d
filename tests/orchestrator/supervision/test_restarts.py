"""Real sweeps whose Ray dies or whose hosts leave."""

import contextlib
import os
import subprocess
import sys

import psutil
import pytest

from orchestrator.supervision.hangs import HANG_SECONDS
from orchestrator.supervision.lost_workers import LOSSES_WITHOUT_PROGRESS
from orchestrator.supervision.restarts import RAY_LOSSES_WITHOUT_PROGRESS
from tests.commands import (
    ENDLESS,
    ONE_WORKER,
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

pytestmark = pytest.mark.slow

CLUSTER = """
import sys
from ray.cluster_utils import Cluster
from orchestrator.tune.compat import leave_out_monitoring

leave_out_monitoring()
cluster = Cluster(enable_token_auth=False)
cluster.add_node(num_cpus=0, include_dashboard=False, object_store_memory=10**8)
node = cluster.add_node(num_cpus=1, object_store_memory=10**8)
print(cluster.address, flush=True)
for _ in sys.stdin:
    cluster.remove_node(node, allow_graceful=False)
    node = cluster.add_node(num_cpus=1, object_store_memory=10**8)
    print("replaced", flush=True)
cluster.shutdown()
"""


def lines_with(words, sweep):
    return [line for line in sweep.output.splitlines() if words in line]


def test_ray_is_started_again_when_a_daemon_dies_or_freezes(tmp_path):
    out, environment = tmp_path / "out", os.environ | {HANG_SECONDS: "30"}
    command = [write_tiny(tmp_path), "--out", out, *ONE_WORKER, *ENDLESS]
    blows = [
        ("raylet", "kill", "Ray's raylet died"),
        ("gcs_server", "kill", "Ray's GCS server died"),
        ("controller", "kill", "Tune's process was ended by signal 9"),
        ("gcs_server", "suspend", ""),  # Ray's own time limits may come before ours
    ]
    with Command(*command, env=environment) as sweep:
        for daemon, blow, words in blows:
            next_checkpoint(sweep, out)
            count = len(lines_with("starting Ray again", sweep))
            victim = sweep.daemon(daemon)
            doomed = [victim, sweep.daemon("raylet"), *sweep.workers()]
            getattr(victim, blow)()
            told = sweep.until(lambda count=count: lines_with("starting Ray again", sweep)[count:])[
                0
            ]
            assert told.endswith(f"{words}; starting Ray again.")
            assert survivors(doomed) == []
            sweep.until(sweep.workers)
            next_checkpoint(sweep, out)
        sweep.process.terminate()
        assert sweep.wait() == 143
        for misleading in ("resumes from its last checkpoint", ".cc:", "Traceback"):
            assert misleading not in sweep.output
    for run_id, reached in saved_steps(out).items():
        scored = {step for each, step, _, _ in metrics(out) if each == run_id}
        # A run that was killed and not taken up again may have scores past its checkpoint.
        assert set(range(500, reached + 1, 500)) <= scored <= set(range(500, reached + 701, 500))


def test_a_ray_that_keeps_dying_ends_the_sweep_in_one_line(tmp_path):
    command = [write_tiny(tmp_path), "--out", tmp_path / "out", *ONE_WORKER, *ENDLESS]
    with Command(*command, env=os.environ | {"TMPDIR": str(tmp_path)}) as sweep:
        for count in range(RAY_LOSSES_WITHOUT_PROGRESS):
            sweep.until(lambda count=count: lines_with("Dashboard", sweep)[count:])
            sweep.daemon("raylet").kill()
        assert sweep.wait() == 1
        [log] = tmp_path.glob("icl-sweep-ray-*.log")
        last = sweep.output.splitlines()[-1]
    assert last.startswith("Error: Ray failed 5 times")
    # Ray may end Tune's process before that has seen which daemon died.
    assert "Ray's raylet died." in last or "lost its connection to Ray." in last
    assert f"Check the free memory and {log}," in last


@contextlib.contextmanager
def a_cluster():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], cwd=ROOT, **pipes) as cluster:
        yield cluster, cluster.stdout.readline().strip()


def test_lost_hosts_do_not_count_against_a_run_and_a_lost_cluster_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    monkeypatch.setenv("RAY_gcs_rpc_server_reconnect_timeout_s", "20")
    out = tmp_path / "out"
    command = [write_tiny(tmp_path), "--out", out, *ENDLESS]
    command += sets("search.draws=1", "checkpoint_every=1e9")  # which would forgive every loss

    with a_cluster() as (cluster, address), Command(*command, "--address", address) as sweep:
        for count in range(LOSSES_WITHOUT_PROGRESS + 1):
            sweep.until(lambda: is_training(cluster))
            print(file=cluster.stdin, flush=True)
            assert cluster.stdout.readline() == "replaced\n"
            sweep.until(lambda count=count: lines_with("Lost the worker", sweep)[count:])
        sweep.until(lambda: is_training(cluster))
        cluster.stdin.close()
        assert sweep.wait() == 1
        assert sweep.output.splitlines()[-1].startswith(f"Error: The Ray cluster at {address} is")
        assert ".cc:" not in sweep.output
    assert runs(out)[0]["status"] != "failed"


def is_training(cluster):
    """Whether a worker has begun its first step, at which it names its run."""
    titles = []
    for process in psutil.Process(cluster.pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            titles.append(" ".join(process.cmdline()))
    return any(title.startswith("ray::PackTrainable rnn") for title in titles)
