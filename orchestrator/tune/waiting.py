"""Telling the user why trials are not training yet, and stopping if they never will."""

import os
import re
import time
from collections.abc import Callable
from typing import Any

import ray
from ray import tune
from ray.exceptions import RpcError
from ray.tune.experiment import Trial

from orchestrator.hosts.host_troubles import FAILED_SETUPS, HostTroubles
from orchestrator.hosts.placement import RESOURCES
from orchestrator.tune.compat import ClusterStatus, get_cluster_status, logs_folder
from search_spaces.errors import InputError, SweepError

HOST_MINUTES = "ICL_SWEEP_HOST_MINUTES"

_LOOK_SECONDS = 10


class Wait:
    """A sweep's wait for hosts. Once one has joined, every trouble is taken for a passing one."""

    def __init__(self, device: str, logs: str) -> None:
        self._device = device
        self._logs = logs
        self._minutes = _host_minutes()
        self.began = time.time()
        self.has_had_a_host = False
        self._said: set[str] = set()

    def news(self, status: ClusterStatus, troubles: HostTroubles, *, training: bool) -> list[str]:
        """What has not been said yet. Raises `SweepError` when waiting is of no more use."""
        hosts = status.total_resources().get(RESOURCES[self._device])
        self.has_had_a_host |= training or bool(hosts)
        obstacles = self._obstacles(status, troubles)
        if not self.has_had_a_host:
            self._stop_if_hopeless(troubles, obstacles)
        starting = len(status.pending_nodes) + sum(each.count for each in status.pending_launches)
        facts = [f"the autoscaler is starting {starting} node(s)"] if starting else []
        facts += obstacles
        if not (facts or training or self._said):
            facts = ["none has come free or finished starting; `ray status` shows the cluster"]
        # Counts, host names and request ids do not make a reason new.
        fresh = {re.sub(r"\S*\d\S*", "", fact): fact for fact in facts}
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
                f"failed: {troubles.failed_setups[-1].reason.rstrip('.')}. Mend that, run "
                f"`ray up`, and submit the same command. {logs}"
            )
        if time.time() - self.began > 60 * self._minutes:
            why = "".join(f"; {obstacle.rstrip('.')}" for obstacle in obstacles)
            raise SweepError(
                f"No {self._device} host has joined in {self._minutes:g} minutes{why}. Check the "
                f"quota and the zone, or set {HOST_MINUTES} to wait longer. {logs}"
            )


class WaitingNotice(tune.Callback):
    def __init__(self, device: str, say: Callable[[str], None]) -> None:
        self._wait = Wait(device, logs_folder())
        self._say = say
        self._looked_at = time.monotonic()

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def on_trial_result(self, *args: Any, **info: Any) -> None:
        self._wait.has_had_a_host = True

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if time.monotonic() - self._looked_at < _LOOK_SECONDS:
            return
        self._looked_at = time.monotonic()
        statuses = [trial.status for trial in trials]
        if Trial.PENDING not in statuses:
            return
        try:
            status = get_cluster_status(ray.get_runtime_context().gcs_address)
        except RpcError:
            return  # a slow head is no reason to stop the sweep
        troubles = HostTroubles.read(self._wait.began)
        for line in self._wait.news(status, troubles, training=Trial.RUNNING in statuses):
            self._say(line)


def _host_minutes() -> float:
    text = os.environ.get(HOST_MINUTES, "").strip() or "30"
    if not re.fullmatch(r"\d*\.?\d+|inf", text):
        raise InputError(f"{HOST_MINUTES}={text}: should be a number of minutes, or inf.")
    return float(text)
