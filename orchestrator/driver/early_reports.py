"""Rebuilding the report while the sweep runs, each time that a grid cell is complete."""

import threading
import time
from collections.abc import Callable

SHARE_OF_TIME = 0.03
_FIRST_GUESS_SECONDS = 3.0


class EarlyReports:
    """Writes on a thread of its own, so that the workers are still heard meanwhile."""

    def __init__(
        self, write: Callable[[], None], complete: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._write, self._clock = write, clock
        self._shown = complete
        self._began = clock()
        self._spent, self._cost = 0.0, _FIRST_GUESS_SECONDS
        self._thread: threading.Thread | None = None

    def consider(self, complete: int, seconds_left: float | None) -> None:
        """`complete` counts the cells whose runs have all ended, and are stored so."""
        if complete <= self._shown or (self._thread and self._thread.is_alive()):
            return
        # The time left is an estimate, so only half of it is counted on.
        whole = self._clock() - self._began + (seconds_left or 0) / 2
        if self._spent + self._cost <= SHARE_OF_TIME * whole:
            self._shown = complete
            self._thread = threading.Thread(target=self._timed, name="report", daemon=True)
            self._thread.start()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _timed(self) -> None:
        began = self._clock()
        self._write()
        self._cost = self._clock() - began
        self._spent += self._cost
