"""Training a pack: one run, or several of one shape under `vmap`."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jax.stages import Lowered

from search_spaces.settings.interventions import clamps_of
from search_spaces.settings.run import RunSettings, is_task_option
from search_spaces.settings.segments import Ramp, segments_of, sets_of
from search_spaces.settings.task_description import LOSS, TRAIN
from trainers import numerics
from trainers.interventions.ramps import hyperparameters_on, ramped
from trainers.loop import train_pack_until, train_until
from trainers.models.custom import own_class
from trainers.optimizer import Hyperparameters
from trainers.problem import Problem
from trainers.scoring.heads import heads_of
from trainers.scoring.rows import HeadRow, MetricRow, mean_rows
from trainers.scoring.scorer import Compiler, Scorer
from trainers.step import (
    Program,
    State,
    initial_state,
    score_batch,
    training_batch,
)
from trainers.task import Arrays, Probe, Sequences, Task
from trainers.transfer import fetch, place, replicated


def first_training_batch(run: RunSettings, problem: Problem) -> Sequences:
    program = Program.of(run, problem.task)
    sample = numerics.jit(lambda arrays: training_batch(program, arrays, run.seed, 1)[1])
    return fetch(sample(problem.arrays))


class _Compiled(NamedTuple):
    initial_state: Callable[..., Any]
    train_until: Callable[..., Any]
    scoring: Compiler


class _Training(NamedTuple):
    """What trains a pack from one step on, until a `set` or a clamp changes something."""

    start: int
    task: Task
    arrays: Arrays
    hyper: Hyperparameters
    loop: Callable[..., Any]
    # Of the optimizer's state. Decay and clipping change how it is nested, but add no array.
    nesting: Any | None  # None where it stays as it began
    ramps: tuple[Ramp, ...]

    def task_at(self, step: int) -> Task:
        """As it was for the update that led to `step`."""
        of_options = [ramp for ramp in self.ramps if is_task_option(ramp.key)]
        with numerics.pinned():
            return ramped(of_options, step - 1, self.task, self.arrays, self.hyper)[0]

    def arguments(self, state: State, until: int) -> tuple[Any, ...]:
        nested = state if self.nesting is None else _nested_as(self.nesting, state)
        return nested, self.hyper, self.arrays, np.int32(until)


def _nested_as(nesting: Any, state: State) -> State:
    return state._replace(optimizer=nesting.unflatten(jax.tree.leaves(state.optimizer)))


def runs_to_a_batch(runs: Sequence[RunSettings]) -> int | None:
    """How many neighbours in a pack share each batch, or None for a run alone."""
    rows = [len(list(row)) for _, row in itertools.groupby(run.seed for run in runs)]
    return math.gcd(*rows) if len(runs) > 1 else None


def training_loop(program: Program, sharing: int | None) -> Callable[..., State]:
    """Takes a pack's state and hyperparameters, the task's arrays, and the step to reach."""
    if sharing is None:
        return functools.partial(train_until, program)
    return functools.partial(train_pack_until, program, sharing)


@functools.cache
def _compile(program: Program, own_class: object, sharing: int | None) -> _Compiled:
    jit = functools.partial(numerics.jit, out_shardings=replicated(program.mesh))
    start = functools.partial(initial_state, program)
    starts = start if sharing is None else jax.vmap(start)
    return _Compiled(jit(starts), jit(training_loop(program, sharing)), Compiler())


def _code_of(
    runs: Sequence[RunSettings], task: Task, mesh: Mesh | None, plain_kernels: bool
) -> tuple[Program, _Compiled]:
    plain = Program.of(runs[0], task, mesh)
    program = plain if plain_kernels else plain.with_kernels()
    return program, _compile(program, own_class(runs[0].model), runs_to_a_batch(runs))


def _trainings(
    runs: Sequence[RunSettings], program: Program, arrays: Arrays, put: Callable[[Any], Any]
) -> Iterator[_Training]:
    """One for each segment. `put` takes values from the host to where the loop reads them."""
    built = {runs[0].problem: (program.task, arrays)}  # so that the device holds each once
    sets = sets_of(runs[0])
    for segment in segments_of(runs[0]):
        settings = [segment.settings(run) for run in runs] if sets else runs
        if (problem := settings[0].problem) not in built:
            with numerics.pinned():
                task = program.task.with_settings(settings[0])
                built[problem] = task, put(jax.device_get(task.arrays()))
        task, arrays = built[problem]
        there = dataclasses.replace(program.at(segment.start), task=task, ramps=segment.ramps)
        loop = _compile(there, own_class(there.model), runs_to_a_batch(runs)).train_until
        hypers = [Hyperparameters.of(run, hyperparameters_on(segment.ramps)) for run in settings]
        nesting = _nesting(program, hypers[0]) if sets else None
        hyper = put(_stack(hypers))
        yield _Training(segment.start, task, arrays, hyper, loop, nesting, segment.ramps)


@numerics.pinned()
def _nesting(program: Program, hyper: Hyperparameters) -> Any:
    state = jax.eval_shape(functools.partial(initial_state, program), hyper)
    return jax.tree.structure(state.optimizer)


def lower_pack(
    runs: Sequence[RunSettings],
    task: Task,
    arrays: Arrays,
    probes: Iterable[Probe],
    mesh: Mesh | None,
    plain_kernels: bool,
) -> Iterator[Lowered]:
    """What a `Pack` of these runs would compile to start, train and score, from shapes alone."""
    program, compiled = _code_of(runs, task, mesh, plain_kernels)

    @numerics.pinned()
    def as_placed(tree: Any) -> Any:
        shapes = jax.eval_shape(lambda same: same, tree)
        return jax.tree.map(lambda each: each.update(sharding=replicated(mesh)), shapes)

    hyper, arrays = as_placed((_stack([Hyperparameters.of(run) for run in runs]), arrays))
    yield (start := numerics.lower(compiled.initial_state, hyper))
    state = as_placed(start.out_info)
    for training in _trainings(runs, program, arrays, as_placed):
        yield numerics.lower(training.loop, *training.arguments(state, 0))
    score = compiled.scoring(score_batch, program, len(runs) > 1)
    batches = (next(probe.batches()) for probe in probes)
    for batch in {str(jax.tree.map(np.shape, each)): each for each in batches}.values():
        yield numerics.lower(score, state, arrays, *batch, None)


def _stack(members: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *xs: np.stack(xs), *members) if len(members) > 1 else members[0]


class Pack:
    """Runs that differ only in optimizer settings and seed. They may be at different steps."""

    def __init__(
        self,
        runs: Sequence[RunSettings],
        problem: Problem,
        mesh: Mesh | None = None,
        plain_kernels: bool = False,
    ) -> None:
        self._size = len(runs)
        self._problem = problem
        self._has_compiled = False
        self._program, self._compiled = _code_of(runs, problem.task, mesh, plain_kernels)
        hyper = self._join([Hyperparameters.of(run) for run in runs])
        self._state: State = self._compiled.initial_state(hyper)
        self._clamps = clamps_of(runs[0].interventions)
        self._nesting = jax.tree.structure(self._state.optimizer)
        put = functools.partial(place, mesh=mesh)
        self._trainings = list(_trainings(runs, self._program, problem.arrays, put))

    @property
    def states(self) -> list[State]:
        """Each run's state, on the host."""
        return self._split(self._state)

    @states.setter
    def states(self, states: Sequence[State]) -> None:
        self._state = self._join(states)

    @property
    def kernels(self) -> str:
        return self._program.kernels

    @property
    def has_heads(self) -> bool:
        return heads_of(self._program) is not None

    @property
    def steps(self) -> list[int]:
        return [int(step) for step in self._split(self._state.step)]

    @property
    def diverged(self) -> list[bool]:
        return [bool(flag) for flag in self._split(self._state.diverged)]

    def compile(self) -> None:
        """Compile now, so that the first steps and the first evaluation take their usual time."""
        if not self._has_compiled:
            probe = self._problem.probes[self._problem.description.icl.probe]
            first = self._trainings[0]
            with numerics.compiling(first.loop, *first.arguments(self._state, 0)):
                jax.block_until_ready(next(self._scorer.on_batches(score_batch, probe)))
            for training in self._trainings:
                self._train(training, 0)
            self._has_compiled = True

    def train_until(self, step: int) -> None:
        """Train every run that is behind `step`, each until it gets there or diverges."""
        begun = self._begun_before(step)
        for training, following in itertools.pairwise(begun):
            if min(self.steps) < following.start:
                self._train(training, following.start)
        self._train(begun[-1], step)

    def evaluate(self, since: Sequence[int] = ()) -> list[list[MetricRow]]:
        """Each run's rows at its step. `train` covers the steps since the run's step in `since`,
        after which its sums began. At that step itself it has no rows."""
        rows: list[list[MetricRow]] = []
        all_sums, since = self._split(self._state.train_sums), since or [0] * self._size
        for step, sums, begun in zip(self.steps, all_sums, since, strict=True):
            batches = step - begun
            if not batches:
                rows.append([])
                continue
            means = {name: float(total) / batches for name, total in sums.items()}
            task = self._begun_before(step)[-1].task_at(step)
            found = mean_rows(task, step, TRAIN, means, batches * self._program.batch_size)
            acting = [entry.acts_between(begun, step) for entry in self._clamps]
            rows.append([row._replace(clamped=any(acting) if acting else None) for row in found])
        for name, probe in self._problem.probes.items():
            for run_rows, more in zip(rows, self.score(name, probe), strict=True):
                run_rows += more
        return rows

    def divergence_row(self, step: int) -> MetricRow:
        """What marks the end of a diverged run: a training loss of NaN."""
        unknown = dict.fromkeys(self._state.train_sums, math.nan)
        rows = mean_rows(self._problem.task, step, TRAIN, unknown, self._program.batch_size)
        return next(row for row in rows if row.metric == LOSS)

    def restart_train_sums(self, members: Sequence[int]) -> None:
        sums = self._split(self._state.train_sums)
        for member in members:
            sums[member] = jax.tree.map(np.zeros_like, sums[member])
        self._state = self._state._replace(train_sums=self._join(sums))

    def score(self, name: str, probe: Probe) -> list[list[MetricRow]]:
        """Each run's rows for one probe."""
        return self._scorer.both_ways(lambda scorer: scorer.metric_rows(name, probe))

    def score_heads(self, ablations: bool = False) -> list[list[HeadRow]]:
        """Each run's attention heads and, if asked, its ICL and IWL without each."""
        asked = self._problem.description, self._problem.probes, ablations
        return self._scorer.both_ways(lambda scorer: scorer.head_rows(*asked))

    @property
    def _scorer(self) -> Scorer:
        return Scorer(self._compiled.scoring, self._program, self._state, self._problem.arrays)

    def _begun_before(self, step: int) -> list[_Training]:
        return [each for each in self._trainings if each.start < max(step, 1)]

    def _train(self, training: _Training, until: int) -> None:
        state = jax.block_until_ready(training.loop(*training.arguments(self._state, until)))
        self._state = _nested_as(self._nesting, state)

    def _join(self, members: Sequence[Any]) -> Any:
        return place(_stack(members), self._program.mesh)

    def _split(self, tree: Any) -> list[Any]:
        tree = fetch(tree)
        if self._size == 1:
            return [tree]
        return [jax.tree.map(lambda x, i=i: x[i, ...], tree) for i in range(self._size)]
