"""The compiled passes of a store's models, which those that are changed from them share too."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from trainers.inspection.changes import Change, Shapes
from trainers.models.taps import Edit, Edits
from trainers.scoring.scorer import Compiler, Scorer
from trainers.step import Program, State, activations_on_batch
from trainers.task import Arrays, Inputs, Probe
from trainers.transfer import place


def outputs_and_activations(
    program: Program, state: State, inputs: Inputs, edits: Edits, names: tuple[str, ...]
) -> tuple[Array, dict[str, Array]]:
    outputs, tapped, sown = program.opened(state, *inputs, edits=edits)
    return outputs, {name: (tapped | sown)[name] for name in names}


def chosen_activations(*arguments: Any, names: tuple[str, ...]) -> dict[str, Array]:
    """Of those of `activations_on_batch`, so that the rest are not computed."""
    seen = activations_on_batch(*arguments)
    return {name: seen[name] for name in names}


class Passes:
    """Not shared between stores, in which one name may stand for different code."""

    def __init__(self) -> None:
        # Without our compiler options, which JAX refuses inside a user's own `grad` or `jit`.
        self._run = jax.jit(functools.partial(outputs_and_activations), static_argnums=(0, 4))
        self._compiler = Compiler()
        self._shapes: dict[tuple[Any, ...], tuple[Shapes, list[str]]] = {}

    def shapes(self, program: Program, state: State, inputs: Inputs) -> tuple[Shapes, list[str]]:
        """Of each activation for such inputs, and the names of those that can be replaced."""
        like = tuple(jax.ShapeDtypeStruct(each.shape, each.dtype) for each in inputs)

        def note(state: State, inputs: Inputs) -> None:
            _, tapped, sown = program.opened(state, *inputs, edits={})
            shapes = {name: each.shape for name, each in (tapped | sown).items()}
            self._shapes[program, like] = shapes, list(tapped)

        if (program, like) not in self._shapes:
            jax.eval_shape(note, state, like)
        return self._shapes[program, like]

    def run(
        self,
        program: Program,
        state: State,
        inputs: Inputs,
        changes: Sequence[Change],
        names: tuple[str, ...] = (),
    ) -> tuple[Array, dict[str, Array]]:
        edits = _edits(changes, self.shapes(program, state, inputs)[0]) if changes else {}
        outputs, seen = self._run(program, state, inputs, edits, names)
        return outputs, {name: seen[name] for name in names}

    def scorer(
        self, program: Program, state: State, arrays: Arrays, changes: Sequence[Change]
    ) -> Scorer:
        def edits_on(probe: Probe) -> Edits | None:
            if not changes:
                return None
            key = np.zeros(2, np.uint32)
            inputs = jax.eval_shape(program.task.render, key, arrays, probe.sequences)
            return _edits(changes, self.shapes(program, state, inputs)[0])

        return Scorer(self._compiler, program, place(state, None), arrays, edits_on)


def _edits(changes: Sequence[Change], shapes: Shapes) -> Edits:
    edits: dict[str, list[Edit]] = {}
    for change in changes:
        edits.setdefault(change.name, []).append(change.edit(shapes[change.name]))
    return edits
