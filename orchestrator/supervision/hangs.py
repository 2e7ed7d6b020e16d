"""Ending a worker that has hung, so that Tune replaces it."""

import contextlib
import dataclasses
import faulthandler
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from analysis.store import outages
from orchestrator.supervision import guard
from search_spaces.errors import InputError

HANG_SECONDS = "ICL_SWEEP_HANG_SECONDS"

_DEFAULT_SECONDS = 240
_TIMES_THE_LAST = 10
_TIMES_FOR_A_FIRST = 30  # it may compile, and nothing says how long it should take


def hang_seconds() -> float:
    text = os.environ.get(HANG_SECONDS, "").strip() or str(_DEFAULT_SECONDS)
    with contextlib.suppress(ValueError):
        if float(text) >= 2 * guard.TICK_SECONDS:
            return float(text)
    raise InputError(f"{HANG_SECONDS}={text}: should be a number of seconds from 1 up, or inf.")


@dataclasses.dataclass
class _Block:
    seconds_left: float  # counted in ticks, since the clock runs on while the whole machine sleeps


class HangWatch:
    """Ends this process if a timed call overruns. Its guard does if the whole process freezes."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._blocks: list[_Block] = []  # the innermost last
        command = [sys.executable, "-I", "-S", guard.__file__, str(os.getpid()), str(seconds)]
        self._guard = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0)
        threading.Thread(target=self._watch, daemon=True).start()

    @contextlib.contextmanager
    def timed(self, last_took: float | None = None) -> Iterator[None]:
        """Neither a timed block within this one counts, nor an outage of the store."""
        if last_took is None:
            allowed = _TIMES_FOR_A_FIRST * self._seconds
        else:
            allowed = max(self._seconds, _TIMES_THE_LAST * last_took)
        self._blocks.append(_Block(allowed))
        try:
            yield
        finally:
            self._blocks.pop()

    def briefly(self) -> contextlib.AbstractContextManager[None]:
        """For a call that takes no time on a sound device, even the first time."""
        return self.timed(last_took=0)

    def pacer(self) -> Callable[[str, Callable[[], Any]], Any]:
        """A way to make calls, each of which is held to the pace of the last one of its name."""
        took: dict[str, float] = {}

        def call(name: str, action: Callable[[], Any]) -> Any:
            began = time.monotonic()
            with self.timed(took.get(name)):
                result = action()
            took[name] = time.monotonic() - began
            return result

        return call

    def _watch(self) -> None:
        assert self._guard.stdin is not None
        while all(block.seconds_left >= 0 for block in self._blocks[-1:]):
            with contextlib.suppress(OSError):
                self._guard.stdin.write(b".")
            time.sleep(guard.TICK_SECONDS)
            for block in [] if outages.is_waiting() else self._blocks[-1:]:
                block.seconds_left -= guard.TICK_SECONDS
        faulthandler.dump_traceback(2)  # into the worker's log
        os._exit(1)
