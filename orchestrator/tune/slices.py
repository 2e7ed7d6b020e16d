"""Training one pack over all hosts of a TPU slice.

The trial's actor keeps the schedule and the store, and opens no chip. It makes each call of its
`Pack` on every host at once, so the hosts cannot fall out of step.
"""

import socket
from collections.abc import Sequence
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from orchestrator.errors import WorkerLost
from orchestrator.hosts.node_checks import Code, check_node, installed_code
from orchestrator.hosts.placement import Placement
from orchestrator.supervision.hangs import HangWatch
from orchestrator.tune.compat import wait_for_free_chips
from orchestrator.tune.inventory import live_nodes
from orchestrator.worker.devices import Peers, open_devices
from orchestrator.worker.job import Job
from orchestrator.worker.trial import Action, pack_proxy
from orchestrator.worker.user_output import intercepted
from search_spaces.errors import SweepError, describe_error
from search_spaces.settings.run import RunSettings
from search_spaces.user_code.importing import UserCode
from trainers.pack import Pack
from trainers.problem import Problem
from trainers.tasks import task_of

_SLICE_LABEL, _RANK_LABEL = "ray.io/tpu-slice-name", "ray.io/tpu-worker-id"
# A slice's hosts finish their set-up at different times.
_ASSEMBLY_SECONDS = 900


class SliceHost:
    """One host's part: its chips, and a copy of the pack and its data."""

    def __init__(self, hang_seconds: float) -> None:
        self._watch = HangWatch(hang_seconds)  # if frozen, it would keep its chips

    def free_address(self) -> str:
        with socket.create_server((ray.util.get_node_ip_address(), 0)) as server:
            return "{}:{}".format(*server.getsockname())

    def join(self, job: Job, code: Code, placement: Placement, peers: Peers) -> None:
        check_node(job.store, job.lock_token, code)
        self._printed: list[str] = []
        self._code = UserCode(job.sources)
        self._job, self._rank = job, peers.rank
        self._problems: dict[object, Problem] = {}
        wait_for_free_chips(placement)
        self._mesh = open_devices(placement, peers)

    def open_pack(self, runs: Sequence[RunSettings]) -> None:
        job, run = self._job, runs[0]
        with self._code.importable(), intercepted(self._printed):
            if run.problem not in self._problems:
                problem = Problem.build(task_of(run, job.data), job.schedule, self._mesh)
                self._problems = {run.problem: problem}
            self._pack = Pack(runs, self._problems[run.problem], self._mesh, job.plain_kernels)

    def apply(self, action: Action) -> tuple[object, list[str]] | None:
        """The result, and what the user's code has printed since the last."""
        with self._code.importable(), intercepted(self._printed):
            result = action(self._pack)
        printed, self._printed = self._printed, []
        return (result, printed) if self._rank == 0 else None  # every host has the same


class Slice:
    """The hosts of the slice that this process is on."""

    def __init__(self, job: Job, placement: Placement, hang_seconds: float) -> None:
        labels: dict[str, Any] = ray.get_runtime_context().get_node_labels()
        name = labels[_SLICE_LABEL]
        self._hosts: list[Any] = [
            ray.remote(SliceHost)
            .options(
                num_cpus=0,
                resources={"TPU": placement.devices_per_host},
                label_selector={_SLICE_LABEL: name, _RANK_LABEL: str(rank)},
                scheduling_strategy="DEFAULT",  # outside the trial's placement group
            )
            .remote(hang_seconds)
            for rank in range(placement.hosts)
        ]
        addresses = [host.free_address.remote() for host in self._hosts]
        self._nodes: list[str] = []
        coordinator = self._gather(addresses, _ASSEMBLY_SECONDS)
        self._nodes = [n["NodeID"] for n in live_nodes() if n["Labels"].get(_SLICE_LABEL) == name]
        shared_job, code = ray.put(job), installed_code()
        self._gather(
            [
                host.join.remote(shared_job, code, placement, Peers(coordinator, rank))
                for rank, host in enumerate(self._hosts)
            ]
        )

    def open_pack(self, runs: Sequence[RunSettings], problem: Problem) -> Pack:
        self._gather([host.open_pack.remote(runs) for host in self._hosts])
        return pack_proxy(self._apply)

    def _apply(self, name: str, action: Action) -> Any:
        result, printed = self._gather([host.apply.remote(action) for host in self._hosts])
        for text in printed:
            print(text)
        return result

    def _gather(self, calls: list[Any], timeout: float | None = None) -> Any:
        """The first host's answer. After a failure the others wait for ever, so all must go."""
        try:
            return ray.get(calls, timeout=timeout)[0]
        except RayError as error:
            for host in self._hosts:
                ray.kill(host)
            if isinstance(error, RayTaskError) and isinstance(error.cause, SweepError):
                raise error.cause from None
            cause = describe_error(error.cause if isinstance(error, RayTaskError) else error)
            raise WorkerLost(
                f"a host of the slice failed or never joined: {cause}", self._nodes
            ) from error
