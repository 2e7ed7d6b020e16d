"""The executor that has Ray run the jobs, and starts Ray again when it dies.

Ray ends any process whose daemons it has lost, from C++ and with a page of its log. So the driver
never joins Ray: a child process does, the controller.
"""

import contextlib
import os
import pickle
import queue
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from analysis.store.status import Status
from orchestrator.errors import RayLost
from orchestrator.hosts.machine import is_on
from orchestrator.hosts.placement import Execution, Placement
from orchestrator.supervision.hangs import hang_seconds
from orchestrator.worker.job import Event, RunReport, TrialReport, Work
from orchestrator.worker.user_output import FirstPrints, intercepted
from search_spaces.errors import InputError, SweepError

T = TypeVar("T")

RAY_LOSSES_WITHOUT_PROGRESS = 5
SAVE_SECONDS = 25  # that workers get when they are stopped

_DEBUGGING_FLAGS = ("JAX_DISABLE_JIT", "JAX_DEBUG_NANS")
_TICK_SECONDS = 0.5
_STOP_SECONDS = SAVE_SECONDS + 5
_SILENCE_MARGIN_SECONDS = 60  # Tune itself waits for a frozen worker when it stops one


class Start(NamedTuple):
    """The driver's first message. Then it answers each `Placement` with a job, or with None."""

    name: str
    payload_bytes: int
    execution: Execution
    hang_seconds: float


class Pulse:
    """Tune's loop turns, and Ray answers."""


class Finished:
    """No job is left."""


def received(connection: socket.socket) -> Iterator[Any]:
    """Messages until the other end closes, which may be in the middle of one."""
    ends = EOFError, OSError, pickle.UnpicklingError
    with contextlib.suppress(*ends), connection.makefile("rb") as stream:
        while True:
            yield pickle.load(stream)


@contextlib.contextmanager
def ray_executor(execution: Execution, show: Callable[[str], None]) -> Iterator["RayExecutor"]:
    """The checks run the user's code too. `show` gets its prints only if no worker has run it."""
    executor, printed = RayExecutor(execution), list[str]()
    try:
        with intercepted(printed):
            yield executor
    finally:
        for text in () if executor.has_started else dict.fromkeys(printed):
            show(text)


class RayExecutor:
    own_devices = None

    def __init__(self, execution: Execution) -> None:
        self.execution = execution
        self.has_started = False

    def check(self, checks: Callable[[], T]) -> T:
        return checks()

    def train(self, work: Work) -> None:
        self.has_started = True
        if flags := [name for name in _DEBUGGING_FLAGS if is_on(name)]:
            work.on_event(
                (
                    "Warning",
                    f"Without --local, training ignores {' and '.join(flags)}. Add --local to "
                    "debug.",
                )
            )
        _supervise(self.execution, work)


def _supervise(execution: Execution, work: Work) -> None:
    start = Start(work.name, work.data_bytes, execution, hang_seconds())
    progress, prints, has_joined = _Progress(), FirstPrints(), False

    def hear(event: Event) -> None:
        if isinstance(event, TrialReport):
            progress.note(event)
            event.printed = prints.among(event.printed)
        work.on_event(event)

    while True:
        with contextlib.closing(_Controller(start)) as controller:
            try:
                controller.follow(work._replace(on_event=hear))
                return
            except (RayLost, InputError) as lost:
                if execution.address and has_joined and not controller.has_joined:
                    raise SweepError(
                        f"The Ray cluster at {execution.address} is gone. What is stored is "
                        "intact; start the cluster again and run the same command."
                    ) from None
                if isinstance(lost, InputError):
                    raise
                progress.losses += 1
                if progress.losses >= RAY_LOSSES_WITHOUT_PROGRESS:
                    raise SweepError(
                        f"Ray failed {progress.losses} times before any run reached a checkpoint. "
                        f"The last time, {lost}. Check the free memory and {controller.keep_log()}"
                        ", and run the same command again."
                    ) from None
                remedy = "joining the cluster" if execution.address else "starting Ray"
                warning = f"{lost}; {remedy} again."
        hear(TrialReport([RunReport(run, Status.PENDING) for run in progress.running], [warning]))
        has_joined |= controller.has_joined


class _Progress:
    def __init__(self) -> None:
        self.losses = 0  # of Ray, since a run last saved or ended
        self.running: dict[str, int] = {}  # the step that each has saved

    def note(self, report: TrialReport) -> None:
        for run in report.runs:
            before = self.running.pop(run.run_id, run.saved_step)
            if run.status == Status.RUNNING:
                self.running[run.run_id] = run.saved_step
            if run.saved_step > before or run.status not in (Status.RUNNING, Status.PENDING):
                self.losses = 0


class _Controller:
    """The driver's end of one controller process."""

    def __init__(self, start: Start) -> None:
        self.has_joined = False
        self._patience = (start.hang_seconds + _SILENCE_MARGIN_SECONDS) / _TICK_SECONDS
        self._socket, theirs = socket.socketpair()
        log, self._log = tempfile.mkstemp(prefix="icl-sweep-ray-", suffix=".log")
        self._keeps_log = False
        finds_us_as_we_did = [] if os.getcwd() in sys.path else ["-P"]
        module = ["-m", "orchestrator.tune.controller", str(theirs.fileno())]
        with theirs, open(log, "wb") as output:
            self._process = subprocess.Popen(
                [sys.executable, *finds_us_as_we_did, *module],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
            )
        self._inbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()
        self._send(start)

    def follow(self, work: Work) -> None:
        # Silence is counted in ticks, which a suspended or sleeping driver does not have.
        next_tick, silent_ticks, expects_pulses = 0.0, 0, False
        while not (expects_pulses and silent_ticks > self._patience):
            if time.monotonic() >= next_tick:
                work.on_tick()
                next_tick = time.monotonic() + _TICK_SECONDS
            try:
                message = self._inbox.get(timeout=_TICK_SECONDS)
            except queue.Empty:
                silent_ticks += 1
                continue
            silent_ticks = 0
            match message:
                case Finished():
                    return
                case Pulse():
                    expects_pulses = True
                case Placement():
                    self.has_joined = True
                    self._send(work.next_job(message))
                case BaseException():
                    raise message
                case TrialReport() | tuple():
                    work.on_event(message)
        self._process.kill()
        raise RayLost("Ray stopped answering")

    def keep_log(self) -> str:
        self._keeps_log = True
        return self._log

    def close(self) -> None:
        """The end of our messages asks the workers to save and stop."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOP_SECONDS)
        self._process.kill()
        self._process.wait()
        self._socket.close()
        if not self._keeps_log:
            Path(self._log).unlink(missing_ok=True)

    def _send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # its death is for `_listen` to tell
            self._socket.sendall(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))

    def _listen(self) -> None:
        for message in received(self._socket):
            self._inbox.put(message)
        status = self._process.wait()
        cause = f"was ended by signal {-status}" if status < 0 else "lost its connection to Ray"
        self._inbox.put(RayLost(f"Tune's process {cause}"))
