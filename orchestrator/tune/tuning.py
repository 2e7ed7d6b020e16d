"""Running a job's packs as a Ray Tune experiment."""

import logging
import math
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from ray import tune
from ray.exceptions import RayActorError, RayTaskError
from ray.tune.experiment import Trial

from analysis.store.status import Status
from orchestrator.errors import WorkerLost
from orchestrator.hosts.node_checks import Code
from orchestrator.hosts.placement import HEADROOM, Placement
from orchestrator.supervision.lost_workers import LOSSES_WITHOUT_PROGRESS, Loss, Losses
from orchestrator.supervision.restarts import SAVE_SECONDS, Pulse
from orchestrator.tune import compat
from orchestrator.tune.inventory import live_hosts, live_nodes
from orchestrator.tune.trainable import PackTrainable
from orchestrator.worker.job import Event, Job, RunReport, TrialReport
from search_spaces.errors import describe_error

_PULSE_SECONDS = 2
_GROWTH_SECONDS = 5
_NOTICE_SECONDS = 30  # in an outage, every worker has one

Send = Callable[[Event | Pulse], None]


class _Stop(Exception):
    """Leaves Tune's loop, which then lets every actor save and stop."""


class _Outgrown(_Stop):
    """The runs that are left should be packed anew."""


class GrowthWatch(tune.Callback):
    """Ends a job when a cluster of unknown size has grown to have a place for each of its packs.

    No trial is then left pending, so only smaller packs can make the autoscaler add more.
    """

    def __init__(self, job: Job, placement: Placement) -> None:
        self._job, self._placement = job, placement
        self._most_slots = placement.concurrent // HEADROOM  # as it was when they were packed
        self._next_look = 0.0

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _GROWTH_SECONDS
        slots = self._placement.slots(live_hosts())
        if slots > self._most_slots:
            self._most_slots = slots
            ended = {trial.config["pack"] for trial in trials if trial.is_finished()}
            left = [pack for index, pack in enumerate(self._job.packs) if index not in ended]
            if slots >= len(left) and any(len(pack) > 1 for pack in left):
                raise _Outgrown(
                    f"has grown to fit {slots} trials, so the runs may be spread over more workers"
                )


class _Relay(tune.Callback):
    def __init__(self, job: Job, hang_seconds: float, send: Send, stop: threading.Event) -> None:
        self._job = job
        self._hang_seconds = hang_seconds
        self._send = send
        self._stop = stop
        self._latest: dict[str, RunReport] = {}
        self._losses: dict[Trial, Losses] = {}
        self._heard_at: dict[Trial, float] = {}
        self._next_pulse = self._next_notice = 0.0
        self._notice = compat.posted_notice()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore that we never ask for

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if self._stop.is_set():
            raise _Stop
        if time.monotonic() >= self._next_pulse:
            self._count_losses()
            self._pass_on_notice()
            self._send(Pulse())
            self._next_pulse = time.monotonic() + _PULSE_SECONDS

    def on_trial_start(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        self._heard_at[trial] = time.monotonic()

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        report: TrialReport = result["report"]
        self._heard_at[trial] = time.monotonic()
        for run in report.runs:
            before = self._latest.get(run.run_id)
            if before and run.saved_step > before.saved_step:
                self._losses.pop(trial, None)
                compat.set_failures(trial, 0)
            self._latest[run.run_id] = run
        self._send(report)

    def on_trial_recover(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        self._lose_worker(trial)

    def on_trial_error(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        """Tune has given up. Unless we do too, the runs are part of the next job."""
        self._lose_worker(trial, may_fail=True)

    def release_runs(self) -> None:
        """Those that were training wait for the next job."""
        running = (run.run_id for run in self._latest.values() if run.status == Status.RUNNING)
        self._send(TrialReport([RunReport(run, Status.PENDING) for run in running]))

    def _pass_on_notice(self) -> None:
        now = time.monotonic()
        if now >= self._next_notice and (notice := compat.posted_notice()) != self._notice:
            self._notice, self._next_notice = notice, now + _NOTICE_SECONDS
            self._send(("Waiting", notice))

    def _lose_worker(self, trial: Trial, *, may_fail: bool = False) -> None:
        loss, losses = self._last_loss(trial), self._losses.setdefault(trial, Losses())
        losses.each.append(loss)
        self._count_losses()
        run_ids = self._unfinished(trial)
        if may_fail and trial.num_failures >= LOSSES_WITHOUT_PROGRESS:
            failed = [RunReport(run, Status.FAILED, error=losses.error()) for run in run_ids]
            self._send(TrialReport(failed))
        elif run_ids:
            waiting = [RunReport(run, Status.PENDING) for run in run_ids]
            self._send(TrialReport(waiting, [loss.warning(run_ids)]))

    def _last_loss(self, trial: Trial) -> Loss:
        error = compat.last_error(trial)
        silent_for = time.monotonic() - self._heard_at.pop(trial, math.inf)
        if isinstance(error, RayTaskError):
            if isinstance(error.cause, WorkerLost):
                return Loss(error.cause.nodes, str(error), said=str(error.cause))
            return Loss(set(), str(error), said=describe_error(error.cause))
        actor = error.actor_id if isinstance(error, RayActorError) else None
        node = compat.node_of_actor(actor) if actor else None
        hung = silent_for > 0.9 * self._hang_seconds  # a last report may be sent after the freeze
        return Loss({node} if node else set(), str(error), hung_for=silent_for if hung else None)

    def _count_losses(self) -> None:
        live = {node["NodeID"] for node in live_nodes()}
        for trial, losses in self._losses.items():
            compat.set_failures(trial, losses.counted(live))

    def _unfinished(self, trial: Trial) -> list[str]:
        run_ids = (run.run_id for run, _ in self._job.packs[trial.config["pack"]])
        return [
            run_id
            for run_id in run_ids
            if run_id not in self._latest or self._latest[run_id].status == Status.RUNNING
        ]


def run_trials(
    job: Job,
    placement: Placement,
    hang_seconds: float,
    send: Send,
    stop: threading.Event,
    code: Code | None = None,
    callbacks: Sequence[tune.Callback] = (),
) -> None:
    """Returns when every pack has ended, when the cluster has outgrown the packs, or soon after
    `stop` is set. Workers must run `code`."""
    relay = _Relay(job, hang_seconds, send, stop)
    if placement.open_ended and job.fit_to_memory:  # else the user has chosen the packs' size
        callbacks = [*callbacks, GrowthWatch(job, placement)]
    compat.give_stopping_actors(SAVE_SECONDS)
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    trainable = tune.with_parameters(PackTrainable, job=job, code=code, hang_seconds=hang_seconds)
    trainable.__name__ = trainable.__qualname__ = PackTrainable.__name__  # as `ps` will show it
    with tempfile.TemporaryDirectory(prefix="icl-sweep-tune-") as scratch:
        tuner = tune.Tuner(
            trainable,
            param_space={"pack": tune.grid_search(range(len(job.packs))), "placement": placement},
            tune_config=tune.TuneConfig(
                reuse_actors=True,  # a fresh actor would import JAX and compile again
                max_concurrent_trials=None if placement.open_ended else placement.concurrent,
            ),
            run_config=tune.RunConfig(
                name="icl-sweep",
                storage_path=scratch,  # only the driver writes here, since trials save nothing
                verbose=0,
                callbacks=[relay, *callbacks],
                failure_config=tune.FailureConfig(max_failures=LOSSES_WITHOUT_PROGRESS - 1),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except _Outgrown as growth:
            send(("Cluster", str(growth)))
            relay.release_runs()
        except _Stop:
            return
