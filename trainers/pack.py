"""Training a pack: one run, or several of one shape under `vmap`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from search_spaces.settings import DataSettings, RunSettings
from trainers.data.dataset import Dataset, build_dataset
from trainers.data.sequences import Sequences
from trainers.data.source import Source
from trainers.metrics import chance_levels
from trainers.optimizer import Hyper
from trainers.probes import Probe, build_probes
from trainers.step import Program, State, initial_state, score_batch, train_until, training_batch

# Probe noise is drawn per batch, so these sizes are part of what a probe is.
_EVAL_BATCH_OF_VECTORS = 128
_EVAL_BATCH_OF_IMAGES = 32

# These halve the time to compile on one core, and leave the step as fast.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 2,
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_llvm_disable_expensive_passes": True,
}


class Row(NamedTuple):
    step: int
    probe: str
    metric: str
    value: float
    n: int
    chance: float


class Task(NamedTuple):
    """The data and probes that the runs of a pack share."""

    dataset: Dataset
    probes: list[Probe]

    @classmethod
    def build(
        cls, source: Source, data: DataSettings, eval_sequences: int, mesh: Mesh | None = None
    ) -> "Task":
        dataset = build_dataset(source, data)
        probes = build_probes(dataset._replace(items=np.zeros(0)), data, eval_sequences)
        return cls(_place(dataset, mesh), probes)


def first_training_batch(run: RunSettings, task: Task) -> Sequences:
    program = Program.of(run)
    sample = _jit(lambda dataset: training_batch(program, dataset, run.seed, 1)[1])
    sequences: Sequences = sample(task.dataset)
    return sequences


def _jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    tuned = _CPU_OPTIONS if jax.default_backend() == "cpu" else None
    return jax.jit(function, compiler_options=tuned, **options)


class _Compiled(NamedTuple):
    initial_state: Callable[..., Any]
    train_until: Callable[..., Any]
    score_batch: Callable[..., Any]


@functools.cache
def _compile(program: Program, packed: bool) -> _Compiled:
    def build(function: Callable[..., Any], *axes: int | None) -> Callable[..., Any]:
        bound = functools.partial(function, program)
        replicated = program.mesh and NamedSharding(program.mesh, PartitionSpec())
        return _jit(jax.vmap(bound, axes) if packed else bound, out_shardings=replicated)

    return _Compiled(
        build(initial_state, 0),
        build(train_until, 0, 0, None, None),
        build(score_batch, 0, None, None, None, None),
    )


def _place(tree: Any, mesh: Mesh | None) -> Any:
    """Put host arrays, which every process of the mesh holds alike, on the run's devices."""
    if mesh is None:
        return jax.device_put(tree)
    everywhere = NamedSharding(mesh, PartitionSpec())
    return jax.tree.map(lambda x: jax.make_array_from_process_local_data(everywhere, x), tree)


class Pack:
    """Runs that differ only in optimizer settings and seed. They may be at different steps."""

    def __init__(self, runs: Sequence[RunSettings], task: Task, mesh: Mesh | None = None) -> None:
        self._size = len(runs)
        self._task = task
        self._has_compiled = False
        self._program = Program.of(runs[0], mesh)
        self._compiled = _compile(self._program, packed=self._size > 1)
        self._hyper = self._join([Hyper.of(run) for run in runs])
        self._state: State = self._compiled.initial_state(self._hyper)

    @property
    def states(self) -> list[State]:
        """Each run's state, on the host."""
        return self._split(self._state)

    @states.setter
    def states(self, states: Sequence[State]) -> None:
        self._state = self._join(states)

    @property
    def steps(self) -> list[int]:
        return [int(step) for step in self._split(self._state.step)]

    @property
    def diverged(self) -> list[bool]:
        return [bool(flag) for flag in self._split(self._state.diverged)]

    def compile(self) -> None:
        """Compile now, so that the first steps and the first evaluation take their usual time."""
        if not self._has_compiled:
            self.train_until(0)
            jax.block_until_ready(self._score_batch(self._task.probes[0], 0))
            self._has_compiled = True

    def train_until(self, step: int) -> None:
        """Train every run that is behind `step`, each until it gets there or diverges."""
        self._state = jax.block_until_ready(
            self._compiled.train_until(self._state, self._hyper, self._task.dataset, np.int32(step))
        )

    def evaluate(self, eval_every: int) -> list[list[Row]]:
        """Each run's rows at its step. `train` covers the steps since the last multiple."""
        steps = self.steps
        rows: list[list[Row]] = []
        for step, sums in zip(steps, self._split(self._state.train_sums), strict=True):
            batches = (step - 1) % eval_every + 1
            means = {name: float(total) / batches for name, total in sums.items()}
            rows.append(self._rows(step, "train", means, batches * self._program.batch_size, 1))
        for probe in self._task.probes:
            size = len(probe.sequences.labels)
            right_labels = 1 if probe.in_context else self._program.labelling.multiplicity
            for run_rows, step, means in zip(rows, steps, self._score(probe), strict=True):
                if not probe.in_context:
                    del means["choice_accuracy"]
                run_rows += self._rows(step, probe.name, means, size, right_labels)
        return rows

    def restart_train_sums(self, members: Sequence[int]) -> None:
        sums = self._split(self._state.train_sums)
        for member in members:
            sums[member] = jax.tree.map(np.zeros_like, sums[member])
        self._state = self._state._replace(train_sums=self._join(sums))

    def _score(self, probe: Probe) -> list[dict[str, float]]:
        size = len(probe.sequences.labels)
        batches = [self._score_batch(probe, start) for start in range(0, size, self._eval_batch)]
        scores = jax.tree.map(lambda *parts: np.concatenate(parts, axis=-1), *batches)
        return [
            {name: float(values[:size].mean(dtype=np.float64)) for name, values in member.items()}
            for member in self._split(scores)
        ]

    @property
    def _eval_batch(self) -> int:
        images = len(self._program.item_shape) > 1
        return _EVAL_BATCH_OF_IMAGES if images else _EVAL_BATCH_OF_VECTORS

    def _score_batch(self, probe: Probe, start: int) -> Any:
        # The last batch is filled up from the first.
        rows = np.arange(start, start + self._eval_batch) % len(probe.sequences.labels)
        sequences = jax.tree.map(lambda column: column[rows], probe.sequences)
        key = np.array([probe.noise_seed, start], np.uint32)
        return self._compiled.score_batch(
            self._state, self._task.dataset, sequences, key, probe.in_context
        )

    def _rows(
        self, step: int, probe: str, means: dict[str, float], n: int, right_labels: int
    ) -> list[Row]:
        outputs = self._program.model.outputs
        chance = chance_levels(outputs, right_labels, max(1, means["context_labels"]))
        return [
            Row(step, probe, name, means[name], n, chance[name]) for name in chance if name in means
        ]

    def _join(self, members: Sequence[Any]) -> Any:
        stacked = jax.tree.map(lambda *xs: np.stack(xs), *members) if self._size > 1 else members[0]
        return _place(stacked, self._program.mesh)

    def _split(self, tree: Any) -> list[Any]:
        tree = jax.device_get(tree)
        if self._size == 1:
            return [tree]
        return [jax.tree.map(lambda x, i=i: x[i, ...], tree) for i in range(self._size)]
