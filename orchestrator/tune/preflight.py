"""Refusing a sweep that a cluster cannot run, before any trial asks for a machine."""

from pathlib import Path

import psutil
import ray
from ray.exceptions import RayError, RayTaskError

from analysis.store.files import Store
from orchestrator.hosts.node_checks import SHARE_THE_STORE, Code, check_node
from orchestrator.hosts.placement import RESOURCES, Inventory, Placement
from orchestrator.tune.inventory import Node, live_nodes, on_node
from orchestrator.worker.job import Job
from search_spaces.errors import InputError, SweepError

_LOCAL_FILE_SYSTEMS = {"apfs", "btrfs", "ext3", "ext4", "overlay", "tmpfs", "xfs", "zfs"}


def check_cluster(job: Job, code: Code, placement: Placement, inventory: Inventory) -> None:
    """Nodes that are not up yet make the same checks before their first trial."""
    will_grow = any(kind.devices(placement.device) for kind in inventory.growth)
    if will_grow and _is_on_own_disk(job.store):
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


def _is_on_own_disk(store: Store) -> bool:
    if not store.is_local:
        return False
    folder = Path(store.location).resolve()
    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    kind = next((mounts[place] for place in (folder, *folder.parents) if place in mounts), None)
    return kind in _LOCAL_FILE_SYSTEMS
