"""Training speed on one CPU core, beside the baseline. It needs no Ray.

python -m benchmarks.training [--data OMNIGLOT_FOLDER]
python -m benchmarks.training --beside CHECKOUT|plain [--only CASE...]
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from benchmarks import timed_pack
from benchmarks.baseline import Baseline
from search_spaces.files.loading import load_sweep
from search_spaces.settings.run import ARCHITECTURES, RunSettings
from trainers import memory
from trainers.pack import Pack
from trainers.tasks.few_shot.dataset import build_dataset

PAPER = RunSettings.from_dotted({"data.classes": 12_800, "data.augment": True})
DESK = RunSettings.from_dotted(load_sweep("arch_compare", "desk").cells()[0])
LAPTOP = RunSettings.from_dotted(load_sweep("arch_compare").cells()[1])  # the 12-layer transformer
# Park et al.'s sizes, with a quarter of their batch: the plain model needs gigabytes for the whole.
LONG = RunSettings.from_dotted(
    {"task.name": "markov", "model.depth": 2, "model.heads": 4, "model.positions": "rotary"}
)
REPEATS = 5
TURNS = 9  # that each of two sides takes


def _laptop(arch: str) -> dict[str, Any]:
    return LAPTOP.dotted() | {"model.arch": arch}


# What `--beside` times: the settings, and the size of the pack.
CASES = {"paper": (PAPER.dotted(), 1), "desk": (DESK.dotted(), 1)}
CASES |= {arch: (_laptop(arch), 1) for arch in ARCHITECTURES}
CASES |= {f"{arch}-packed": (_laptop(arch), 4) for arch in ("transformer", "lstm", "rnn")}
CASES["long"] = (LONG.dotted(), 1)


class Speed(NamedTuple):
    seconds: float  # for one step of one run
    compiling: float
    gigabytes: float  # the process's peak, on the host
    kernel: float  # its share of the processor time
    flops: float = 0  # of a step, by XLA's count

    def __str__(self) -> str:
        step = f"{1000 * self.seconds:,.1f} ms a run-step, {self.kernel:.0%} in the kernel"
        return f"{step}, {self.compiling:.0f} s to compile, {self.gigabytes:.1f} GB"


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


def ours(run: RunSettings, data: str | None, size: int, plain_kernels: bool = False) -> Speed:
    if jax.default_backend() == "cpu":
        memory.reuse_host_memory()
    problem = timed_pack.problem_for(run, data)
    size = memory.largest_pack(run, problem.task, size)
    began = time.perf_counter()
    pack = Pack([run] * size, problem, plain_kernels=plain_kernels)
    return _measure(lambda steps: timed_pack.advance(pack, steps), began, size)


def baseline(run: RunSettings, data: str | None, reuse_memory: bool) -> Speed:
    if reuse_memory:
        memory.reuse_host_memory()
    dataset = build_dataset(timed_pack.source_for(run, data), run.data)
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


def apart(function: Callable[..., Any], *arguments: object) -> Any:
    """In a process of its own, for its memory's sake."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(data: str | None) -> None:
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])  # as a sweep gives a run
    kind, rate = apart(device)
    print(f"{kind}, one core: {rate / 1e9:,.0f} GFLOP/s on large matrices")
    images = "Omniglot" if data else "random images of Omniglot's size"
    for scale, run in {"Paper": PAPER, "Desk": DESK, "Laptop": LAPTOP}.items():
        inputs = "Gaussian classes" if run.data.features else images
        print(f"{scale} scale, {inputs}, {run.model.depth}-layer transformer")
        theirs = apart(baseline, run, data, False)
        speeds = {
            "baseline": theirs,
            "with our allocator": apart(baseline, run, data, True),
            "ours": apart(ours, run, data, 1),
        }
        for label, speed in speeds.items():
            share = theirs.flops / speed.seconds / rate
            ratio = theirs.seconds / speed.seconds
            print(f"  {label:<18} {ratio:5.2f}x  {speed}; {share:.0%} of the matrix rate")


@contextlib.contextmanager
def _side(checkout: Path, *arguments: object) -> Iterator[Callable[[int], float]]:
    """Gives the seconds that a number of steps take with that checkout's code."""
    if not (checkout / "trainers").is_dir():  # or the installed code would be timed in its place
        raise SystemExit(f"--beside {checkout}: is no checkout of icl-sweep.")
    with subprocess.Popen(
        [sys.executable, timed_pack.__file__, json.dumps(arguments)],
        # On an accelerator, neither side may take all its memory.
        env=os.environ | {"PYTHONPATH": str(checkout), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        def seconds(steps: int) -> float:
            print(steps, file=process.stdin, flush=True)
            return float(process.stdout.readline() or sys.exit(f"{checkout} failed to train."))

        yield seconds


def compare(other: str, cases: list[str], data: str | None) -> None:
    """The two sides take turns on one core, so that both meet the same load."""
    if apart(jax.default_backend) == "cpu":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-1:])
    here, plain = Path(__file__).parents[1], other == "plain"
    there = here if plain else Path(other).absolute()
    print(f"This checkout, then {other}. The ratio is the median of {TURNS} turns, with its range.")
    for case in cases:
        whole, size = CASES[case]
        usual = RunSettings().dotted()  # an earlier checkout may not know every key
        settings = {key: value for key, value in whole.items() if value != usual.get(key)}
        with (
            _side(here, settings, data, size, False) as first,
            _side(there, settings, data, size, plain) as second,
        ):
            compiling = first(0), second(0)
            steps = max(1, round(0.5 / max(first(1), second(1))))
            turns = np.array([(first(steps), second(steps)) for _ in range(TURNS)])
        times, ratios = 1000 * np.median(turns, axis=0) / steps / size, turns[:, 0] / turns[:, 1]
        print(
            f"  {case:<18} {times[0]:7,.1f} and {times[1]:7,.1f} ms a run-step: "
            f"{np.median(ratios):.2f}x the time ({ratios.min():.2f} to {ratios.max():.2f}); "
            f"{compiling[0]:.0f} and {compiling[1]:.0f} s to compile",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="Omniglot; without it, random images of its size")
    parser.add_argument("--beside", help="another checkout, or plain for ours without its kernels")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), help="of --beside")
    given = parser.parse_args()
    if given.beside:
        compare(given.beside, given.only, given.data)
    else:
        main(given.data)
