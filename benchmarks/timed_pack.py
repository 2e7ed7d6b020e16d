"""One side of `benchmarks.training --beside`: a pack that takes timed steps when it is asked to.

It trains with whichever checkout is on its path, so it imports only names that releases have too.
"""

import json
import sys
import time

import jax
import numpy as np

from trainers import memory
from trainers.pack import Pack, RunSettings
from trainers.problem import Problem, Schedule
from trainers.task_data import TaskData
from trainers.tasks import data_class, task_of
from trainers.tasks.few_shot.sources import omniglot
from trainers.tasks.few_shot.sources.loading import open_source
from trainers.tasks.few_shot.sources.source import IMAGE_SIDE, Gaussian, Images, Source


def source_for(run: RunSettings, data: str | None) -> Source:
    if run.data.features:
        return Gaussian()
    if data:
        return open_source(data, pixels=True)
    shape = (omniglot.CHARACTERS * omniglot.DRAWINGS, IMAGE_SIDE, IMAGE_SIDE, 1)
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    return Images(
        "noise", np.full(omniglot.CHARACTERS, omniglot.DRAWINGS), pixels[:, :14, :14], pixels
    )


def data_for(run: RunSettings, data: str | None) -> TaskData:
    kind = data_class(run.task.name)
    return kind(source_for(run, data)) if run.task.name == RunSettings().task.name else kind()


def problem_for(run: RunSettings, data: str | None) -> Problem:
    return Problem.build(task_of(run, data_for(run, data)), Schedule(eval_sequences=2))


def advance(pack: Pack, steps: int) -> None:
    pack.train_until(pack.steps[0] + steps)
    if any(pack.diverged):
        raise RuntimeError("The run diverged, so it took fewer steps than were timed.")


def main(settings: dict[str, object], data: str | None, size: int, plain: bool) -> None:
    """For each number of steps that it reads, it prints the seconds that they took."""
    on_cpu = jax.default_backend() == "cpu"
    if on_cpu:
        memory.reuse_host_memory()
    options = {"plain_kernels": True} if plain else {}  # which a release does not take
    clock = time.process_time if on_cpu else time.perf_counter  # others may share the core
    run = RunSettings.from_dotted(settings)
    problem, pack = problem_for(run, data), None
    for line in sys.stdin:
        began = clock()
        pack = pack or Pack([run] * size, problem, **options)
        advance(pack, int(line))
        print(clock() - began, flush=True)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
