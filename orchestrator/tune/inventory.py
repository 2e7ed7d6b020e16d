"""What a Ray cluster has now, and what its autoscaler may add."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil
import ray
import yaml
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.errors import RayLost
from orchestrator.hosts.machine import jax_supports
from orchestrator.hosts.placement import RESOURCES, Hosts, Inventory
from orchestrator.tune.compat import (
    HEAD_RESOURCE,
    get_total_chips_from_accelerator_type,
    logs_folder,
)

Node = Mapping[str, Any]  # an entry of `ray.nodes()`

_CONFIG_FLAG = "--autoscaling-config="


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


def take_inventory(*, may_grow: bool) -> Inventory:
    nodes = live_nodes()
    live = [_hosts(n["Resources"], n["Labels"].get("ray.io/tpu-pod-type"), 1) for n in nodes]
    if not may_grow:  # it is this machine alone
        counted = [device for device in RESOURCES if any(kind.devices(device) for kind in live)]
        return Inventory(live, unsupported=[each for each in counted if not jax_supports(each)])
    head = next(node for node in nodes if HEAD_RESOURCE in node["Resources"])
    read = ray.remote(_autoscaler_config).options(**on_node(head))
    return Inventory(live, growth_of(ray.get(read.remote())))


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


def _autoscaler_config() -> dict[str, Any]:
    """Runs on the head. Ray offers no call for this, so it is the file that its monitor reads."""
    logs = logs_folder()
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        if f"--logs-dir={logs}" in words:
            for path in (w.removeprefix(_CONFIG_FLAG) for w in words if w.startswith(_CONFIG_FLAG)):
                text = Path(process.cwd(), Path(path).expanduser()).read_text()
                config = yaml.safe_load(text)
                # The rest may hold credentials.
                wanted = ("available_node_types", "head_node_type", "max_workers")
                return {key: config[key] for key in wanted if key in config}
    return {}
