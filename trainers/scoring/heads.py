"""Which attention heads a model shows: the transformer's, or those that an own module names."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import jax

from search_spaces.settings.run import RunSettings, is_custom
from trainers.models.custom import own_class
from trainers.models.taps import layer_name, layers_with
from trainers.step import Program, State, state_shapes

Shapes = Mapping[str, tuple[int, ...]]  # of activations, in the order of the forward pass


class Heads(NamedTuple):
    layers: int
    per_layer: int
    patterns: tuple[str, ...]  # the names of its attention weights, if it shows them
    outputs: tuple[str, ...]  # those of the activations that are zeroed to remove a head

    @classmethod
    def among(cls, shapes: Shapes) -> "Heads | None":
        """A head that attends to nothing adds nothing, so its pattern can stand for its output."""
        patterns, heads = (layers_with(part, shapes) for part in ("pattern", "heads"))
        outputs = heads if len(heads) >= len(patterns) else patterns
        if not outputs:
            return None
        shown = patterns if len(patterns) == len(outputs) else ()
        return cls(len(outputs), shapes[outputs[0]][1], shown, outputs)


def heads_of(program: Program) -> Heads | None:
    model = program.model
    if is_custom(model.arch):
        return Heads.among(tapped_shapes(program))
    if model.arch != "transformer":
        return None
    patterns, outputs = (  # known without tracing it
        tuple(layer_name(index, part) for index in range(model.depth))
        for part in ("pattern", "heads")
    )
    return Heads(model.depth, model.heads, patterns, outputs)


def tapped_shapes(program: Program) -> Shapes:
    """Of the activations that can be replaced, for one training sequence."""
    run = RunSettings(model=program.model)
    return _tapped_shapes(Program.of(run, program.task), own_class(program.model))


@functools.lru_cache(32)
def _tapped_shapes(program: Program, own_class: object) -> Shapes:
    shapes: dict[str, tuple[int, ...]] = {}

    def note(state: State) -> None:
        tapped = program.apply_with_taps(state, *program.task.blank_inputs(), edits={})[1]
        shapes.update({name: each.shape for name, each in tapped.items()})

    jax.eval_shape(note, state_shapes(program, RunSettings(model=program.model)))
    return shapes
