"""Scenarios for `confined`: a head as KubeRay starts it, and Ray's autoscaler beside it.

The autoscaler has the groups of cluster/kuberay.yaml. Ray's fake provider starts its "pods".
"""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pyarrow.parquet as pq
import ray
import yaml
from ray.autoscaler._private.fake_multi_node.node_provider import (
    FAKE_HEAD_NODE_ID,
    FAKE_HEAD_NODE_TYPE,
)
from ray.autoscaler.v2.instance_manager.config import FileConfigReader
from ray.autoscaler.v2.monitor import AutoscalerMonitor

from analysis.store import lock
from analysis.store.files import Store
from analysis.store.layout import LOCK
from orchestrator.tune.compat import get_cluster_status, leave_out_monitoring
from orchestrator.tune.inventory import live_nodes
from tests.cluster.kuberay_file import autoscaling_config
from tests.cluster.simulation import FAKE_PROVIDER, STAND_INS, shared_folder, tpu_host
from tests.commands import Command, metrics, run, runs, saved_steps, sets, write_tiny

ADDRESS = "127.0.0.1:6379"


def start_head(cpus, **variables):
    names = ["RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"]
    variables |= dict.fromkeys(names, FAKE_HEAD_NODE_ID) | {"RAY_enable_autoscaler_v2": "1"}
    variables["RAY_NODE_TYPE_NAME"] = FAKE_HEAD_NODE_TYPE
    command = [STAND_INS / "ray", "start", "--head", "--no-monitor", f"--num-cpus={cpus}"]
    command += ["--include-dashboard=false", "--disable-usage-stats"]
    subprocess.run(command, env=os.environ | variables, check=True)
    ray.init(ADDRESS)


def start_sidecar(folder):
    """Returns a function that sets how many pods each group may have, which is none at first."""
    config, file = autoscaling_config(), folder / "sidecar.yaml"
    config["provider"] |= {"type": "external", "module": FAKE_PROVIDER, "launch_multiple": True}
    kinds = config["available_node_types"]
    head = kinds.pop(config["head_node_type"])
    config["head_node_type"] = FAKE_HEAD_NODE_TYPE
    for kind in kinds.values():
        devices = {key: n for key, n in kind["resources"].items() if key in ("GPU", "TPU")}
        kind["resources"] = devices | {"CPU": 1, "object_store_memory": 10**8}

    def allow(pods):
        groups = {name: kind | {"max_workers": pods} for name, kind in kinds.items()}
        groups[FAKE_HEAD_NODE_TYPE] = head
        draft = file.with_suffix(".draft")
        draft.write_text(yaml.safe_dump(config | {"available_node_types": groups}))
        draft.replace(file)

    allow(0)
    leave_out_monitoring()
    monitor = AutoscalerMonitor(ADDRESS, FileConfigReader(str(file)))
    threading.Thread(target=monitor.run, daemon=True).start()
    return allow


def pods(device):
    return sum(device in node["Resources"] for node in live_nodes())


def leave_a_lease(out):
    """As a head that Kubernetes has just deleted would."""
    store = Store.at(out)
    with lock.hold(store):
        holder = lock.read_holder(store)
    theirs = {"host": "old-head", "leased": True}
    store.write(LOCK, holder.model_copy(update=theirs).model_dump_json().encode())


def demand():
    return get_cluster_status(ADDRESS).resource_demands.placement_group_demand


def growth(folder):
    """GPUs come one by one to a head without CPUs, and then the job is started again."""
    start_head(0, RAY_USAGE_STATS_KUBERAY_IN_USE="1")
    out = shared_folder(folder) / "out"
    command = [write_tiny(folder), "--address", ADDRESS, "--device", "gpu", "--out", out]
    command += sets("search.draws=4", "eval_every=200", "checkpoint_every=200")

    with Command(*command, *sets("steps=1e9")) as sweep:
        sweep.until(lambda: "for a gpu: no worker with 1 GPU is up" in sweep.output)
        assert "gpu SIMULATED ON CPUS, on every worker that joins the cluster" in sweep.output
        sweep.until(demand)
        assert (len(live_nodes()), saved_steps(out)) == (1, {})

        allow = start_sidecar(folder)
        allow(1)
        sweep.until(lambda: len(saved_steps(out)) == 2)  # one pack, while the other waits
        allow(3)  # more than there are packs
        sweep.until(lambda: "spread over more workers" in sweep.output)
        before = saved_steps(out)
        sweep.until(lambda: sum(s > before.get(r, 0) for r, s in saved_steps(out).items()) >= 3)
        assert (pods("GPU"), pods("TPU")) == (3, 0)
        sweep.process.terminate()
        assert sweep.wait() == 143, sweep.output
        assert "Lost the worker" not in sweep.output

    stretches = pq.read_table(out / "stretches").to_pylist()
    assert {row["pack_size"] for row in stretches} == {1, 2}
    assert any(row["pack_size"] == 1 and row["from_step"] > 0 for row in stretches)

    steps = max(saved_steps(out).values()) // 200 * 200 + 200
    leave_a_lease(out)
    said = run(*command, *sets(f"steps={steps}"), env=os.environ | {"KUBERNETES_SERVICE_HOST": "-"})
    assert "on old-head" in said
    assert {(row["status"], row["last_step"]) for row in runs(out)} == {("finished", steps)}
    scored = {(run_id, step) for run_id, step, _, _ in metrics(out)}
    assert scored == {(r["run_id"], s) for r in runs(out) for s in range(200, steps + 1, 200)}


def head_with_cpus(folder):
    """Only the missing monitor tells that workers may come. A run takes a whole TPU host."""
    start_head(2)
    out = shared_folder(folder) / "out"
    command = [write_tiny(folder), "--address", ADDRESS, "--out", out, *sets("search.draws=1")]
    assert "Give --device gpu or tpu" in run(*command, expect=2)

    with Command(*command, "--device", "tpu", "--devices-per-run", 4) as sweep:
        sweep.until(lambda: "for a tpu: no worker with 1 TPU is up" in sweep.output)
        assert saved_steps(out) == {}
        os.environ.update(tpu_host("v6e-4", "2x2"))
        start_sidecar(folder)(2)
        assert sweep.wait() == 0, sweep.output
    assert (pods("GPU"), pods("TPU")) == (0, 1)
    assert [row["devices"] for row in pq.read_table(out / "stretches").to_pylist()] == [4]
    assert [row["status"] for row in runs(out)] == ["finished"]


os.environ.update(ICL_SWEEP_SIMULATE="1", RAY_FAKE_CLUSTER="1")
globals()[sys.argv[1]](Path(sys.argv[2]))
