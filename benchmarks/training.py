"""Training speed on this machine's device, beside the baseline. It needs no Ray.

python -m benchmarks.training [--data OMNIGLOT_FOLDER]
"""

import argparse
import multiprocessing
import os
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from benchmarks.baseline import Baseline
from search_spaces.files.loading import load_sweep
from search_spaces.settings.run import IMAGE_SIDE, RunSettings
from search_spaces.settings.schedule import Schedule
from trainers import memory
from trainers.pack import Pack
from trainers.problem import Problem
from trainers.tasks import task_of
from trainers.tasks.few_shot.data import Classes
from trainers.tasks.few_shot.dataset import build_dataset
from trainers.tasks.few_shot.sources import omniglot
from trainers.tasks.few_shot.sources.loading import open_source
from trainers.tasks.few_shot.sources.source import Gaussian, Images, Source

PAPER = RunSettings.from_dotted({"data.classes": 12_800, "data.augment": True})
DESK = RunSettings.from_dotted(load_sweep("arch_compare", "desk").cells()[0])
LAPTOP = RunSettings.from_dotted(load_sweep("arch_compare").cells()[1])  # the 12-layer transformer
DRAWS = 15
REPEATS = 5


class Speed(NamedTuple):
    seconds: float  # for one step of one run
    compiling: float
    gigabytes: float  # the process's peak, on the host
    kernel: float  # its share of the processor time
    flops: float = 0  # of a step, by XLA's count

    def __str__(self) -> str:
        step = f"{1000 * self.seconds:,.1f} ms a run-step, {self.kernel:.0%} in the kernel"
        return f"{step}, {self.compiling:.0f} s to compile, {self.gigabytes:.1f} GB"


def _source(run: RunSettings, data: str | None) -> Source:
    if run.data.features:
        return Gaussian()
    if data:
        return open_source(data, pixels=True)
    shape = (omniglot.CHARACTERS * omniglot.DRAWINGS, IMAGE_SIDE, IMAGE_SIDE, 1)
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    return Images(
        "noise", np.full(omniglot.CHARACTERS, omniglot.DRAWINGS), pixels[:, :14, :14], pixels
    )


def _measure(advance: Callable[[int], object], began: float, runs: int = 1) -> Speed:
    """The median of several calls of about a second, which is how a worker takes its steps."""

    def timed(steps: int) -> float:
        start = time.perf_counter()
        advance(steps)
        return (time.perf_counter() - start) / steps

    advance(1)
    compiled, once = time.perf_counter(), timed(1)
    before = resource.getrusage(resource.RUSAGE_SELF)
    seconds = statistics.median(timed(max(1, round(1 / once))) for _ in range(REPEATS))
    after = resource.getrusage(resource.RUSAGE_SELF)
    user, kernel = after.ru_utime - before.ru_utime, after.ru_stime - before.ru_stime
    peak = after.ru_maxrss * 1024 / 1e9
    return Speed(seconds / runs, compiled - began - once, peak, kernel / (user + kernel))


def ours(run: RunSettings, data: str | None, size: int, on_cpu: bool) -> Speed:
    if on_cpu:
        memory.reuse_host_memory()
    problem = Problem.build(task_of(run, Classes(_source(run, data))), Schedule())
    if free := memory.free_device_bytes():
        size = min(size, memory.runs_that_fit(run, problem.task, free))
    began = time.perf_counter()
    pack = Pack([run] * size, problem)
    speed = _measure(lambda steps: pack.train_until(pack.steps[0] + steps), began, size)
    if any(pack.diverged):
        raise RuntimeError("The run diverged, so it took fewer steps than were timed.")
    return speed


def baseline(run: RunSettings, data: str | None, reuse_memory: bool) -> Speed:
    if reuse_memory:
        memory.reuse_host_memory()
    dataset = build_dataset(_source(run, data), run.data)
    began = time.perf_counter()
    trainer = Baseline(run, dataset)
    trainer.update = compiled = trainer.update.lower(trainer.state, *trainer.sample()).compile()
    speed = _measure(lambda n: jax.block_until_ready([trainer.step() for _ in range(n)]), began)
    return speed._replace(flops=compiled.cost_analysis()["flops"])


def device() -> tuple[str, float]:
    """Its kind, and its best rate of multiplying float32 matrices."""
    side = 1024 if jax.default_backend() == "cpu" else 8192
    x, multiply = jax.numpy.ones((side, side)), jax.jit(lambda x: x @ x)
    speed = _measure(lambda n: jax.block_until_ready([multiply(x)[0, 0] for _ in range(n)]), 0)
    return jax.devices()[0].device_kind, 2 * side**3 / speed.seconds


def apart(function: Callable[..., Any], *arguments: object, one_core: bool) -> Any:
    """In a process of its own, for its memory's sake. A sweep gives a CPU run one core."""
    cores = sorted(os.sched_getaffinity(0))[: 1 if one_core else None]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, os.sched_setaffinity, (0, cores)) as pool:
        return pool.submit(function, *arguments).result()


def main(data: str | None) -> None:
    on_cpu = apart(jax.default_backend, one_core=False) == "cpu"
    kind, rate = apart(device, one_core=on_cpu)
    print(f"{kind}{', one core' if on_cpu else ''}: {rate / 1e9:,.0f} GFLOP/s on large matrices")
    images = "Omniglot" if data else "random images of Omniglot's size"
    for scale, run in {"Paper": PAPER, "Desk": DESK, "Laptop": LAPTOP}.items():
        inputs = "Gaussian classes" if run.data.features else images
        print(f"{scale} scale, {inputs}, {run.model.depth}-layer transformer")
        theirs = apart(baseline, run, data, False, one_core=on_cpu)
        speeds = {"baseline": theirs}
        if on_cpu:
            speeds["with our allocator"] = apart(baseline, run, data, True, one_core=True)
        speeds["alone"] = apart(ours, run, data, 1, on_cpu, one_core=on_cpu)
        if not on_cpu:
            speeds["packed"] = apart(ours, run, data, DRAWS, on_cpu, one_core=False)
        for label, speed in speeds.items():
            share = theirs.flops / speed.seconds / rate
            ratio = theirs.seconds / speed.seconds
            print(f"  {label:<18} {ratio:5.2f}x  {speed}; {share:.0%} of the matrix rate")
        if not on_cpu:
            print(
                f"  packed against alone: {speeds['alone'].seconds / speeds['packed'].seconds:.1f}x"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="Omniglot; without it, random images of its size")
    main(parser.parse_args().data)
