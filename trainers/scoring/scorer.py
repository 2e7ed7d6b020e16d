"""From weights to their scores, whole or head by head: the one scorer, of a pack in training and
of a stored run."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from search_spaces.settings.interventions import clamps_of
from search_spaces.settings.task_description import TaskDescription
from trainers import numerics
from trainers.models.taps import Edit, Edits
from trainers.scoring.heads import heads_of
from trainers.scoring.rows import HeadRow, MetricRow, Row, both_ways, probe_rows
from trainers.step import Program, State, activations_on_batch, score_batch
from trainers.task import Arrays, Probe, Sequences
from trainers.transfer import concatenate_batches, fetch, replicated

_ATTENTION_SEQUENCES = 128

BatchPass = Callable[..., Any]  # takes the arguments of `score_batch`
HeadColumns = dict[str, Float[np.ndarray, "*runs layers heads"]]

ByHead = dict[str, Float[Array, "batch layers heads"]]


class Compiler:
    """Compiles each pass once for all the scorers that share it."""

    def __init__(self) -> None:
        self._compiled: dict[tuple[Any, ...], BatchPass] = {}

    def __call__(
        self, function: BatchPass, program: Program, packed: bool, **static: Any
    ) -> BatchPass:
        if (key := (function, program, packed, *static.items())) not in self._compiled:
            bound: BatchPass = functools.partial(function, program, **static)
            if packed:
                bound = jax.vmap(bound, (0, None, None, None, None))
            self._compiled[key] = numerics.jit(bound, out_shardings=replicated(program.mesh))
        return self._compiled[key]


@dataclass(frozen=True)
class Scorer:
    """`state` is one run's, or a pack's with a leading axis of runs."""

    compiler: Compiler
    program: Program
    state: State
    arrays: Arrays
    # An edit's value may have a row for each sequence of the probe.
    edits_on: Callable[[Probe], Edits | None] = lambda probe: None

    def both_ways(self, rows_of: Callable[["Scorer"], list[list[Row]]]) -> list[list[Row]]:
        """Each run's rows with the clamps that it trains under at its step, beside the scores
        without them. Where none is in force, the other way is with all of the run's."""
        if not clamps_of(self.program.interventions):
            return rows_of(self)
        under = functools.cache(lambda program: rows_of(replace(self, program=program)))
        found = []
        for run, step in enumerate(fetch(self.state.step).ravel().tolist()):
            usual = self.program.at(step)
            clamped = bool(usual.clamps)
            pairs = zip(under(usual)[run], under(usual.at(step, not clamped))[run], strict=True)
            found.append([both_ways(*pair, clamped) for pair in pairs])
        return found

    def metric_rows(self, name: str, probe: Probe) -> list[list[MetricRow]]:
        """Each run's rows for one probe."""
        scores = concatenate_batches(
            list(self.on_batches(score_batch, probe)), axis=self.state.step.ndim
        )
        return [
            probe_rows(self.program.task, step, name, probe, of_run)
            for step, of_run in self._by_run(scores)
        ]

    def head_columns(
        self, task: TaskDescription, probes: Mapping[str, Probe], ablations: bool
    ) -> HeadColumns:
        """What each head attends to and, if asked, the ICL and IWL scores without it."""
        columns, heads = {}, heads_of(self.program)
        if task.scores_heads and heads and heads.patterns:
            probe = probes[task.icl.probe]
            columns = self._means(attention_scores, probe, min(probe.size, _ATTENTION_SEQUENCES))
        if ablations:
            for role, score in task.learning.items():
                probe = probes[score.probe]
                means = self._means(scores_without, probe, probe.size)
                columns[f"{role}_without"] = means[score.metric]
        return columns

    def head_rows(
        self, task: TaskDescription, probes: Mapping[str, Probe], ablations: bool
    ) -> list[list[HeadRow]]:
        """Each run's `head_columns`, with a row for each head that it has."""
        if (heads := heads_of(self.program)) is None:
            return [[] for _ in range(self.state.step.size)]
        return [
            [
                HeadRow(step, layer, head, **_of_head(own, layer, head))
                for layer, head in np.ndindex(heads.layers, heads.per_layer)
            ]
            for step, own in self._by_run(self.head_columns(task, probes, ablations))
        ]

    def on_batches(self, function: BatchPass, probe: Probe, **static: Any) -> Iterator[Any]:
        """What `function` gives for each batch of the probe."""
        compiled = self.compiler(function, self.program, self.state.step.ndim > 0, **static)
        edits = self.edits_on(probe)
        numbered = probe._replace(sequences=(np.arange(probe.size), probe.sequences))
        for (rows, sequences), key in numbered.batches():
            of_batch = jax.tree.map(functools.partial(_at_rows, rows), edits)
            yield compiled(self.state, self.arrays, sequences, key, of_batch)

    def _means(self, function: BatchPass, probe: Probe, size: int) -> HeadColumns:
        """Over the probe's first `size` sequences."""
        count = math.ceil(size / probe.batch_size)
        found = concatenate_batches(
            list(itertools.islice(self.on_batches(function, probe), count)), axis=-3
        )
        return {
            name: scores[..., :size, :, :].mean(axis=-3, dtype=np.float64)
            for name, scores in found.items()
        }

    def _by_run(self, results: dict[str, np.ndarray]) -> list[tuple[int, dict[str, np.ndarray]]]:
        """Each run's step, and its part of the results."""
        steps = fetch(self.state.step)
        return [
            (int(steps[run]), {name: values[run] for name, values in results.items()})
            for run in np.ndindex(steps.shape)
        ]


def _of_head(columns: HeadColumns, layer: int, head: int) -> dict[str, Any]:
    return {name: float(scores[layer, head]) for name, scores in columns.items()}


def _at_rows(rows: np.ndarray, part: Any) -> Any:
    return part[rows] if np.ndim(part) and len(part) > 1 else part


def attention_scores(
    program: Program,
    state: State,
    arrays: Arrays,
    sequences: Sequences,
    key: PRNGKeyArray,
    edits: Edits | None = None,
) -> ByHead:
    seen = activations_on_batch(program, state, arrays, sequences, key, edits)
    heads = heads_of(program)
    assert heads is not None
    weights = jnp.stack([seen[name] for name in heads.patterns])
    scores = program.task.score_heads(weights, sequences)
    return {"previous_token": scores[..., 0], "induction": scores[..., 1]}


def scores_without(
    program: Program,
    state: State,
    arrays: Arrays,
    sequences: Sequences,
    key: PRNGKeyArray,
    edits: Edits | None = None,
) -> ByHead:
    """Each metric with each head's output set to zero. A layer's heads share what comes before."""
    shown = heads_of(program)
    assert shown is not None
    layers, heads = np.arange(shown.layers), np.arange(shown.per_layer)

    def without(layer: Array, head: ArrayLike) -> dict[str, Array]:
        changed = dict(edits or {})
        for index, name in enumerate(shown.outputs):
            where = (heads == head) & (index == layer)
            changed[name] = [*changed.get(name, ()), Edit(where[None, :, None, None], 0)]
        scores = score_batch(program, state, arrays, sequences, key, changed)
        return {name: each.reshape(len(each), -1).mean(axis=1) for name, each in scores.items()}

    found = jax.lax.map(lambda layer: jax.vmap(without, (None, 0))(layer, heads), layers)
    return {name: jnp.moveaxis(scores, -1, 0) for name, scores in found.items()}
