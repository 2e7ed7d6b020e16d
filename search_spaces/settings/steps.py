"""Lists of steps, in which a word may stand for a log-spaced series."""

import functools
import re
from collections.abc import Iterable

MAX_STEPS = 10**9

_SERIES = re.compile(r"log(?::\s*([1-9][0-9]?))?")


def read_series(value: object) -> str | None:
    """`log` or `log:N` in its one spelling, and None for anything else."""
    match = _SERIES.fullmatch(value.strip().lower()) if isinstance(value, str) else None
    return match and (f"log:{match[1]}" if match[1] else "log")


def in_order(entries: Iterable[int | str]) -> tuple[int | str, ...]:
    return tuple(sorted(set(entries), key=lambda entry: (isinstance(entry, str), entry)))


@functools.cache
def expanded(entries: tuple[int | str, ...]) -> frozenset[int]:
    """A series never ends, so that a run that is extended meets the steps of a longer one."""
    steps = (_series(entry) if isinstance(entry, str) else [entry] for entry in entries)
    return frozenset().union(*steps)


def _series(word: str) -> list[int]:
    decades = len(str(MAX_STEPS))
    if word == "log":
        return [digit * 10**power for power in range(decades) for digit in (1, 2, 5)]
    per_decade = int(word.removeprefix("log:"))
    return [round(10 ** (index / per_decade)) for index in range(decades * per_decade)]
