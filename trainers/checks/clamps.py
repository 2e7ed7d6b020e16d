"""What a clamp must do before a run may train with it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
from jaxtyping import Array

from search_spaces.errors import InputError
from search_spaces.settings.interventions import INDUCTION
from search_spaces.settings.run import RunSettings, is_custom
from trainers import inspection
from trainers.checks import architecture
from trainers.models.clamps import ReadyClamp, replacements
from trainers.models.network import Network
from trainers.models.taps import CLOSED, HEADS, OpenTaps, axes_of
from trainers.models.variables import STATE
from trainers.scoring.heads import Shapes, tapped_shapes
from trainers.step import Program, State, state_shapes
from trainers.task import Task


def check_clamps(run: RunSettings, task: Task, clamps: Sequence[ReadyClamp]) -> None:
    """Raise `InputError` unless each has something to replace, and leaks nothing."""
    program = Program.of(run, task)
    shapes = tapped_shapes(program)
    for clamp in clamps:
        _check_place(clamp, shapes)

    taps = OpenTaps({})

    def in_training(state: State) -> Any:
        options = {"mutable": STATE, "rngs": {"dropout": jax.random.key(0)}}
        clamped = dataclasses.replace(program, clamps=tuple(clamps))
        return clamped.apply(state, *task.blank_inputs(), training=True, taps=taps, **options)

    jax.eval_shape(in_training, state_shapes(program, run))
    for clamp in (clamp for clamp in clamps if clamp.name not in taps.seen):
        raise InputError(
            f"{clamp.name}: the model exposes this activation in scoring, but not in training, so "
            "it cannot be clamped there. Call trainers.tap on it in both."
        )
    # An own module may give its attention another name, under which nothing masks it.
    for clamp in clamps:
        if callable(clamp.to) or (is_custom(run.model.arch) and clamp.to != INDUCTION):
            module = _backbone_with(clamp, program)
            sizes: dict[str, Any] = {"width": run.model.width, "time": task.token_count}
            said: dict[str, Any] = {"warn": lambda _: None}  # by the check of the model itself
            architecture.check_architecture(module, **sizes, precision=run.precision, **said)


def _check_place(clamp: ReadyClamp, shapes: Shapes) -> None:
    if clamp.name not in shapes:
        raise inspection.unknown(clamp.name, shapes)
    if clamp.heads is not None:
        with_heads = [name for name, shape in shapes.items() if HEADS in axes_of(name, shape)]
        if clamp.name not in with_heads:
            known = inspection.listed(with_heads) or "none of this model"
            raise InputError(f"heads: {clamp.name} has none. These have: {known}.")
        inspection.indices(f"heads of {clamp.name}", clamp.heads, shapes[clamp.name][1])


def _backbone_with(clamp: ReadyClamp, program: Program) -> nn.Module:
    class Clamped(nn.Module):
        @nn.compact
        def __call__(self, x: Array, train: bool) -> Array:
            taps = CLOSED
            if not self.is_initializing():
                taps = CLOSED.with_clamps(replacements([clamp], lambda: None))
            return Network(program.model, x.shape[1], train, taps)(Network.backbone, x)

    Clamped.__name__ = str(clamp)  # by which a refusal calls it
    return Clamped()
