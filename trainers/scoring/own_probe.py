"""Building a user's own probe from its function, with what a constant answer scores on it."""

import contextlib
import functools
import math
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from search_spaces.errors import InputError, blame, errors_from, suggest
from search_spaces.settings.run import ModelSettings
from search_spaces.settings.task_description import LOSS, TRAIN
from search_spaces.user_code.own_probes import import_probe
from trainers import numerics
from trainers.models.network import Network
from trainers.scoring.lineage import HostInputs, Source, trace_lineage
from trainers.task import Arrays, Probe, Scores, Sequences, Task

# From a name to the task's probe, with its inputs.
FindProbe = Callable[[str], tuple[Probe, HostInputs] | None]

_MODEL = ModelSettings(depth=1, width=8, heads=1)  # only the shape of its outputs is read
_ITERATIONS = 200
_ROUNDING = 1e-3  # by which a perfect answer's loss may pass its bound
_SAMPLING = 0.1  # the share by which a probe's level may miss its distribution's


def build_own_probe(
    task: Task, code: str, arrays: Arrays, built_in: FindProbe, eval_labels: str
) -> Probe:
    """With the levels and the units of the sequences that it really holds."""
    inputs, used = call_own_probe(task, code, built_in, eval_labels)
    sources = {name: Source(shown, probe.units) for name, (probe, shown) in used.items()}
    lineage = trace_lineage(inputs, sources)
    origin = used[lineage.origin][0] if lineage.origin else None
    rows, metrics = lineage.rows, task.metrics_of(code.partition(":")[2])

    with _errors_of(code):
        probe = task.probe_of(arrays, *inputs)._replace(origin=lineage.origin)
        originals = None
        if origin and rows is not None:
            originals = jax.tree.map(lambda column: column[rows], origin.sequences)
        probe = task.derived(probe, originals)._replace(units=lineage.units, draws=lineage.draws)
        if origin and rows is not None and lineage.unchanged and _each_once(rows, origin.size):
            assert lineage.origin is not None
            metrics = tuple(set(metrics) - set(task.metrics_of(lineage.origin)))
            probe = probe._replace(has_baselines=origin.has_baselines)
            if (rows == np.arange(origin.size)).all():
                probe = origin._replace(origin=lineage.origin)
        found = best_constant_scores(task, arrays, probe, inputs, built_in) if metrics else {}
    return probe._replace(constants={name: found.get(name, math.nan) for name in metrics})


def call_own_probe(
    task: Task, code: str, built_in: FindProbe, eval_labels: str
) -> tuple[HostInputs, dict[str, tuple[Probe, HostInputs]]]:
    """The function gets a way to the inputs of the task's probes and a random generator, and
    returns inputs in the same form. Beside them are the probes that it asked for."""
    used: dict[str, tuple[Probe, HostInputs]] = {}
    known = [name for name in task.description.probes if name != TRAIN]
    icl = task.description.under_labels(eval_labels).icl.probe

    def inputs_of(name: str = icl) -> HostInputs:
        if name not in known:
            raise InputError(f"asks for {name}, which is not a probe. {suggest(str(name), known)}")
        if (found := used.get(name) or built_in(name)) is None:
            raise InputError(f"asks for {name}, which these settings do not have.")
        used[name] = found
        return tuple(map(np.array, found[1]))  # copies, which the function may change

    function = import_probe(code)
    random = np.random.RandomState(zlib.crc32(code.partition(":")[2].encode()))
    with _errors_of(code):
        inputs = _like_blank(task, function(inputs_of, random))
        task.check_inputs(*inputs)
    return inputs, used


def _each_once(rows: np.ndarray, size: int) -> bool:
    return np.array_equal(np.sort(rows), np.arange(size))


@contextlib.contextmanager
def _errors_of(code: str) -> Iterator[None]:
    with blame(f"{code}:", unless=(InputError,)), errors_from(code):
        yield


def _like_blank(task: Task, returned: Any) -> HostInputs:
    """In the types of the task's own inputs. Lengths may differ from theirs."""
    blank = jax.eval_shape(task.blank_inputs)
    inputs = tuple(map(np.asarray, returned if isinstance(returned, tuple | list) else [returned]))
    if [each.ndim for each in inputs] != [each.ndim for each in blank]:
        wanted = ", ".join(str(("batch", *each.shape[1:])).replace("'", "") for each in blank)
        got = ", ".join(str(each.shape) for each in inputs) if returned is not None else None
        raise InputError(f"returned {got}. Return arrays like those that it is given: {wanted}.")
    if len(sizes := sorted({len(each) for each in inputs})) > 1 or sizes[0] < 2:
        raise InputError(
            f"returned {sizes} sequences. Every array should hold the same number of sequences, "
            "and at least 2."
        )
    for number, (each, like) in enumerate(zip(inputs, blank, strict=True), start=1):
        if not np.can_cast(each.dtype, like.dtype, "same_kind") or not np.isfinite(each).all():
            raise InputError(f"array {number} should hold finite values of the type {like.dtype}.")
    return tuple(each.astype(like.dtype) for each, like in zip(inputs, blank, strict=True))


def best_constant_scores(
    task: Task, arrays: Arrays, probe: Probe, inputs: HostInputs, built_in: FindProbe
) -> Mapping[str, float]:
    """By metric, those of the best answer that ignores its sequence."""
    if (given := task.constant_scores(probe.sequences)) is not None:
        return given
    found, metrics = _fitted(task, arrays, probe, inputs), task.description.metrics
    name = probe.origin or task.description.icl.probe

    def stricter(scores: Mapping[str, float], by: float) -> dict[str, float]:
        stated = task.chance(name, scores) if scores else {}
        return {
            metric: float(level)
            for metric, level in stated.items()
            if metric in scores
            and metrics[metric].oriented(level - scores[metric]) > by * abs(scores[metric])
        }

    # A task may set chance beyond any constant answer even on its own probe, as where a guess can
    # be copied from the context. That bar is not lowered.
    if (stated := stricter(found, 0)) and (usual := built_in(name)):
        meant = stricter(_fitted(task, arrays, *usual), _SAMPLING)
        found |= {metric: level for metric, level in stated.items() if metric in meant}
    return found


def _fitted(task: Task, arrays: Arrays, probe: Probe, inputs: HostInputs) -> dict[str, float]:
    """The scores of the one output that has the lowest loss on all the sequences. Empty if none
    with a possible loss is found."""
    from scipy.optimize import minimize  # slow to import

    network = Network(_MODEL, task.token_count)
    init = functools.partial(network.init_with_output, jax.random.key(0), task.predict)
    shape = jax.eval_shape(init, *inputs)[0].shape

    def scored(answer: Array, arrays: Arrays, sequences: Sequences, shown: Any) -> Any:
        outputs = jnp.broadcast_to(answer.reshape(shape[1:]), shape)
        loss = task.score(arrays, sequences, outputs)[LOSS].mean()
        scores: Scores = task.evaluate(arrays, sequences, shown, lambda *_, **__: outputs)
        return loss, {name: jnp.mean(each) for name, each in scores.items()}

    compiled = numerics.jit(jax.value_and_grad(scored, has_aux=True))
    fixed = jax.device_put((arrays, probe.sequences, inputs))

    def loss_and_slope(answer: np.ndarray) -> tuple[float, np.ndarray]:
        (loss, _), slope = compiled(answer.astype(np.float32), *fixed)
        return float(loss), np.asarray(slope, np.float64)

    options = {"maxiter": _ITERATIONS, "gtol": 0, "ftol": 0}  # until float32 shows no gain
    start = np.zeros(int(np.prod(shape[1:])))
    best = minimize(loss_and_slope, start, jac=True, method="L-BFGS-B", options=options).x
    (loss, means), slope = compiled(best.astype(np.float32), *fixed)
    if not (np.isfinite(loss) and np.isfinite(slope).all()):
        return {}
    lowest = task.description.metrics[LOSS].low
    if lowest is not None and loss < lowest - _ROUNDING:  # outputs that no model could give
        return {}
    return {name: float(mean) for name, mean in means.items()}
