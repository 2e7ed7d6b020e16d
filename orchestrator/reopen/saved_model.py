"""A loaded model as two files for other tools: its weights, and all else that it needs."""

import hashlib
import inspect
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, cast

import jax
import numpy as np
import safetensors.numpy

from analysis.store.files import Store
from orchestrator.hosts.machine import versions
from search_spaces.errors import InputError
from search_spaces.settings.interventions import INTERVENTIONS, clamps_of
from search_spaces.settings.run import TASK_OPTIONS, RunSettings, is_read
from trainers.models.clamps import ReadyClamp
from trainers.step import Program, State
from trainers.task import Task

WEIGHTS, CONFIG = "model.safetensors", "config.json"
FORMAT = "icl-sweep-model-1"

# What the built-in models compute with, and no setting says.
CONSTANTS = {
    "layer_norm_epsilon": 1e-5,
    "sinusoid_base": 30.0,
    "rotary_base": 10_000.0,
    "activation": "gelu_tanh",
}


def describe(run: RunSettings, program: Program, state: State) -> dict[str, Any]:
    """What the model computes, apart from its weights."""
    task = program.task
    inputs = jax.eval_shape(task.blank_inputs)
    names = list(inspect.signature(task.predict).parameters)[1:]
    names += [f"input{place}" for place in range(len(names), len(inputs))]
    settings = run.dotted() | {TASK_OPTIONS + k: v for k, v in task.options_of(run).items()}
    settings[INTERVENTIONS] = [json.loads(str(entry)) for entry in run.interventions]
    unread = () if task.description.reads_data else ("data.",)
    keys = (key for key in settings if is_read(key, settings) and not key.startswith(unread))
    return {
        "settings": {key: settings[key] for key in keys},
        "constants": CONSTANTS,
        "clamps": _clamps(run, program.clamps),
        "inputs": [{"name": name} | _of_one(x) for name, x in zip(names, inputs, strict=False)],
        "outputs": jax.tree.map(_of_one, jax.eval_shape(program.apply, state, *inputs)),
    }


def _with_entries_of(task: Task, config: Mapping[str, Any]) -> dict[str, Any]:
    """Each class adds its own, so a subclass cannot lose the whitening by leaving out `super`."""
    entries: dict[str, Any] = {"input_transform": []}
    for each in reversed(type(task).__mro__):
        if Task.saved_config.__name__ in vars(each):
            entries |= cast(type[Task], each).saved_config(task)
    where = f"{type(task).__name__}.saved_config"
    for key, value in entries.items():
        if key in config:
            raise InputError(f"{where}: {CONFIG} already has `{key}`. Choose another name.")
        try:
            _as_json({key: value})
        except (AttributeError, TypeError):
            raise InputError(
                f"{where}: `{key}` cannot be written as JSON. Give numbers, text and arrays, or "
                "lists and dicts of them."
            ) from None
    return {**config, **entries}


def write(
    folder: str | os.PathLike[str],
    weights: Mapping[str, Any],
    config: Mapping[str, Any],
    task: Task,
) -> None:
    """The config comes last and names the weights' hash, so a save that was cut short shows."""
    store = Store.at(folder)
    # safetensors copies an array's memory as it lies, whatever its strides.
    data = safetensors.numpy.save({name: np.array(x, order="C") for name, x in weights.items()})
    head = {"format": FORMAT, "weights_sha256": hashlib.sha256(data).hexdigest()}
    text = _as_json(_with_entries_of(task, head | {"saved_with": versions()} | dict(config)))
    try:
        if (old := store.read(CONFIG)) is not None and FORMAT.encode() not in old:
            raise InputError(
                f"{store.describe(CONFIG)} belongs to something else. Save to another folder."
            )
        if old is None and WEIGHTS in store.names():
            raise InputError(
                f"{store.describe(WEIGHTS)} has no {CONFIG} beside it, so it may belong to "
                "something else. Delete it, or save to another folder."
            )
        store.write(WEIGHTS, data)
        store.write(CONFIG, text.encode())
    except OSError as error:
        raise InputError(
            f"{store.location}: cannot save there ({error.strerror or error}). Give another folder."
        ) from None


def _of_one(array: jax.ShapeDtypeStruct) -> dict[str, Any]:
    return {"shape": array.shape[1:], "dtype": array.dtype.name}


def _clamps(run: RunSettings, in_place: Sequence[ReadyClamp]) -> list[dict[str, Any]]:
    own = {ReadyClamp.of(entry): entry.to for entry in clamps_of(run.interventions)}
    found = []
    for clamp in in_place:
        if callable(to := own.get(clamp, clamp.to)):
            raise InputError(
                f"save: {clamp}, a function that the files cannot hold. Save the model from "
                "before that clamp."
            )
        found.append({"clamp": clamp.name, "heads": clamp.heads, "to": to})
    return found


def _as_json(config: Mapping[str, Any]) -> str:
    """A line for each setting, but not for each number of a matrix."""

    def line(value: Any) -> str:
        return json.dumps(value, default=lambda array: array.tolist())

    def block(value: Any, indent: str) -> str:
        if not isinstance(value, Mapping) or not value:
            return line(value)
        rows = (f"{indent}  {line(k)}: {block(v, indent + '  ')}" for k, v in value.items())
        return "{\n" + ",\n".join(rows) + f"\n{indent}}}"

    return block(config, "") + "\n"
