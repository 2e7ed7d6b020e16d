"""The signals that stop a sweep, and holding them back while a stop would lose work."""

import atexit
import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from analysis.store.outages import stop_waiting

# A closed terminal sends SIGHUP, and SLURM's warning is SIGUSR1.
STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)

_ECHO_SECONDS = 1.0  # launchers often pass one signal on twice

_background: list[threading.Thread] = []


class Stopped(KeyboardInterrupt):
    """A signal, which stops a sweep the way Ctrl-C does."""

    def __init__(self, number: int) -> None:
        self.number = number


def stop_on_signals() -> None:
    """For a process of our own: from now on the first such signal raises `Stopped`."""
    for number in STOPPING_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as by nohup
            signal.signal(number, _on_signal)


def in_background(work: Callable[[], None]) -> threading.Thread:
    """For work that a stop may abandon. Python waits for it at exit, as XLA would abort."""
    thread = threading.Thread(target=work, daemon=True)
    _background.append(thread)
    thread.start()
    atexit.register(thread.join)
    return thread


def abandon_background(status: int) -> None:
    """For a process of our own that has saved: it ends here and now, if such work is under way."""
    if any(thread.is_alive() for thread in _background):
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
        os._exit(status)


class DeferredStop:
    """Passes a signal to its handler only when the block ends. A second Ctrl-C does not wait."""

    def __init__(self) -> None:
        self._number: int | None = None
        self._came_at = 0.0
        # As they are now, since a debugger that is told to continue takes Ctrl-C for itself.
        self._handlers: dict[int, Callable[..., Any]] = {}
        if threading.current_thread() is threading.main_thread():  # no other gets signals
            found = {number: signal.getsignal(number) for number in STOPPING_SIGNALS}
            self._handlers = {number: each for number, each in found.items() if callable(each)}

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        try:
            for number in self._handlers:
                signal.signal(number, self._defer)
            yield
        finally:
            for number, handler in self._handlers.items():
                signal.signal(number, handler)
            deferred, self._number = self._number, None
        if deferred is not None:
            self._handlers[deferred](deferred, None)

    def _defer(self, number: int, frame: FrameType | None) -> None:
        if self._number is None:
            self._number, self._came_at = number, time.monotonic()
            _prepare_to_stop(number)
            _say("Stopping as soon as the run can be saved. Ctrl-C again stops it unsaved.")
        elif number == signal.SIGINT and time.monotonic() - self._came_at > _ECHO_SECONDS:
            raise KeyboardInterrupt


def _on_signal(number: int, frame: FrameType | None) -> None:
    for stopping in STOPPING_SIGNALS:
        signal.signal(stopping, _on_repeated_signal)
    _prepare_to_stop(number)
    raise Stopped(number)


def _on_repeated_signal(number: int, frame: FrameType | None) -> None:
    """It must not cut the last checkpoints short."""
    _say("Stopping; workers are saving their runs.")


def _prepare_to_stop(number: int) -> None:
    if number == signal.SIGHUP:  # printing to a closed terminal would raise, in mid-save
        for output in (1, 2):
            try:
                os.write(output, b"")
            except OSError:
                os.dup2(os.open(os.devnull, os.O_WRONLY), output)
    stop_waiting()


def _say(line: str) -> None:
    """Past Python's buffers, which the signal may have interrupted."""
    with contextlib.suppress(OSError):
        os.write(2, f"{line}\n".encode())
