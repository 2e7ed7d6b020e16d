"""The Ray Tune adapter: an actor that trains one pack after another."""

import atexit
import contextlib
import functools
import os
import platform
import signal
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import psutil
from ray import tune

from analysis.store import outages
from orchestrator.hosts.node_checks import Code, check_node
from orchestrator.hosts.placement import Placement
from orchestrator.signals import abandon_background
from orchestrator.supervision.hangs import HangWatch
from orchestrator.tune.compat import post_notice, wait_for_free_chips
from orchestrator.tune.dashboard import Dashboard
from orchestrator.worker.job import Job, TrialReport
from orchestrator.worker.user_output import intercepted
from search_spaces.errors import SweepError

if TYPE_CHECKING:
    from orchestrator.worker.trial import Trainer
    from trainers.pack import Pack


class PackTrainable(tune.Trainable):
    """Keeps no Tune checkpoint: a replacement actor resumes from the store."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([dict(config["placement"].resources)])

    def setup(  # type: ignore[override]
        self, config: dict[str, Any], job: Job, code: Code | None, hang_seconds: float
    ) -> None:
        self._watch, self._hang_seconds = HangWatch(hang_seconds), hang_seconds
        outages.also_tell(lambda notice: post_notice(f"on {platform.node()}: {notice}"))
        self._busy = self._terminated = False
        self._job = job
        os.umask(job.umask)
        self._drivers_code = code
        self._dashboard = Dashboard(job.schedule)
        self._placement: Placement = config["placement"]
        self._trainer: Trainer | None = None
        self._reported_at = psutil.Process().create_time()
        self.reset_config(config)
        signal.signal(signal.SIGTERM, self._on_sigterm)  # a host that is shut down sends it
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        packs, index = self._job.packs, new_config["pack"]
        self._pack = packs[index]
        # Packs go out in order, so this is ours if they take equally long. If not, the worker that
        # gets it finds its code in the cache, when they share a host.
        self._likely_next = next(iter(packs[index + self._placement.concurrent :]), None)
        self._dashboard.assign(self._pack)
        if self._trainer:
            self._trainer.assign(self._pack, self._likely_next)
        return True

    def step(self) -> dict[str, Any]:
        self._dashboard.show_title()
        printed: list[str] = []
        try:
            with self._undisturbed(), intercepted(printed):
                report = (self._trainer or self._start_trainer()).advance()
        except SweepError as error:
            report = TrialReport(fatal=str(error), done=True)
        finally:
            for text in printed:  # the worker's own log has them all
                print(text, flush=True)
        report.printed = list(dict.fromkeys(printed))
        self._dashboard.record(report.runs)
        now = time.time()
        report.worker_seconds, self._reported_at = now - self._reported_at, now
        return {"report": report, "done": report.done}

    def cleanup(self) -> None:
        with self._undisturbed():
            self._save()
        atexit.register(abandon_background, 0)  # the next worker needs the device

    def _save(self) -> None:
        if self._trainer:
            with contextlib.suppress(Exception):  # the last checkpoint still stands
                self._trainer.save()

    @contextlib.contextmanager
    def _undisturbed(self) -> Iterator[None]:
        """In the middle of a slice, the weights may be ahead of the metrics."""
        self._busy = True
        try:
            with self._watch.timed():  # all of it, since almost anything may wait for the device
                yield
        finally:
            self._busy = False
        if self._terminated:
            self._on_sigterm()

    def _on_sigterm(self, *_: object) -> None:
        self._terminated = True
        if not self._busy:
            self._busy = True
            with self._watch.timed():
                self._save()
            os._exit(128 + signal.SIGTERM)

    def _start_trainer(self) -> "Trainer":
        job, placement = self._job, self._placement
        if self._drivers_code:
            check_node(job.store, job.lock_token, self._drivers_code)
        # Imported here because the driver imports this module, and has no use for JAX.
        from orchestrator.tune.slices import Slice
        from orchestrator.worker.devices import keep_off_accelerators, open_devices
        from orchestrator.worker.trial import Trainer, pack_opener

        open_pack: Callable[..., Pack]
        with self._watch.timed():
            if placement.hosts > 1:
                keep_off_accelerators()
                mesh, open_pack = None, Slice(job, placement, self._hang_seconds).open_pack
            else:
                wait_for_free_chips(placement)
                mesh = open_devices(placement)
                open_pack = pack_opener(job, mesh)
        open_timed = functools.partial(self._open_timed, open_pack)
        self._trainer = Trainer(job, mesh, open_timed, briefly=self._watch.briefly)
        self._trainer.assign(self._pack, self._likely_next)
        return self._trainer

    def _open_timed(self, open_pack: "Callable[..., Pack]", *args: Any, **named: Any) -> "Pack":
        """A pack repeats its calls, so each can be held to the pace of the last."""
        from orchestrator.worker.trial import pack_proxy

        with self._watch.timed():
            pack = open_pack(*args, **named)
        paced = self._watch.pacer()
        return pack_proxy(lambda name, action: paced(name, lambda: action(pack)))
