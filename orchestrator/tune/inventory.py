"""What a Ray cluster has now, what its autoscaler may add, and whether it can run a sweep."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil
import ray
import yaml
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from analysis.store.files import Store
from orchestrator.errors import RayLost
from orchestrator.hosts.machine import jax_supports
from orchestrator.hosts.node_checks import SHARE_THE_STORE, Code, check_node
from orchestrator.hosts.placement import RESOURCES, Hosts, Inventory, Placement
from orchestrator.tune.compat import (
    HEAD_RESOURCE,
    get_total_chips_from_accelerator_type,
    logs_folder,
)
from orchestrator.worker.job import Job
from search_spaces.errors import InputError, SweepError

Node = Mapping[str, Any]  # an entry of `ray.nodes()`

_CONFIG_FLAG = "--autoscaling-config="
_KUBERAY = "RAY_USAGE_STATS_KUBERAY_IN_USE"  # set in every pod, and how Ray itself knows

_LOCAL_FILE_SYSTEMS = {"apfs", "btrfs", "ext3", "ext4", "overlay", "tmpfs", "xfs", "zfs"}


def live_nodes() -> list[Node]:
    return [node for node in ray.nodes() if node["Alive"]]


def count_workers() -> int:
    """The live nodes other than the head, which must be alive too."""
    is_head = [HEAD_RESOURCE in node["Resources"] for node in live_nodes()]
    if not any(is_head):
        raise RayLost("Ray's head died")
    return is_head.count(False)


def on_node(node: Node) -> dict[str, Any]:
    """Options that run a task there at once, however busy the node is."""
    there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
    return {"num_cpus": 0, "scheduling_strategy": there}


def live_hosts() -> list[Hosts]:
    return [_hosts(n["Resources"], n["Labels"].get("ray.io/tpu-pod-type"), 1) for n in live_nodes()]


def take_inventory(*, may_grow: bool) -> Inventory:
    live = live_hosts()
    if not may_grow:  # it is this machine alone
        counted = [device for device in RESOURCES if any(kind.devices(device) for kind in live)]
        return Inventory(live, unsupported=[each for each in counted if not jax_supports(each)])
    head = next(node for node in live_nodes() if HEAD_RESOURCE in node["Resources"])
    read = ray.remote(_autoscaler_config).options(**on_node(head))
    config = ray.get(read.remote())
    return Inventory(live, growth_of(config or {}), hidden_growth=config is None)


def growth_of(config: Mapping[str, Any]) -> list[Hosts]:
    """The workers that a cluster file allows."""
    growth = []
    for name, kind in config.get("available_node_types", {}).items():
        limits = [part["max_workers"] for part in (config, kind) if "max_workers" in part]
        if name != config.get("head_node_type") and (count := min(limits, default=1)):
            tpu_type = kind.get("node_config", {}).get("acceleratorType")
            each = _hosts(kind.get("resources", {}), tpu_type, 1)
            growth.append(_hosts(each.resources, tpu_type, count * each.hosts_per_slice))
    return growth


def _hosts(resources: Mapping[str, float], tpu_type: str | None, count: int) -> Hosts:
    if not (tpu_type and resources.get("TPU")):
        return Hosts(resources, count)
    hosts_per_slice = get_total_chips_from_accelerator_type(tpu_type) // int(resources["TPU"])
    return Hosts(resources, count, tpu_type, max(1, hosts_per_slice))


def _autoscaler_config() -> dict[str, Any] | None:
    """Runs on the head. Ray offers no call for this, so it is the file that its monitor reads.

    None if workers come from elsewhere: a head without a monitor is scaled from outside, and
    KubeRay adds pods even when it does not autoscale.
    """
    if _KUBERAY in os.environ:
        return None
    logs = logs_folder()
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        if f"--logs-dir={logs}" in words and any(w.endswith("/monitor.py") for w in words):
            for path in (w.removeprefix(_CONFIG_FLAG) for w in words if w.startswith(_CONFIG_FLAG)):
                text = Path(process.cwd(), Path(path).expanduser()).read_text()
                config = yaml.safe_load(text)
                # The rest may hold credentials.
                wanted = ("available_node_types", "head_node_type", "max_workers")
                return {key: config[key] for key in wanted if key in config}
            return {}
    return None


def check_cluster(job: Job, code: Code, placement: Placement, inventory: Inventory) -> None:
    """Refuses a sweep that the cluster cannot run, before any trial asks for a machine.

    Nodes that are not up yet make the same checks before their first trial.
    """
    will_grow = any(kind.devices(placement.device) for kind in inventory.growth)
    mount = _local_mount(job.store)
    # Pods of one machine can share a volume on its disk, but never a container's own files.
    if (will_grow and mount) or (inventory.hidden_growth and mount == Path("/")):
        raise InputError(
            f"--out {job.store.location}: is on this machine's disk, which the workers that the "
            f"autoscaler starts will not see. {SHARE_THE_STORE}"
        )
    nodes = [node for node in live_nodes() if RESOURCES[placement.device] in node["Resources"]]
    check = ray.remote(check_node)
    outcomes = [check.options(**on_node(n)).remote(job.store, job.lock_token, code) for n in nodes]
    for node, outcome in zip(nodes, outcomes, strict=True):
        try:
            ray.get(outcome)
        except RayTaskError as error:
            raise _refusal(node, error.cause) from None
        except RayError:
            continue  # it was preempted just now


def _refusal(node: Node, cause: BaseException) -> InputError:
    if isinstance(cause, SweepError | InputError):
        return InputError(str(cause))
    last_line = str(cause).strip().rpartition("\n")[2]
    return InputError(
        f"The node {node['NodeManagerHostname']} cannot run this icl-sweep: {last_line}. "
        "Install the same checkout on every node, in the environment that runs `ray start`."
    )


def _local_mount(store: Store) -> Path | None:
    """Where the disk that holds the store is mounted, if it is this machine's own."""
    if not store.is_local:
        return None
    folder = Path(store.location).resolve()
    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    mount = next((place for place in (folder, *folder.parents) if place in mounts), None)
    return mount if mount and mounts[mount] in _LOCAL_FILE_SYSTEMS else None
