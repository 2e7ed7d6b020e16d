"""What the main loop, an executor and its workers hand to each other."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from analysis.store.files import Store
from analysis.store.lock import Writer
from analysis.store.status import Status
from orchestrator.hosts.placement import Execution, Placement
from search_spaces.search.adaptive import PruningThresholds
from search_spaces.search.plan import Run
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.task_description import TRAIN_LOSS, Score
from trainers.task_data import TaskData

if TYPE_CHECKING:
    from jax.sharding import Mesh

T = TypeVar("T")


class Assignment(NamedTuple):
    run: Run
    steps: int


def _own_umask() -> int:
    os.umask(mask := os.umask(0o077))  # it can be read only by setting it
    return mask


@dataclass(frozen=True)
class Job:
    """The same for every trial. Ray copies it, data included, to each node once."""

    store: Store
    lock_token: str
    schedule: Schedule
    data: TaskData
    packs: list[list[Assignment]]
    samples_from: Run | None  # the run whose sequences the report shows, if they are not stored
    baselines_from: Collection[Run] = ()  # likewise, one run for each problem
    sources: Mapping[str, str] = field(default_factory=dict)  # of the user's modules
    fit_to_memory: bool = False  # whether workers split the packs that are too large for them
    trials: Mapping[str, str] = field(default_factory=dict)  # by run, where packs may form
    objective: Score = TRAIN_LOSS  # what the thresholds are about
    pruning_thresholds: Mapping[str, PruningThresholds] = field(default_factory=dict)  # by run
    device: str = "cpu"
    devices: int = 1  # that share each batch
    compiled: bool = True  # JAX_DISABLE_JIT rounds otherwise, as another device does
    plain_kernels: bool = False
    umask: int = field(default_factory=_own_umask)  # a cluster's workers start with the cluster's

    @property
    def writer(self) -> Writer:
        return Writer(self.store, self.lock_token)


@dataclass(frozen=True)
class RunReport:
    run_id: str
    status: Status
    step: int | None = None
    saved_step: int = 0
    loss: float | None = None
    icl: float | None = None
    iwl: float | None = None
    error: str | None = None


@dataclass
class TrialReport:
    runs: list[RunReport] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    printed: list[str] = field(default_factory=list)  # by the user's code, on a worker
    fatal: str | None = None  # why the whole sweep must stop
    done: bool = False
    compiling: bool = False  # the pack has been opened, and its next report may be long in coming
    # Since the worker's previous report: all its time, and that spent training and evaluating.
    worker_seconds: float = 0.0
    busy_seconds: float = 0.0


Event = TrialReport | tuple[str, object]  # the latter is a heading and a fact to print


class Work(NamedTuple):
    """The main loop's side. If one of these raises, the executor stops."""

    name: str
    data_bytes: int
    next_job: Callable[[Placement], Job | None]  # None when no job is left
    on_event: Callable[[Event], None]
    on_tick: Callable[[], None]  # every few seconds at least


class OwnDevices(NamedTuple):
    """Those that an executor has opened in this process."""

    placement: Placement
    mesh: "Mesh | None"
    as_default: Callable[[], AbstractContextManager[object]]  # JAX computes there in the block


class Executor(Protocol):
    """Ray's workers, or this process."""

    execution: Execution

    @property
    def own_devices(self) -> OwnDevices | None:
        """None if other processes train."""

    def check(self, checks: Callable[[], T]) -> T:
        """Make a call that may try the user's code out, on the CPU."""

    def train(self, work: Work) -> None:
        """Train until no job is left, making the calls of `work` on this thread."""
