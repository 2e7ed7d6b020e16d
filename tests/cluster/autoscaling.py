"""A scenario for `confined`: TPU hosts grow from none, one is lost, and all go when work ends."""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import ray
from ray.cluster_utils import AutoscalingCluster

from tests.cluster.simulation import tpu_host
from tests.commands import PATIENCE, Command, metrics, run, runs, saved_steps, sets, write_tiny

FAKE_PROVIDER = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
RUNS = 4


def hosts():
    return [node for node in ray.nodes() if node["Alive"] and "TPU" in node["Resources"]]


def chips_in_use(workers):
    """Ray sets the variable after a process has started, so the worker's title tells it."""
    return {
        (worker.ppid(), " ".join(worker.cmdline()).split("[")[1].split("]")[0])
        for worker in workers
    }


def workers():
    titled = psutil.process_iter(["cmdline"])
    return [
        p for p in titled if " ".join(p.info["cmdline"] or ()).startswith("ray::PackTrainable [")
    ]


def scenario(folder):
    # A file system that the preflight does not know as local stands in for a shared one.
    shared = folder / "shared"
    shared.mkdir()
    subprocess.run(["mount", "-t", "ramfs", "none", shared], check=True)
    out = shared / "out"
    command = [write_tiny(folder), "--address", "127.0.0.1:6379"]
    command += sets(f"search.draws={RUNS}", "eval_every=200", "checkpoint_every=200")

    assert "will not see" in run(*command, "--out", folder / "local", expect=2)
    assert hosts() == []
    with Command(*command, "--out", out, *sets("steps=1e9")) as sweep:
        sweep.until(lambda: len(saved_steps(out)) == RUNS)
        assert "tpu SIMULATED ON CPUS, up to 4 trials" in sweep.output
        assert len(hosts()) == 2
        sweep.until(lambda: len(chips_in_use(workers())) == RUNS)

        psutil.Process(workers()[0].ppid()).kill()  # a host's raylet
        sweep.until(lambda: sweep.output.count("Lost the worker") >= 2)
        before = saved_steps(out)
        sweep.until(lambda: all(saved_steps(out)[run_id] > step for run_id, step in before.items()))
        sweep.process.terminate()
        assert sweep.wait() == 143, sweep.output

    for row in runs(out):
        steps = {step for run_id, step, _, _ in metrics(out) if run_id == row["run_id"]}
        assert steps == set(range(200, row["last_step"] + 1, 200))
        assert row["last_step"] > before[row["run_id"]]
    deadline = time.monotonic() + PATIENCE
    while hosts():
        assert time.monotonic() < deadline, "the hosts stayed up"
        time.sleep(1)


os.environ.update(tpu_host("v5litepod-4", "2x2"), ICL_SWEEP_SIMULATE="1")
worker = {"resources": {"CPU": 1, "TPU": 2, "object_store_memory": 10**8}, "node_config": {}}
cluster = AutoscalingCluster(
    head_resources={"CPU": 0},
    worker_node_types={"tpu": worker | {"min_workers": 0, "max_workers": 2}},
    autoscaler_v2=True,
    enable_token_auth=False,
    provider={"type": "external", "module": FAKE_PROVIDER, "use_node_id_as_ip": True}
    | {"disable_node_updaters": True, "disable_launch_config_check": True},
    idle_timeout_minutes=0.3,
)
cluster.start()
try:
    ray.init("127.0.0.1:6379")
    scenario(Path(sys.argv[1]))
finally:
    ray.shutdown()
    cluster.shutdown()
