"""Reading and changing what a trained model computes. Training imports none of it.

What a user asks to replace is checked and kept as a `Change`. `Passes` turns those into edits of
one forward pass.
"""

import fnmatch
import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from search_spaces.errors import InputError, nearest
from trainers.models.taps import (
    BATCH,
    HEADS,
    OF_LAYER,
    TIME,
    Edit,
    Edits,
    axes_of,
    layer_name,
    layers_with,
)
from trainers.scoring.heads import Heads, Shapes
from trainers.scoring.scorer import Compiler, Scorer
from trainers.step import Program, State, activations_on_batch
from trainers.task import Arrays, Inputs, Probe
from trainers.transfer import place


class Change(NamedTuple):
    name: str
    value: Any  # a scalar, or an array whose axes are the activation's or have size 1
    heads: Sequence[int] | None = None
    positions: Sequence[int] | slice | None = None

    def describe(self) -> str:
        parts = {HEADS: self.heads, TIME: self.positions}
        chosen = [f"{axis} {each}" for axis, each in parts.items() if each is not None]
        return self.name + (f" ({', '.join(chosen)})" if chosen else "")

    def edit(self, shape: tuple[int, ...]) -> Edit:
        """For a forward pass in which the activation has this shape."""
        axes, given = axes_of(self.name, shape), np.shape(self.value)
        fits = len(given) == len(shape) and all(
            size in (1, wanted) for size, wanted in zip(given, shape, strict=True)
        )
        if given and not fits:
            raise InputError(
                f"{self.name}: the replacement has the shape {given}, and here the activation is "
                f"({', '.join(axes)}) = {shape}. Give that shape, with 1 for an axis to repeat, "
                "and choose parts with heads= and positions=."
            )
        where = np.ones((1,) * len(shape), bool)
        for axis, chosen in ((HEADS, self.heads), (TIME, self.positions)):
            if chosen is not None:
                place = axes.index(axis)
                mask = np.zeros(shape[place], bool)
                mask[indices(axis, chosen, shape[place])] = True
                where = where & mask.reshape(-1, *(1,) * (len(shape) - place - 1))
        return Edit(where, self.value)


def patches(
    values: Mapping[str, Any], heads: Any, positions: Any, shapes: Shapes, tapped: Iterable[str]
) -> list[Change]:
    """`shapes` are those for one training sequence. What depends on the input is checked later."""
    if not isinstance(values, Mapping) or not values:
        raise InputError(f"patch: give a dict of arrays by name, from {listed(shapes)}.")
    changes = []
    for name, given in values.items():
        if name not in shapes:
            raise unknown(name, shapes)
        if name not in tapped:
            raise InputError(
                f"{name}: what a module sows can be read but not replaced. "
                f"Choose from: {listed(tapped)}."
            )
        value, axes = _as_numbers(name, given), axes_of(name, shapes[name])
        if heads is not None and HEADS not in axes:
            known = listed(each for each in tapped if HEADS in axes_of(each, shapes[each]))
            raise InputError(
                f"heads: {name} has none. These have: {known or 'none of this model'}."
            )
        change = Change(name, value, _heads_of(name, heads, shapes), _listed_if_several(positions))
        sizes = dict(enumerate(value.shape)) if value.ndim == len(axes) else {}
        likely = tuple(
            sizes[place] if axis in (BATCH, TIME) and sizes.get(place, 1) > 1 else usual
            for place, (axis, usual) in enumerate(zip(axes, shapes[name], strict=True))
        )
        knows_length = sizes.get(axes.index(TIME), 1) > 1
        (change if knows_length else change._replace(positions=None)).edit(likely)
        changes.append(change)
    return changes


def ablations(heads: Any, mlps: Any, layers: Any, shapes: Shapes) -> list[Change]:
    """Each with the value 0."""
    found = Heads.among(shapes)
    asked = {
        "heads": (heads, found.outputs if found else ()),
        "mlps": (mlps, layers_with("mlp", shapes)),
        "layers": (layers, layers_with("update", shapes)),
    }
    has = [kind for kind, (_, names) in asked.items() if names]
    fix = f"Give {' or '.join(has)}." if has else "Change its params, or patch it."
    given = [kind for kind, (chosen, _) in asked.items() if chosen is not None]
    for kind in (kind for kind in given if kind not in has):
        raise InputError(f"{kind}: this model has none that can be removed. {fix}")
    if not given:
        raise InputError(f"ablate: nothing is named to remove. {fix}")
    zero, changes = np.float32(0), []
    for layer, of_layer in ({} if heads is None else _by_layer(heads, shapes)).items():
        changes.append(Change(asked["heads"][1][layer], zero, of_layer))
    for kind in (kind for kind in given if kind != "heads"):
        chosen, names = asked[kind]
        changes += [Change(names[each], zero) for each in indices(kind, chosen, len(names))]
    return changes


def head_pairs(heads: Any, shapes: Shapes) -> list[tuple[int, int]]:
    return [(layer, head) for layer, each in _by_layer(heads, shapes).items() for head in each]


def matching(names: str | Iterable[str] | None, shapes: Shapes) -> tuple[str, ...]:
    """The activations of these names, in which * stands for anything."""
    patterns = ["*"] if names is None else [names] if isinstance(names, str) else list(names)
    for pattern in patterns:
        if not fnmatch.filter(shapes, pattern):
            raise unknown(pattern, shapes)
    return tuple(name for name in shapes if any(fnmatch.fnmatch(name, each) for each in patterns))


def indices(what: str, chosen: Any, size: int) -> list[int]:
    """From a number, a slice or several numbers. Negative ones count from the end."""
    if isinstance(chosen, slice):
        return list(range(size))[chosen]
    found = []
    for index in chosen if _is_several(chosen) else [chosen]:
        is_whole = np.ndim(index) == 0 and np.asarray(index).dtype.kind in "iu"
        if not is_whole or not -size <= index < size:
            raise InputError(f"{what}: there is no {index}. Give numbers from 0 to {size - 1}.")
        found.append(operator.index(index) % size)
    return found


def is_traced(value: object) -> bool:
    """As inside a user's `jax.grad`, where only the shape is known."""
    return isinstance(value, jax.core.Tracer)


def _is_several(chosen: Any) -> bool:
    return np.iterable(chosen) and not isinstance(chosen, str)


def _listed_if_several(chosen: Any) -> Any:
    return list(chosen) if _is_several(chosen) else chosen


def _as_numbers(name: str, given: Any) -> Any:
    """A copy, so that the model stays as it is when the user's array changes."""
    if is_traced(given):
        return given
    if given is None or np.asarray(given).dtype.kind in "OSU":
        raise InputError(f"{name}: should be replaced by numbers, not a {type(given).__name__}.")
    return np.array(given, np.float32)


def _depth(shapes: Shapes) -> int:
    return len({found[1] for found in map(OF_LAYER.fullmatch, shapes) if found})


def _by_layer(pairs: Any, shapes: Shapes) -> dict[int, list[int]]:
    if (heads := Heads.among(shapes)) is None:
        raise InputError("heads: give numbers within the layer, not (layer, head).")
    depth, count, found = heads.layers, heads.per_layer, dict[int, list[int]]()
    for pair in pairs if _is_several(pairs) else [pairs]:
        if np.shape(pair) != (2,):
            raise InputError(
                f"heads: give a list of (layer, head), from (0, 0) to ({depth - 1}, {count - 1})."
            )
        [layer] = indices("layer", [pair[0]], depth)
        found.setdefault(layer, []).extend(indices("head", [pair[1]], count))
    return found


def _heads_of(name: str, heads: Any, shapes: Shapes) -> list[int] | None:
    """`heads` are numbers within any layer, or pairs of (layer, head) as `ablate` takes them."""
    heads = _listed_if_several(heads)
    if heads is None:
        return None
    if not (_is_several(heads) and any(map(_is_several, heads))):
        return indices(HEADS, heads, shapes[name][1])
    for layer, own in _by_layer(heads, shapes).items():
        if name.startswith(layer_name(layer, "")):
            return own
    raise InputError(f"heads: none of {heads} is in the layer of {name}.")


def unknown(name: object, shapes: Shapes) -> InputError:
    near = nearest(str(name), shapes)
    hint = f" Did you mean {near[0]}?" if len(near) == 1 else ""
    return InputError(f"{name}: is no activation of this model.{hint} It has {listed(shapes)}.")


def listed(names: Iterable[str]) -> str:
    """With the layers' names once."""
    names = list(names)
    depth = _depth(dict.fromkeys(names, ()))
    short = dict.fromkeys(OF_LAYER.sub(r"layerN.\2", name) for name in names)
    if len(names) - len(short) != (depth - 1) * sum("layerN." in name for name in short):
        return ", ".join(names)  # an own module's layers may differ
    return ", ".join(short) + (f", with N from 0 to {depth - 1}" if depth else "")


def outputs_and_activations(
    program: Program, state: State, inputs: Inputs, edits: Edits, names: tuple[str, ...]
) -> tuple[Array, dict[str, Array]]:
    outputs, tapped, sown = program.apply_with_taps(state, *inputs, edits=edits)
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
        narrowed = jax.dtypes.canonicalize_dtype  # or JAX 0.11 warns of NumPy's 64 bits
        like = tuple(jax.ShapeDtypeStruct(each.shape, narrowed(each.dtype)) for each in inputs)

        def note(state: State, inputs: Inputs) -> None:
            _, tapped, sown = program.apply_with_taps(state, *inputs, edits={})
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
