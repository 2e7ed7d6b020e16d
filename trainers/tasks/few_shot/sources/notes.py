"""What the `Data` line says about the reading: what was decided, and what was skipped and why."""

from collections import Counter
from collections.abc import Iterable
from typing import SupportsInt

_SHOWN = 4


class Notes:
    def __init__(self) -> None:
        self._decided: list[str] = []
        self._skipped: Counter[tuple[str, str]] = Counter()

    def add(self, note: str) -> None:
        self._decided.append(note)

    def skip(self, count: SupportsInt, noun: str, why: str) -> None:
        if int(count):
            self._skipped[noun, why] += int(count)

    @property
    def skipped(self) -> str:
        parts = [f"{counted(count, noun)} {why}" for (noun, why), count in self._skipped.items()]
        return f"skipped {', '.join(parts)}" if parts else ""

    def __str__(self) -> str:
        return "; ".join(filter(None, [*self._decided, self.skipped]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def listed(names: Iterable[str]) -> str:
    """The first few."""
    names = list(names)
    if len(names) > _SHOWN + 1:
        names[_SHOWN:] = [f"{len(names) - _SHOWN:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
