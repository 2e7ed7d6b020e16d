"""A scenario for `confined`: TPU hosts grow from none, one is lost, and all go when work ends."""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import ray
import yaml
from ray.autoscaler._private.fake_multi_node.node_provider import (
    FAKE_HEAD_NODE_ID,
    FAKE_HEAD_NODE_TYPE,
)

from tests.cluster.simulation import FAKE_PROVIDER, STAND_INS, shared_folder, tpu_host
from tests.commands import PATIENCE, Command, metrics, run, runs, saved_steps, sets, write_tiny

UNUSED_LISTS = [
    *("cluster_synced_files", "initialization_commands", "setup_commands"),
    *(f"{node}_{kind}_commands" for node in ("head", "worker") for kind in ("setup", "start_ray")),
]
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
    out = shared_folder(folder) / "out"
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


def start_head(folder):
    """As Ray's own `AutoscalingCluster` would, whose template is missing from the wheel."""
    worker = {"resources": {"CPU": 1, "TPU": 2, "object_store_memory": 10**8}, "max_workers": 2}
    config = {
        "cluster_name": "simulated",
        "provider": {"type": "external", "module": FAKE_PROVIDER, "launch_multiple": True}
        | dict.fromkeys(["use_node_id_as_ip", "disable_node_updaters"], True)
        | {"disable_launch_config_check": True},
        "max_workers": 2,
        "idle_timeout_minutes": 0.3,
        "head_node_type": FAKE_HEAD_NODE_TYPE,
        "available_node_types": {
            FAKE_HEAD_NODE_TYPE: {"resources": {"CPU": 0}, "max_workers": 0, "node_config": {}},
            "tpu": worker | {"min_workers": 0, "node_config": {}},
        },
        "auth": {},
        "file_mounts": {},
        **{name: [] for name in UNUSED_LISTS},
    }
    (folder / "cluster.yaml").write_text(yaml.safe_dump(config))
    fake = dict.fromkeys(
        ["RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"], FAKE_HEAD_NODE_ID
    )
    fake |= {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "2"}
    command = [STAND_INS / "ray", "start", "--head", "--num-cpus=0", "--include-dashboard=false"]
    command += [f"--autoscaling-config={folder}/cluster.yaml", "--disable-usage-stats"]
    subprocess.run(command, env=os.environ | fake, check=True)


os.environ.update(tpu_host("v5litepod-4", "2x2"), ICL_SWEEP_SIMULATE="1")
start_head(Path(sys.argv[1]))
ray.init("127.0.0.1:6379")
scenario(Path(sys.argv[1]))
