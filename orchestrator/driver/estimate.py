"""Predicting a sweep's duration from a few real steps of each shape, on this machine."""

import contextlib
import dataclasses
import functools
import heapq
import multiprocessing
import statistics
import time
from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

from orchestrator.driver.agenda import Agenda
from orchestrator.driver.packing import pack_size, packs_by_shape, shape_of
from orchestrator.errors import WorkerLost
from orchestrator.hosts.machine import jax_supports, usable_cpus
from orchestrator.hosts.placement import Execution, Hosts, Inventory, Placement, place
from orchestrator.supervision.hangs import HANG_SECONDS, HangWatch, hang_seconds
from orchestrator.worker.job import Assignment, OwnDevices
from orchestrator.worker.user_output import intercepted
from search_spaces.errors import InputError, SweepError
from search_spaces.settings.run import RunSettings
from search_spaces.settings.schedule import Schedule
from search_spaces.user_code.importing import UserCode
from trainers.task_data import TaskData
from trainers.tasks import task_of

if TYPE_CHECKING:
    from jax.sharding import Mesh

_TIMED_SECONDS = 2.0
# Ray's start, the workers' and the report take about this many times as long as starting the
# processes that do the timing, whose imports are much the same.
_OVERHEAD_IN_STARTS = 4


class Timing(NamedTuple):
    """Seconds for one pack."""

    compiling: float
    step: float
    evaluation: float


class Estimate(NamedTuple):
    seconds: float
    slots: int
    device: str
    device_hours: float


def estimate(
    agenda: Agenda, execution: Execution, local: OwnDevices | None = None
) -> Estimate | None:
    """None if nothing is left to train. Ray's workers are stood in for by fresh processes."""
    plan, left = agenda.plan, agenda.to_train
    if not left:
        return None
    if plan.data.fingerprint is None:
        raise InputError("--estimate: needs the data, and downloads nothing. Give --data PATH.")
    data = plan.data.for_training(
        [run.settings for run in left] + [each.run.settings for each in agenda.to_confirm]
    )
    schedule = plan.sweep.schedule
    reached = {row["run_id"]: row["last_step"] for row in agenda.rows}

    here, overhead = (local.placement, 0.0) if local else workers_here(execution)
    # --max-concurrent may describe a larger cluster of such devices.
    slots = execution.max_concurrent or here.concurrent
    size = pack_size(execution.runs_per_trial, here.device, len(left), slots)
    strict = execution.runs_per_trial is not None
    packs = agenda.packs(left, size, slots, strict)
    size = pack_size(execution.runs_per_trial, here.device, len(agenda.to_confirm), slots)
    then = packs_by_shape(agenda.to_confirm, size, strict)
    shapes = {_key(pack): [run.settings for run, _ in pack] for pack in packs + then}

    each_shape, arguments = list(shapes.values()), (data, schedule, execution.plain_kernels)
    if local:
        with plan.code.importable(), local.as_default():
            timed = [[time_pack(runs, *arguments, local.mesh) for runs in each_shape]]
    else:
        # Cores slow each other down, so as many are timed at once as will train at once.
        timers = min(here.concurrent, len(packs)) if here.device == "cpu" else 1
        timer = functools.partial(_time_as_a_worker, each_shape, *arguments, here, plan.code.local)
        with fresh_processes(timers) as pool:
            timed = [job.result() for job in [pool.submit(timer) for _ in range(timers)]]
    timings = {
        key: Timing(*map(statistics.fmean, zip(*(each[index] for each in timed), strict=True)))
        for index, key in enumerate(shapes)
    }
    ends = finishing_times(packs, reached, timings, schedule, slots)
    growth = 1 + agenda.undrawn / len(left)
    firsts = {run.run_id: run.first_step for run, _ in agenda.to_confirm}
    later = finishing_times(then, firsts, timings, schedule, slots)
    hours = (growth * sum(ends) + sum(later)) * here.devices / 3600
    seconds = overhead + growth * max(ends) + max(later, default=0)
    return Estimate(seconds, slots, here.device, hours)


def finishing_times(
    packs: Sequence[list[Assignment]],
    reached: Mapping[str, int],
    timings: Mapping[Hashable, Timing],
    schedule: Schedule,
    slots: int,
) -> list[float]:
    """When each worker ends, if the next pack goes to the first that is free."""
    workers = [(0.0, index) for index in range(min(slots, len(packs)))]
    compiled = set()
    for pack in packs:
        clock, worker = heapq.heappop(workers)
        timing = timings[_key(pack)]
        steps = max(steps - reached[run.run_id] for run, steps in pack)
        first, last = min(reached[run.run_id] for run, _ in pack), max(end for _, end in pack)
        evaluations = sum(map(len, schedule.due_between(first, last - 1))) + 1  # and at the end
        unbegun = (run for run, _ in pack if reached[run.run_id] == run.first_step)
        evaluations += any(schedule.is_due(run.first_step, run.first_step) for run in unbegun)
        clock += steps * timing.step + evaluations * timing.evaluation
        clock += 0 if (worker, _key(pack)) in compiled else timing.compiling
        compiled.add((worker, _key(pack)))
        heapq.heappush(workers, (clock, worker))
    return [clock for clock, _ in workers]


def _key(pack: list[Assignment]) -> Hashable:
    """Packs that are alike in it compile once, and are equally fast."""
    seeds = [run.settings.seed for run, _ in pack]
    return shape_of(pack[0].run.settings), tuple(seeds.index(seed) for seed in seeds)


@contextlib.contextmanager
def fresh_processes(count: int) -> Iterator[Executor]:
    try:
        with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
            yield pool
    except WorkerLost as busy:
        raise SweepError(f"--estimate: {busy} Stop the process that holds it.") from None
    except BrokenExecutor:
        raise SweepError(
            "--estimate: the process that times the device hung or died. It may be out of memory. "
            f"If it was only slow, raise {HANG_SECONDS}."
        ) from None


def workers_here(execution: Execution) -> tuple[Placement, float]:
    """What Ray would give them on this machine, and the seconds that it costs beside training."""
    began = time.monotonic()
    with fresh_processes(1) as pool:
        resources = pool.submit(_devices_here, execution.device).result()
    unsupported = [device for device in map(str.lower, resources) if not jax_supports(device)]
    inventory = Inventory([Hosts(resources)], unsupported=unsupported)
    here = place(dataclasses.replace(execution, address=None), inventory)
    return here, _OVERHEAD_IN_STARTS * (time.monotonic() - began)


def _devices_here(asked: str | None) -> dict[str, float]:
    import orchestrator.worker.trial  # noqa: F401  (what a worker imports, for the timing)
    from orchestrator.worker.devices import count_devices

    with HangWatch(hang_seconds()).timed():
        device, count = count_devices(asked)
    return {device.upper(): count, "CPU": usable_cpus()}


def _time_as_a_worker(
    packs: Sequence[Sequence[RunSettings]],
    data: TaskData,
    schedule: Schedule,
    plain_kernels: bool,
    placement: Placement,
    sources: Mapping[str, str],
) -> list[Timing]:
    from orchestrator.worker.devices import open_devices

    watch = HangWatch(hang_seconds())
    with watch.timed():
        mesh = open_devices(placement, dry_run=True)
    with UserCode(sources).importable(), intercepted([]):  # the checks' prints are the ones shown
        time_one = watch.timed()(time_pack)
        return [time_one(runs, data, schedule, plain_kernels, mesh) for runs in packs]


def time_pack(
    runs: Sequence[RunSettings],
    data: TaskData,
    schedule: Schedule,
    plain_kernels: bool,
    mesh: "Mesh | None",
) -> Timing:
    from trainers import memory
    from trainers.pack import Pack
    from trainers.problem import Problem

    began = time.monotonic()
    problem = Problem.build(task_of(runs[0], data), schedule, mesh)
    size = memory.largest_pack(runs[0], problem.task, len(runs), mesh)
    # A rate that cannot diverge, since a run that does stops taking steps.
    gentle = runs[0].optimizer.model_copy(update={"max_lr": 1e-5})
    members = [run.model_copy(update={"optimizer": gentle}) for run in runs[:size]]
    pack = Pack(members, problem, mesh, plain_kernels)
    pack.compile()
    compiled, steps = time.monotonic(), 0
    while (trained := time.monotonic()) - compiled < _TIMED_SECONDS:
        steps += 1 + steps // 2
        pack.train_until(steps)
    pack.score(*next(iter(problem.probes.items())))
    evaluation = (time.monotonic() - trained) * len(problem.probes)
    turns = len(runs) / size
    return Timing(compiled - began, turns * (trained - compiled) / steps, turns * evaluation)
