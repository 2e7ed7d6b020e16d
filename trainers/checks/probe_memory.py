"""Refusing a probe that a model cannot be scored on for lack of memory.

Its batches are never made smaller to fit: noise is drawn batch by batch, so other batches would be
another probe.
"""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import psutil
from jax.extend.core import Jaxpr, JaxprEqn, subjaxprs
from jax.extend.core.primitives import dot_general_p

from search_spaces.errors import InputError
from search_spaces.settings.interventions import clamps_of
from search_spaces.settings.run import RunSettings, has_attention_heads, is_custom
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.task_description import ABLATIONS, OF_HEADS
from search_spaces.tasks import few_shot
from search_spaces.user_code.own_probes import by_name
from trainers import numerics
from trainers.checks.task import sampler_of_probe
from trainers.memory import free_device_bytes
from trainers.problem import build_probe
from trainers.scoring.heads import heads_of
from trainers.scoring.scorer import attention_scores, scores_without
from trainers.step import Program, score_batch, state_shapes
from trainers.task import Arrays, Probe, Sequences, Task
from trainers.task_data import TaskData
from trainers.tasks import task_of
from trainers.transfer import bytes_of

_BYTES_PER_PAIR = 8  # of one sequence's items, while their exemplars are chosen
_TRACEABLE_ITEMS = 8192  # tracing makes the causal mask, on the host
_SHORT_TOKENS = 512  # up to which a batch's attention takes 134 MB a head


class MemoryLimit(NamedTuple):
    size: int
    where: str  # as in "this machine has"

    @classmethod
    def here(cls) -> "MemoryLimit":
        if (free := free_device_bytes()) is not None:
            return cls(free, "this machine's device has room for")
        return cls.of_host()

    @classmethod
    def of_host(cls) -> "MemoryLimit":
        """Without opening a device, which the driver never does."""
        return cls(psutil.virtual_memory().total, "this machine has")


def format_bytes(size: int) -> str:
    return f"{size / 1e12:,.1f} TB" if size >= 1e12 else f"{size / 1e9:,.1f} GB"


def _worth_checking(
    runs: Iterable[RunSettings], data: TaskData, schedule: Schedule, names: Collection[str]
) -> list[RunSettings]:
    """A check takes a second, so only the largest runs with a user's sequences or long ones."""

    def may_not_fit(run: RunSettings) -> bool:
        task, context = task_of(run, data), run.data.context
        longer = (schedule.eval_ways * schedule.shots(context) + 1) / (context + 1)
        tokens = task.token_count * max(1, longer if task.description.reads_data else 1)
        return tokens > _SHORT_TOKENS or is_custom(run.task.name)

    has_own = not by_name(schedule.probes).keys().isdisjoint(names)
    return _largest([run for run in runs if has_own or may_not_fit(run)], data)


@numerics.pinned()
def check_probes(
    runs: Iterable[RunSettings],
    data: TaskData,
    schedule: Schedule,
    names: Collection[str],
    limit: MemoryLimit,
) -> None:
    """`names` may hold `heads` and `ablations`, and own probes that `schedule` lists."""
    for run in _worth_checking(runs, data, schedule, names):
        task = task_of(run, data.for_training([run]))
        arrays, seen = jax.device_get(task.arrays()), []
        for name, function in _passes(task, run, names):
            batch = _batch_of(run, task, arrays, name, schedule)
            if batch and (batch, function) not in seen:
                seen.append((batch, function))
                _check(run, task, arrays, name, batch, function, limit)


class _Batch(NamedTuple):
    sequences: Sequences  # their shapes alone
    size: int
    known_bytes: int  # needed for certain, without tracing


def _batch_of(
    run: RunSettings, task: Task, arrays: Arrays, name: str, schedule: Schedule
) -> _Batch | None:
    """A long probe is slow to make, so its shapes are worked out from those of two short ones."""
    inherited = task.description.reads_data and name in few_shot.DESCRIPTION.probes
    is_own = name in by_name(schedule.probes) or (is_custom(run.task.name) and not inherited)
    shots = schedule.shots(run.data.context) if task.description.reads_data and not is_own else 1
    few = {"eval_sequences": schedule.eval_ways}
    short = [schedule.model_copy(update=few | {"eval_shots": n}) for n in (1, 2)[:shots]]
    draw = sampler_of_probe(task, name, schedule.eval_sequences)
    probes: list[Probe | None]
    if draw and is_own and name not in by_name(schedule.probes):
        probes = [Probe(jax.eval_shape(draw, arrays))]
    else:
        probes = [build_probe(task, name, arrays, s) for s in ([schedule] if is_own else short)]
    first, last = probes[0], probes[-1]
    if first is None or last is None:
        return None

    def shaped(one: Any, two: Any) -> jax.ShapeDtypeStruct:
        axes = zip(one.shape[1:], two.shape[1:], strict=True)
        shape = first.batch_size, *(a + (b - a) * (shots - 1) for a, b in axes)
        return jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(one.dtype))

    sequences = jax.tree.map(shaped, first.sequences, last.sequences)
    each = bytes_of(sequences) // first.batch_size
    items, model = schedule.eval_ways * shots, run.model
    making = _BYTES_PER_PAIR * items**2
    if items > _TRACEABLE_ITEMS and has_attention_heads(model.arch) and model.depth > 1:
        making = first.batch_size * model.heads * (2 * items) ** 2 * 2  # a layer's attention
    count = first.size if is_own else schedule.eval_sequences
    return _Batch(sequences, first.batch_size, max(each * count, making))


def _check(
    run: RunSettings,
    task: Task,
    arrays: Arrays,
    name: str,
    batch: _Batch,
    function: Callable[..., Any],
    limit: MemoryLimit,
) -> None:
    """`function` takes the arguments of `score_batch`."""
    program = Program.of(run, task).with_kernels().at(0, clamped=True)
    sequences, key, needed = batch.sequences, np.zeros(2, np.uint32), batch.known_bytes
    score, state = jax.jit(functools.partial(function, program)), state_shapes(program, run)
    if needed <= limit.size:
        needed += _peak(score.trace(state, arrays, sequences, key), limit.size - needed)
    if needed > limit.size:
        shapes = (each.shape[1:] for each in jax.eval_shape(task.render, key, arrays, sequences))
        fewer = "fewer shots or ways, or " if task.description.reads_data else ""
        raise InputError(
            f"the probe {name}, with sequences of the shapes {' and '.join(map(str, shapes))}: "
            f"scoring {batch.size} at a time with model.arch={run.model.arch} needs at least "
            f"{format_bytes(needed)} of memory, and {limit.where} {format_bytes(limit.size)}. "
            f"Give it {fewer}shorter sequences."
        )


def _peak(traced: jax.stages.Traced, limit: int) -> int:
    """Or a bound on the same side of `limit`, since only compiling tells the peak, and is slow."""
    steps = list(_equations(traced.jaxpr.jaxpr))
    sizes = [bytes_of([value.aval for value in step.outvars]) for step in steps]
    if sum(sizes) <= limit:  # even if nothing were freed
        return sum(sizes)
    pairs = zip(steps, sizes, strict=True)
    product = max((size for step, size in pairs if step.primitive is dot_general_p), default=0)
    if product > limit:  # which is never fused away
        return product
    usage: Any = traced.lower().compile().memory_analysis()
    return int(usage.temp_size_in_bytes + usage.output_size_in_bytes)


def _largest(runs: list[RunSettings], data: TaskData) -> list[RunSettings]:
    """Of each architecture. Tracing every run would be slow."""
    found = {}
    for arch in dict.fromkeys(run.model.arch for run in runs):
        for size in ("heads", "width", "depth"):
            run = max(
                (run for run in runs if run.model.arch == arch),
                key=lambda run: (
                    task_of(run, data).token_count,
                    getattr(run.model, size),
                    len(clamps_of(run.interventions)),
                ),
            )
            found[run.problem, run.model] = run
    return list(found.values())


def _passes(
    task: Task, run: RunSettings, names: Collection[str]
) -> Iterator[tuple[str, Callable[..., Any]]]:
    yield from ((name, score_batch) for name in names if name not in OF_HEADS)
    about = task.description
    if not OF_HEADS.isdisjoint(names) and (heads := heads_of(Program.of(run, task))):
        if about.scores_heads and heads.patterns:
            yield about.icl.probe, attention_scores
        if ABLATIONS in names:
            yield from ((score.probe, scores_without) for score in about.learning.values())


def _equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    yield from jaxpr.eqns
    for inner in subjaxprs(jaxpr):
        yield from _equations(inner)
