"""Building a user's own probe from its function."""

import contextlib
import math
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from search_spaces.errors import InputError, describe_error, suggest
from search_spaces.settings.task_description import TRAIN
from search_spaces.user_code.own_probes import import_probe
from trainers.scoring.constant_answer import best_constant_scores
from trainers.scoring.lineage import Shown, Source, trace
from trainers.task import Arrays, Probe, Task

BuiltIn = Callable[[str], tuple[Probe, Shown] | None]  # a task's probe by name, with its inputs


def build_own_probe(
    task: Task, code: str, arrays: Arrays, built_in: BuiltIn, eval_labels: str
) -> Probe:
    """With the levels and the units of the sequences that it really holds."""
    inputs, used = call_own_probe(task, code, built_in, eval_labels)
    sources = {name: Source(shown, probe.units) for name, (probe, shown) in used.items()}
    lineage = trace(inputs, sources)
    origin = used[lineage.origin][0] if lineage.origin else None
    rows, metrics = lineage.rows, task.metrics_of(code.partition(":")[2])

    with _blame(code):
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
    task: Task, code: str, built_in: BuiltIn, eval_labels: str
) -> tuple[Shown, dict[str, tuple[Probe, Shown]]]:
    """The function gets a way to the inputs of the task's probes and a random generator, and
    returns inputs in the same form. Beside them are the probes that it asked for."""
    used: dict[str, tuple[Probe, Shown]] = {}
    known = [name for name in task.description.probes if name != TRAIN]
    icl = task.description.under_labels(eval_labels).icl.probe

    def inputs_of(name: str = icl) -> Shown:
        if name not in known:
            raise InputError(f"asks for {name}, which is no probe. {suggest(str(name), known)}")
        if (found := used.get(name) or built_in(name)) is None:
            raise InputError(f"asks for {name}, which these settings do not have.")
        used[name] = found
        return tuple(map(np.array, found[1]))  # copies, which the function may change

    function = import_probe(code)
    random = np.random.RandomState(zlib.crc32(code.partition(":")[2].encode()))
    with _blame(code):
        inputs = _like_blank(task, function(inputs_of, random))
        task.check_inputs(*inputs)
    return inputs, used


def _each_once(rows: np.ndarray, size: int) -> bool:
    return np.array_equal(np.sort(rows), np.arange(size))


@contextlib.contextmanager
def _blame(code: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{code}: {error}") from None
    except Exception as error:
        raise InputError(f"{code}: raised {describe_error(error)}") from error


def _like_blank(task: Task, returned: Any) -> Shown:
    """In the types of the task's own inputs. Lengths may differ from theirs."""
    blank = jax.eval_shape(task.blank_inputs)
    inputs = tuple(map(np.asarray, returned if isinstance(returned, tuple | list) else [returned]))
    if [each.ndim for each in inputs] != [each.ndim for each in blank]:
        wanted = ", ".join(str(("batch", *each.shape[1:])).replace("'", "") for each in blank)
        got = ", ".join(str(each.shape) for each in inputs) if returned is not None else None
        raise InputError(f"returned {got}. Return arrays like those that it is given: {wanted}.")
    if len(sizes := sorted({len(each) for each in inputs})) > 1 or sizes[0] < 2:
        raise InputError(f"returned {sizes} sequences. Give each array as many, and at least 2.")
    for number, (each, like) in enumerate(zip(inputs, blank, strict=True), start=1):
        if not np.can_cast(each.dtype, like.dtype, "same_kind") or not np.isfinite(each).all():
            raise InputError(f"array {number} should hold finite values of the type {like.dtype}.")
    return tuple(each.astype(like.dtype) for each, like in zip(inputs, blank, strict=True))
