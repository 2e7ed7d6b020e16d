"""Telling the user why trials are not training yet, and stopping if they never will."""

import os
import re
import threading
import time
from collections.abc import Callable
from typing import Any

import ray
from ray import tune
from ray.exceptions import RpcError
from ray.tune.experiment import Trial

from orchestrator.hosts.host_troubles import FAILED_SETUPS, HostTroubles
from orchestrator.hosts.placement import Placement
from orchestrator.tune.compat import ClusterStatus, get_cluster_status, logs_folder
from orchestrator.tune.inventory import live_hosts
from search_spaces.errors import InputError, SweepError

HOST_MINUTES = "ICL_SWEEP_HOST_MINUTES"

_LOOK_SECONDS = 10


class Wait:
    """A sweep's wait for hosts. Once one has joined, every trouble is taken for a passing one."""

    def __init__(self, placement: Placement, logs: str) -> None:
        self._device, self._hidden_growth = placement.device, placement.hidden_growth
        self._share = " and ".join(f"{n:g} {name}" for name, n in placement.resources.items())
        self._logs = logs
        self._minutes = _host_minutes()
        self.began = time.time()
        self.has_had_a_host = self._has_host = False
        self._said: set[str] = set()

    def news(
        self,
        status: ClusterStatus,
        troubles: HostTroubles,
        *,
        training: bool,
        has_host: bool = False,
    ) -> list[str]:
        """What has not been said yet. Raises `SweepError` when waiting is of no more use.

        `has_host` says that one is up on which a trial fits.
        """
        has_host |= training
        self.has_had_a_host |= has_host
        obstacles = self._obstacles(status, troubles)
        if not self.has_had_a_host:
            self._stop_if_hopeless(troubles, obstacles)
        starting = len(status.pending_nodes) + sum(each.count for each in status.pending_launches)
        facts = [f"the autoscaler is starting {starting} node(s)"] if starting else []
        facts += obstacles
        if self._hidden_growth and not has_host:
            unmet = (
                f"no worker with {self._share} is up. Ray asks its autoscaler for one; under "
                "KubeRay, `kubectl get pods` shows what comes of that"
            )
            facts.insert(0, unmet)
            if self._has_host:  # all workers are lost, so it is news again
                self._said.discard(_gist(unmet))
        self._has_host = has_host
        if not (facts or training or self._said):
            facts = ["none has come free or finished starting; `ray status` shows the cluster"]
        fresh = {_gist(fact): fact for fact in facts}
        fresh = {gist: fact for gist, fact in fresh.items() if gist not in self._said}
        self._said.update(fresh)
        wanted = f"{'another' if training else 'a'} {self._device}"
        return [f"for {wanted}: {fact}" for fact in fresh.values()]

    def _obstacles(self, status: ClusterStatus, troubles: HostTroubles) -> list[str]:
        found = [f"a host's set-up failed: {each.reason}" for each in troubles.failed_setups[-1:]]
        failed = [each for each in status.failed_launches if (each.failed_ts_s or 0) >= self.began]
        if troubles.refusal:
            found.append(f"a host was refused: {troubles.refusal.reason}")
        elif failed:  # another provider, of whose reason Ray keeps at most the end
            latest = max(failed, key=lambda launch: launch.failed_ts_s or 0)
            reason = re.sub(r"^.*? request id \S+:\s*", "", latest.details or "")
            found.append(f"a host was refused: {reason or f'see {self._logs}/monitor.log'}")
        return found

    def _stop_if_hopeless(self, troubles: HostTroubles, obstacles: list[str]) -> None:
        logs = f"The autoscaler's logs are {self._logs}/monitor.*"
        if len(troubles.failed_setups) >= FAILED_SETUPS:
            raise SweepError(
                f"No {self._device} host has joined, and the set-up of {FAILED_SETUPS} has "
                f"failed: {troubles.failed_setups[-1].reason.rstrip('.')}. Fix that, run `ray "
                f"up`, and submit the same command. {logs}"
            )
        if time.time() - self.began > 60 * self._minutes:
            why = "".join(f"; {obstacle.rstrip('.')}" for obstacle in obstacles)
            check = "the quota and the zone"
            if self._hidden_growth:
                check = f"that a worker group offers {self._share} in a pod, and that pods start"
            raise SweepError(
                f"No {self._device} host has joined in {self._minutes:g} minutes{why}. Check "
                f"{check}, or set {HOST_MINUTES} to wait longer. {logs}"
            )


class WaitingNotice(tune.Callback):
    def __init__(self, placement: Placement, say: Callable[[str], None]) -> None:
        self._placement, self._wait = placement, Wait(placement, logs_folder())
        self._say = say
        self._looked_at = time.monotonic()
        if placement.hidden_growth and not self._has_host():
            self._looked_at -= _LOOK_SECONDS  # it is certain to wait, and says so at once

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def on_trial_result(self, *args: Any, **info: Any) -> None:
        self._wait.has_had_a_host = True

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if self._is_time_to_look():
            statuses = [trial.status for trial in trials]
            if Trial.PENDING in statuses:
                self._look(training=Trial.RUNNING in statuses)

    def await_a_host(self, stop: threading.Event) -> None:
        """Before any trial exists, so a reservation stands for one before the autoscaler."""
        demand = ray.util.placement_group([dict(self._placement.resources)])
        try:
            while not (self._has_host() or stop.wait(1)):
                if self._is_time_to_look():
                    self._look(training=False)
        finally:
            ray.util.remove_placement_group(demand)

    def _has_host(self) -> bool:
        return self._placement.slots(live_hosts()) > 0

    def _is_time_to_look(self) -> bool:
        if time.monotonic() - self._looked_at < _LOOK_SECONDS:
            return False
        self._looked_at = time.monotonic()
        return True

    def _look(self, *, training: bool) -> None:
        try:
            status = get_cluster_status(ray.get_runtime_context().gcs_address)
        except RpcError:
            return  # a slow head is no reason to stop the sweep
        troubles = HostTroubles.read(self._wait.began)
        for line in self._wait.news(status, troubles, training=training, has_host=self._has_host()):
            self._say(line)


def _gist(fact: str) -> str:
    """Counts, host names and request ids do not make a reason new."""
    return re.sub(r"\S*\d\S*", "", fact)


def _host_minutes() -> float:
    text = os.environ.get(HOST_MINUTES, "").strip() or "30"
    if not re.fullmatch(r"\d*\.?\d+|inf", text):
        raise InputError(f"{HOST_MINUTES}={text}: should be a number of minutes, or inf.")
    return float(text)
