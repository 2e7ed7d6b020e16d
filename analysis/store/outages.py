"""Riding out the errors and outages of a bucket."""

import itertools
import random
import sys
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from search_spaces.printing import printable

T = TypeVar("T")
Recheck = Callable[[], None] | None  # raises if a request that had to wait is no longer to be made

PATIENCE_SECONDS = 30 * 60
_FIRST_CONTACT_SECONDS = 3
_THROTTLED_STOP_SECONDS = 20  # a scheduler kills 30 s after it has asked
_LONGEST_PAUSE_SECONDS = 10
_RECHECK_HOLDS_SECONDS = 2
_NOTICE_AFTER_SECONDS = 5
_NOTICE_EVERY_SECONDS = 120

_stopping = threading.Event()
_waiting: set[int] = set()  # the threads that have been refused for a while
_listeners: list[Callable[[str], None]] = []


def stop_waiting() -> None:
    """From now on no bucket is waited for, because this process is to end."""
    _stopping.set()


def wait_again() -> None:
    """For a process that outlives the sweep that was stopped."""
    _stopping.clear()


def is_waiting() -> bool:
    """Whether some thread of this process is riding out an outage."""
    return bool(_waiting)


def also_tell(listener: Callable[[str], None]) -> None:
    """For a process whose output nobody watches."""
    _listeners.append(listener)


class Throttled(OSError):
    """The bucket asks for fewer requests, as after two writes to one object within a second."""


class Patience:
    """Any error may pass once a bucket has taken a write.

    Before that it is the user's to mend, unless it is throttling.
    """

    def __init__(self, address: str) -> None:
        self.has_worked = False
        self._address = address
        self._gave_up = False  # on throttling
        self._said_at: float | None = None

    def call(self, request: Callable[[], T], recheck: Recheck = None) -> T:
        began, throttled, thread = time.monotonic(), False, threading.get_ident()
        was_waiting = thread in _waiting  # then this is a recheck, and the outage may outlast it
        try:
            for attempt in itertools.count():
                try:
                    answer = _rechecked(request, recheck) if attempt and recheck else request()
                    break
                except OSError as error:
                    throttled |= isinstance(error, Throttled)
                    self._wait_or_raise(error, attempt, time.monotonic() - began, throttled)
        finally:
            if troubled := thread in _waiting and not was_waiting:
                _waiting.remove(thread)
        if troubled and not _waiting and self._said_at is not None:
            self._said_at = None
            _say(f"{self._address} answers again.")
        return answer

    def _wait_or_raise(self, error: OSError, attempt: int, waited: float, throttled: bool) -> None:
        throttled &= self.has_worked or not self._gave_up
        patient = (self.has_worked or throttled) and not _stopping.is_set()
        briefly = _THROTTLED_STOP_SECONDS if throttled else _FIRST_CONTACT_SECONDS
        if waited > (PATIENCE_SECONDS if patient else briefly):
            self.has_worked = False  # or each step of stopping would wait as long again
            self._gave_up |= throttled
            raise error
        now = time.monotonic()
        if patient and waited > _NOTICE_AFTER_SECONDS:
            _waiting.add(threading.get_ident())
            if self._said_at is None or now - self._said_at > _NOTICE_EVERY_SECONDS:
                self._said_at = now
                minutes = (PATIENCE_SECONDS - waited) / 60
                _say(f"{self._address}: {error}. Trying for {minutes:.0f} more minutes.")
        pause = min(0.2 * 2 ** min(attempt, 10), _LONGEST_PAUSE_SECONDS if patient else 1)
        (_stopping.wait if patient else time.sleep)(pause * random.uniform(0.5, 1))


def _rechecked(request: Callable[[], T], recheck: Callable[[], None]) -> T:
    """Tries twice, since a recheck is a request too. A bucket that fails every second one, as when
    one of its two servers is down, would otherwise answer the rechecks and nothing else."""
    recheck()
    checked = time.monotonic()
    try:
        return request()
    except OSError:
        if time.monotonic() - checked > _RECHECK_HOLDS_SECONDS:
            raise
    return request()


def _say(notice: str) -> None:
    print(f"{'Waiting':<11}{printable(notice)}", file=sys.stderr, flush=True)
    for listener in _listeners:
        listener(notice)
