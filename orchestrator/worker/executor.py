"""What the main loop and an executor, which trains its jobs, ask of each other."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

from orchestrator.hosts.placement import Execution, Placement
from orchestrator.worker.job import Job, TrialReport

T = TypeVar("T")

Event = TrialReport | tuple[str, object]  # the latter is a heading and a fact to print


class Work(NamedTuple):
    """The main loop's side. If one of these raises, the executor stops."""

    name: str
    data_bytes: int
    next_job: Callable[[Placement], Job | None]  # None when no job is left
    on_event: Callable[[Event], None]
    on_tick: Callable[[], None]  # every few seconds at least


class Executor(Protocol):
    """Ray's workers, or this process."""

    execution: Execution

    def check(self, checks: Callable[[], T]) -> T:
        """Make a call that may try the user's code out, on the CPU."""

    def train(self, work: Work) -> None:
        """Train until no job is left, making the calls of `work` on this thread."""
