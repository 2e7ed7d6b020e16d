"""The time of a training step for each architecture of a store, measured side by side.

Stored runs trained on other machines, or under another load, so their times compare with nothing.
"""

import functools
import statistics
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from analysis.store.results import Results
from analysis.store.scorecard import StepTimes
from orchestrator.driver.estimate import fresh_processes, workers_here
from orchestrator.hosts.placement import Placement
from orchestrator.supervision.hangs import HangWatch, hang_seconds
from orchestrator.worker.job import Executor
from orchestrator.worker.user_output import intercepted
from search_spaces.settings.run import ARCH, RunSettings
from search_spaces.settings.schedule import Schedule
from search_spaces.user_code.importing import UserCode
from trainers.task_data import TaskData
from trainers.tasks import data_class, task_of

if TYPE_CHECKING:
    from jax.sharding import Mesh

    from trainers.pack import Pack

TURNS = 5
TURN_SECONDS = 0.3

_Runs = Mapping[str, RunSettings]  # by architecture
_Seconds = dict[str, float]


def time_steps(test: str, results: Results, code: UserCode, executor: Executor) -> StepTimes:
    """On this machine's device: in this process, or under Ray in one that is like a worker."""
    manifest, sweep = results.manifest, results.manifest.sweep
    runs = {row[ARCH]: manifest.run_of(row).settings for row in results.runs.to_pylist()}
    data = data_class(sweep.task_family).open(sweep.source).for_training(list(runs.values()))
    plain_kernels = executor.execution.plain_kernels
    timer = functools.partial(_time_by_turns, runs, data, sweep.schedule, plain_kernels)
    if local := executor.own_devices:
        here = local.placement
        with code.importable(), local.as_default():
            seconds = timer(here.device, local.mesh)
    else:
        here, _ = workers_here(executor.execution)
        with fresh_processes(1) as pool:
            seconds = pool.submit(_as_a_worker, timer, here, code.local).result()
    device = "CPU core" if here.device == "cpu" else here.device.upper()
    device = device if here.devices == 1 else f"group of {here.devices} {device}s"
    return StepTimes(test=test, device=device, seconds=seconds, plain_kernels=plain_kernels)


def _as_a_worker(
    timer: Callable[..., _Seconds], placement: Placement, sources: Mapping[str, str]
) -> _Seconds:
    from orchestrator.worker.devices import open_devices

    with HangWatch(hang_seconds()).timed(), UserCode(sources).importable(), intercepted([]):
        return timer(placement.device, open_devices(placement, dry_run=True))


def _time_by_turns(
    runs: _Runs,
    data: TaskData,
    schedule: Schedule,
    plain_kernels: bool,
    device: str,
    mesh: "Mesh | None",
) -> _Seconds:
    """A change of load then falls on all alike, and the median leaves out a disturbed turn."""
    from trainers.pack import Pack
    from trainers.problem import Problem

    problem = Problem.build(task_of(next(iter(runs.values())), data), schedule, mesh)
    # What other processes take of a core is no part of a step.
    clock = time.process_time if device == "cpu" and mesh is None else time.perf_counter
    packs: dict[str, tuple[Pack, int]] = {}
    for arch, run in runs.items():
        gentle = run.optimizer.model_copy(update={"max_lr": 1e-5})  # so that it cannot diverge
        pack = Pack([run.model_copy(update={"optimizer": gentle})], problem, mesh, plain_kernels)
        _time_a_step(pack, 1, clock)  # which compiles
        packs[arch] = pack, max(2, int(TURN_SECONDS / max(_time_a_step(pack, 3, clock), 1e-5)))
    turns = [
        {arch: _time_a_step(pack, steps, clock) for arch, (pack, steps) in packs.items()}
        for _ in range(TURNS)
    ]
    # A run that has diverged all the same takes no steps, and so has no time.
    timed = [arch for arch, (pack, _) in packs.items() if not any(pack.diverged)]
    return {arch: statistics.median(turn[arch] for turn in turns) for arch in timed}


def _time_a_step(pack: "Pack", steps: int, clock: Callable[[], float]) -> float:
    [before], began = pack.steps, clock()
    pack.train_until(before + steps)
    [after] = pack.steps  # which waits for the device
    return (clock() - began) / max(after - before, 1)
