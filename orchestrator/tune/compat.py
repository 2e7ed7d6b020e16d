"""All that we use of Ray beyond its public interface. Check this file at each upgrade of Ray."""

import socket
from typing import TYPE_CHECKING, Any

import ray
from ray import cloudpickle
from ray._private import state
from ray._private.accelerators.tpu import (
    get_total_chips_from_accelerator_type,
    wait_for_tpu_vfio_ready,
)
from ray._raylet import persist_port, setproctitle  # type: ignore[attr-defined]
from ray.autoscaler.v2.schema import ClusterStatus
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.experimental import internal_kv

from orchestrator.hosts.machine import BUSY_CHIP_SECONDS
from orchestrator.hosts.placement import Placement

if TYPE_CHECKING:  # Tune is slow to import, and a dry run has no use for it
    from ray.tune.experiment import Trial

__all__ = [
    "HEAD_RESOURCE",
    "ClusterStatus",
    "disown_daemons",
    "get_cluster_status",
    "get_total_chips_from_accelerator_type",
    "give_stopping_actors",
    "last_error",
    "leave_out_monitoring",
    "logs_folder",
    "node_of_actor",
    "post_notice",
    "posted_notice",
    "set_failures",
    "setproctitle",
    "wait_for_free_chips",
]

HEAD_RESOURCE = "node:__internal_head__"


def logs_folder() -> str:
    """Of the Ray that this process has joined, on this machine."""
    node: Any = ray._private.worker.global_worker.node
    return str(node.get_logs_dir_path())


def leave_out_monitoring() -> None:
    """Start no process that serves only the dashboard, as Ray's minimal install would not.

    A raylet that has to ask its agents for their ports dies unless they are up in 15 s, which on
    a busy machine they are not. So it is told them.
    """
    private: Any = ray._private
    start_raylet = private.node.Node.start_raylet

    def start_with_known_ports(node: Any, *args: Any, **named: Any) -> None:
        for unused in ("metrics_agent_port", "metrics_export_port", "dashboard_agent_listen_port"):
            persist_port(node.get_session_dir_path(), node.node_id, unused, -1)
        with socket.create_server(("127.0.0.1", 0)) as free:
            node._ray_params.runtime_env_agent_port = free.getsockname()[1]
        start_raylet(node, *args, **named)

    private.node.Node.start_raylet = start_with_known_ports
    private.utils.get_dashboard_dependency_error = lambda: ImportError("left out")
    private.node.Node.start_log_monitor = lambda node: None
    private.node.Node.start_api_server = lambda node, **_: setattr(node, "_webui_url", "")


def disown_daemons() -> None:
    """Keep `ray.shutdown` from waiting on each for a SIGTERM that it has blocked."""
    node: Any = ray._private.worker.global_worker.node
    node.all_processes = {}


def give_stopping_actors(seconds: float) -> None:
    """In the place of the 10 s after which Tune kills them, and for which it has no setting."""
    from ray.tune.execution.tune_controller import TuneController

    controller: Any = TuneController
    controller._actor_force_cleanup_timeout = property(lambda _: seconds, lambda *_: None)


def wait_for_free_chips(placement: Placement) -> None:
    """Ray hands on a killed worker's chip some seconds before the kernel frees it."""
    if placement.device == "tpu" and not placement.simulated:
        wait_for_tpu_vfio_ready(BUSY_CHIP_SECONDS)


def post_notice(text: str) -> None:
    """From a worker that is in the middle of a call. It replaces this job's earlier one."""
    internal_kv._internal_kv_put(_notice_key(), text)


def posted_notice() -> str:
    return (internal_kv._internal_kv_get(_notice_key()) or b"").decode()


def _notice_key() -> str:
    return f"icl-sweep notice {ray.get_runtime_context().get_job_id()}"


def node_of_actor(actor_id: str) -> str | None:
    """Where it runs or ran."""
    found: Any = state.actors(actor_id)
    return str(found["Address"]["NodeID"]) if found else None


def last_error(trial: "Trial") -> BaseException | None:
    """`get_pickled_error` looks in a folder that Tune fills only at its next snapshot."""
    if not trial.pickled_error_file:
        return None
    with open(trial.pickled_error_file, "rb") as file:
        error: BaseException = cloudpickle.load(file)
    return error


def set_failures(trial: "Trial", count: int) -> None:
    """The count that Tune compares with `max_failures`."""
    trial.run_metadata.num_failures = count
