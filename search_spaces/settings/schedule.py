"""How long runs train, and at which steps they are scored and saved.

In a list of steps, a word may stand for a log-spaced series.
"""

import functools
import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter

from search_spaces.settings.fields import Count, Frozen, Kind, Seed, one_of
from search_spaces.settings.run import read_probe
from search_spaces.settings.task_description import COMMONEST, RAREST

MAX_STEPS = 10**9
# The older one is there for when the newer turns out damaged.
KEPT_CHECKPOINTS = 2

_SERIES = re.compile(r"log(?::\s*([1-9][0-9]?))?")


def _read_series(value: object) -> str | None:
    """`log` or `log:N` in its one spelling, and None for anything else."""
    match = _SERIES.fullmatch(value.strip().lower()) if isinstance(value, str) else None
    return match and (f"log:{match[1]}" if match[1] else "log")


def sorted_steps(entries: Iterable[int | str]) -> tuple[int | str, ...]:
    return tuple(sorted(set(entries), key=lambda entry: (isinstance(entry, str), entry)))


@functools.cache
def _expanded(entries: tuple[int | str, ...]) -> frozenset[int]:
    """A series never ends, so that a run that is extended meets the steps of a longer one."""
    steps = (_series(entry) if isinstance(entry, str) else [entry] for entry in entries)
    return frozenset().union(*steps)


def _series(word: str) -> list[int]:
    decades = len(str(MAX_STEPS))
    if word == "log":
        return [digit * 10**power for power in range(decades) for digit in (1, 2, 5)]
    per_decade = int(word.removeprefix("log:"))
    return [round(10 ** (index / per_decade)) for index in range(decades * per_decade)]


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


_Probe = Annotated[str, BeforeValidator(read_probe)]


_SORTED_SET = BeforeValidator(_as_list), AfterValidator(lambda values: tuple(sorted(set(values))))


_STEP: TypeAdapter[int] = TypeAdapter(Seed)


def _read_step(value: object) -> int | str:
    if series := _read_series(value):
        return series
    if isinstance(value, dict) or str(value)[:1].isalpha():
        raise ValueError("should hold steps, log, or log:N for N steps in each decade")
    return _STEP.validate_python(value)


_Steps = Annotated[
    tuple[Annotated[int | str, BeforeValidator(_read_step)], ...],
    BeforeValidator(_as_list),
    AfterValidator(sorted_steps),
]


class Schedule(Frozen):
    steps: Annotated[Count, Field(le=MAX_STEPS), Kind.EXTENT] = 500_000
    """How many steps each run trains for."""
    eval_every: Annotated[Count, Kind.MEASUREMENT] = 2500
    """Runs are scored at the multiples of this step, and at their last step."""
    eval_steps: Annotated[_Steps, Kind.MEASUREMENT] = ()
    """Further steps to score at, such as `[0, log, 750]`. `log` stands for 1, 2, 5, 10, 20 and so
    on, and `log:N` for N steps in each power of ten."""
    eval_sequences: Annotated[Count, Field(ge=2, le=1_000_000), Kind.MEASUREMENT] = 1024
    """The sequences in each probe. In the few-shot task it is a multiple of `eval_ways`."""
    eval_ways: Annotated[Count, Field(ge=2, le=512), Kind.MEASUREMENT] = 2
    """The classes in the context of an ICL probe. Few-shot task only."""
    eval_shots: Annotated[Annotated[Count, Field(le=256)] | None, Kind.MEASUREMENT] = None
    """The items of each class there. By default they fill the context. Few-shot task only."""
    eval_labels: Annotated[str, one_of(COMMONEST, RAREST), Kind.MEASUREMENT] = COMMONEST
    """Whether the ICL score uses the labels of the `commonest` or the `rarest` classes. Where
    `data.zipf` is above 0, the default is `rarest`. Few-shot task only."""
    probes: Annotated[tuple[_Probe, ...], *_SORTED_SET, Kind.MEASUREMENT] = ()
    """Optional probes to score too, such as `flip`, `heads` or your own `MODULE:NAME`."""
    checkpoint_every: Annotated[Count, Kind.EXECUTION] = 2500
    """The steps between checkpoints, which is the most that a crash can cost a run."""
    keep_checkpoints: Annotated[_Steps, Kind.EXECUTION] = ()
    """Steps whose checkpoints are kept beside the latest two, written like `eval_steps`."""

    @property
    def kept_steps(self) -> frozenset[int]:
        return _expanded(self.keep_checkpoints)

    def kept_among(self, saved: Iterable[int]) -> set[int]:
        """Which of a run's checkpoints stay: the latest, and those that are asked for."""
        steps = sorted(saved)
        return {*steps[-KEPT_CHECKPOINTS:], *self.kept_steps.intersection(steps)}

    def is_due(self, step: int, first_step: int = 0) -> bool:
        """Whether a run is scored there. One that has a parent is scored as it begins.

        A run is also scored at its last step. That step is not due, since a longer run has no
        score there, and so the score goes when the run is extended.
        """
        is_regular = step % self.eval_every == 0 or step == first_step
        return step in self._listed_steps or (step > 0 and is_regular)

    def due_between(self, after: int, until: int) -> tuple[range, list[int]]:
        """The multiples of `eval_every`, of which there may be too many to list, and the rest."""
        multiples = range(self.next_multiple(after), until + 1, self.eval_every)
        listed = (step for step in self._listed_steps if after < step <= until)
        return multiples, sorted(step for step in listed if step not in multiples)

    def next_due(self, after: int) -> int:
        return min([self.next_multiple(after), *(s for s in self._listed_steps if s > after)])

    def last_due(self, until: int, first_step: int = 0) -> int:
        """Or `first_step`, if none is later. A `train` row covers the steps since then."""
        listed = (step for step in self._listed_steps if step <= until)
        return max([self.last_multiple(until, first_step), *listed])

    def next_multiple(self, after: int) -> int:
        return self.last_multiple(after) + self.eval_every

    def last_multiple(self, until: int, first_step: int = 0) -> int:
        """Of `eval_every`; or `first_step`, if that is later."""
        return max(first_step, until - until % self.eval_every)

    def is_saved(self, step: int) -> bool:
        return step % self.checkpoint_every == 0 or step in self.kept_steps

    def next_saved(self, after: int) -> int:
        multiple = after - after % self.checkpoint_every + self.checkpoint_every
        return min([multiple, *(step for step in self.kept_steps if step > after)])

    def shots(self, context: int) -> int:
        return self.eval_shots or context // self.eval_ways

    @property
    def _listed_steps(self) -> frozenset[int]:
        return _expanded(self.eval_steps)
