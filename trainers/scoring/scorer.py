"""From weights to their scores: the one scorer, of a pack in training and of a stored run."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Float

from search_spaces.settings.task_description import TaskDescription
from trainers import numerics
from trainers.models.taps import Edits
from trainers.scoring.heads import attention_scores, scores_without
from trainers.scoring.rows import HeadRow, MetricRow, probe_rows
from trainers.step import Program, State, score_batch
from trainers.task import Arrays, Probe
from trainers.transfer import fetch, joined

_ATTENTION_SEQUENCES = 128

BatchPass = Callable[..., Any]  # takes the arguments of `score_batch`
HeadColumns = dict[str, Float[np.ndarray, "*runs layers heads"]]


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
            replicated = program.mesh and NamedSharding(program.mesh, PartitionSpec())
            self._compiled[key] = numerics.jit(bound, out_shardings=replicated)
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

    def metric_rows(self, name: str, probe: Probe) -> list[list[MetricRow]]:
        """Each run's rows for one probe."""
        scores = joined(list(self.on_batches(score_batch, probe)), axis=self.state.step.ndim)
        return [
            probe_rows(self.program.task, step, name, probe, of_run)
            for step, of_run in self._by_run(scores)
        ]

    def head_columns(
        self, task: TaskDescription, probes: Mapping[str, Probe], ablations: bool
    ) -> HeadColumns:
        """What each head attends to and, if asked, the ICL and IWL scores without it."""
        columns = {}
        if task.scores_heads:
            probe = probes[task.icl.probe]
            columns = self._means(attention_scores, probe, min(probe.size, _ATTENTION_SEQUENCES))
        if ablations:
            for column, score in {"icl_without": task.icl, "iwl_without": task.iwl}.items():
                probe = probes[score.probe]
                columns[column] = self._means(scores_without, probe, probe.size)[score.metric]
        return columns

    def head_rows(
        self, task: TaskDescription, probes: Mapping[str, Probe], ablations: bool
    ) -> list[list[HeadRow]]:
        """Each run's `head_columns`, with a row for each head."""
        model = self.program.model
        return [
            [
                HeadRow(step, layer, head, **{name: float(own[name][layer, head]) for name in own})
                for layer, head in np.ndindex(model.depth, model.heads)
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
        found = joined(list(itertools.islice(self.on_batches(function, probe), count)), axis=-3)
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


def _at_rows(rows: np.ndarray, part: Any) -> Any:
    return part[rows] if np.ndim(part) and len(part) > 1 else part
