"""That a user's code computes the same in every process, and each time that JAX traces it.

Randomness that is not JAX's becomes a constant of the traced program. Training, scoring and each
resumption would then have a constant of their own.
"""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from search_spaces.errors import InputError, blame
from search_spaces.settings.run import RunSettings, is_custom
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.segments import segments_of
from search_spaces.settings.task_description import TRAIN
from search_spaces.user_code.importing import UserCode, import_members
from search_spaces.user_code.own_probes import by_name
from trainers import numerics
from trainers.checks.architecture import FIX_RANDOMNESS
from trainers.checks.digest import agree, digest
from trainers.checks.elsewhere import importable_elsewhere
from trainers.checks.quick_jit import traced_once
from trainers.checks.task import sampler_of_probe
from trainers.problem import build_probe, own_probe_inputs
from trainers.step import Program, State, loss_and_gradients, score_batch, training_batch
from trainers.task import Arrays, Task

_BATCH, _PROBE_SIZE = 4, 16
_SHOWN = 3


class _Witness(NamedTuple):
    """Of one run. Each dict is by what a message calls the part."""

    built: dict[str, str]  # digests of what is made outside JAX
    program: str | None  # a hash of all the rest, if it has one
    computed: Callable[[], dict[str, str]]  # digests of that rest, for which it is compiled


@numerics.pinned()
def check_randomness(
    code: UserCode,
    runs: Iterable[RunSettings],
    task_of: Callable[[RunSettings], Task],
    schedule: Schedule,
) -> None:
    """Raise `InputError` for randomness that does not come from a run's seed, where it changes a
    result. `code` has to be importable, and to have passed the other checks."""
    here = {run: _witness(run, task_of(run), schedule) for run in runs}
    with importable_elsewhere(code) as found:
        for name in (name for run in here for name in _named(run, schedule)):
            import_members(name, name.partition(":")[0])
        for run, ours in here.items():
            found.forget_draws()  # one at import shows in the values, if it matters
            theirs = _witness(run, task_of(run), schedule)
            # A coin that is tossed in Python may fall alike twice, so a draw is enough.
            if part := "results" if found.draws else _first_difference(ours, theirs):
                causes = found.draws or found.suspects or ["its cause is not known"]
                raise InputError(
                    f"{_own_names(run, schedule)}: {part} would differ between processes, so "
                    "training, scoring and a resumed run would not share one model and task: "
                    f"{'; '.join(list(dict.fromkeys(causes))[:_SHOWN])}. {FIX_RANDOMNESS} "
                    "Sort a set before you loop over it."
                )


def _named(run: RunSettings, schedule: Schedule) -> list[str]:
    clamps = [getattr(entry, "function", None) or "" for entry in run.interventions]
    return list(filter(is_custom, [run.model.arch, run.task.name, *schedule.probes, *clamps]))


def _own_names(run: RunSettings, schedule: Schedule) -> str:
    return " with ".join(dict.fromkeys(_named(run, schedule)))


def _first_difference(ours: _Witness, theirs: _Witness) -> str | None:
    """Programs may differ and still give the same, as two orders of a sum do."""

    def among(first: dict[str, str], second: dict[str, str]) -> str | None:
        return next((part for part in first if not agree(first[part], second[part])), None)

    if part := among(ours.built, theirs.built):
        return part
    if ours.program and ours.program == theirs.program:
        return None
    return among(ours.computed(), theirs.computed())


def _witness(run: RunSettings, task: Task, schedule: Schedule) -> _Witness:
    with blame(f"{_own_names(run, schedule)}: running it again", unless=(InputError,)):
        arrays = jax.device_get(task.arrays())
        built = {
            f"the probe {name}": own_probe_inputs(task, code, arrays, schedule)
            for name, code in by_name(schedule.probes).items()
        }
        if is_custom(run.task.name):
            built = {"the task's arrays": task.own_arrays()} | _probes(task, arrays) | built
        parts: list[str] = []

        def computed(arrays: Arrays) -> list[Any]:
            found = _computed(run, task, arrays)
            parts[:] = found
            return list(found.values())

        program, values = traced_once(computed, arrays)
    digests = {part: digest(each) for part, each in built.items()}
    return _Witness(digests, program, lambda: dict(zip(parts, map(digest, values()), strict=True)))


def _probes(task: Task, arrays: Arrays) -> dict[str, Any]:
    """Those that the task makes in a way of its own. Of one that it inherits, one is enough."""
    icl, schedule = task.description.icl.probe, Schedule(eval_sequences=_PROBE_SIZE)
    if sampler_of_probe(task, icl, _PROBE_SIZE):
        return {}
    is_inherited = type(task).probe.__module__.startswith("trainers.")
    names = [icl] if is_inherited else [name for name in task.description.probes if name != TRAIN]
    probes = {name: build_probe(task, name, arrays, schedule) for name in names}
    return {f"the probe {name}": probe.sequences for name, probe in probes.items() if probe}


def _computed(run: RunSettings, task: Task, arrays: Arrays) -> dict[str, Any]:
    """A step and a score, with every clamp, in the order in which one part feeds the next."""
    plain = dataclasses.replace(Program.of(run, task), batch_size=_BATCH, precision="float32")
    key, step = jax.random.key(0), jnp.int32(1)
    batch = training_batch(plain, arrays, 0, step)
    first = plain.fresh_variables(key)
    found: dict[str, Any] = {"the training batches": batch, "the first weights": first}
    # Weights that start at zero would hide what they multiply.
    params = jax.tree.map(
        lambda x: x + jnp.sin(jnp.arange(x.size)).reshape(x.shape) / 20, first.params
    )
    state = State(step, jnp.bool(False), params, first.batch_stats, (), {})
    programs = dict.fromkeys(plain.at(segment.start) for segment in segments_of(run))
    passes = [loss_and_gradients(each, state, arrays, batch, key) for each in programs]
    found["the model's outputs"] = plain.apply(state, *batch[0])
    found["the training loss"] = [(scores, kept) for scores, _, kept in passes]
    # As one array, since a gradient that should be zero is all rounding.
    found["the gradients"] = [ravel_pytree(gradients)[0] for _, gradients, _ in passes]
    for name in task.description.probes if is_custom(run.task.name) else ():
        if name != TRAIN and (draw := sampler_of_probe(task, name, _BATCH)):
            found[f"the probe {name}"] = sequences = draw(arrays)
            if name == task.description.icl.probe:
                found["the scores"] = score_batch(plain, state, arrays, sequences, key)
                inputs = task.render(key, arrays, sequences)
                found["the baselines"] = task.baselines(arrays, sequences, *inputs)
    return found
