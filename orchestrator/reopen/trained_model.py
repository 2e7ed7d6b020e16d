"""A stored run's model, for a notebook: call it, score it, look inside it and change it."""

import copy
import functools
import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict

from orchestrator.reopen import saved_model
from orchestrator.reopen.run_probes import OtherData, ReadyProbe, RunProbes
from search_spaces.errors import InputError, suggest
from search_spaces.files.keys import check_value
from search_spaces.settings.interventions import INTERVENTIONS, clamps_of
from search_spaces.settings.run import RunSettings, is_custom
from search_spaces.settings.task_description import ABLATIONS, HEADS
from search_spaces.user_code.importing import UserCode
from trainers import inspection, numerics
from trainers.checks.clamps import check_clamps
from trainers.inspection import Change, Passes, chosen_activations, is_traced
from trainers.models.clamps import ReadyClamp
from trainers.models.variables import count_numbers
from trainers.models.weights import WeightNames
from trainers.problem import probe_inputs
from trainers.scoring.heads import Heads, Shapes, heads_of
from trainers.scoring.rows import HeadRow, MetricRow
from trainers.scoring.scorer import Scorer
from trainers.step import Program, State
from trainers.task import Probe
from trainers.transfer import concatenate_batches

if TYPE_CHECKING:
    import plotly.graph_objects as go

Sequences = str | Sequence[Any] | None  # a probe's name, or inputs such as (items, labels)
Method = TypeVar("Method", bound=Callable[..., Any])

_ZERO, _MEAN = "zero", "mean"


def _with_stored_code(method: Method) -> Method:
    @functools.wraps(method)
    def run(self: "TrainedModel", *arguments: Any, **named: Any) -> Any:
        with self._code.importable(), numerics.pinned():
            return method(self, *arguments, **named)

    return cast(Method, run)


class TrainedModel:
    """Call it with the arrays that `probe` gives, for its outputs."""

    def __init__(
        self,
        run: RunSettings,
        state: State,
        probes: RunProbes,
        passes: Passes,
        code: UserCode,
        run_id: str,
        note: str = "",
    ) -> None:
        self._run, self._state, self._probes = run, state, probes
        self._code, self._run_id = code, run_id
        self._name = f"run {run_id} ({note})" if note else f"run {run_id}"
        self._program, self._passes = Program.of(run, probes.task).at(int(state.step)), passes
        self._weight_shapes = _shapes(state.params)
        self._clamped: bool | None = None  # what `with_clamps` was told
        self._changes: tuple[Change, ...] = ()
        self._notes: tuple[str, ...] = ()  # the changes, in words
        self.settings: dict[str, Any] = run.dotted()
        self.step = int(state.step)
        self.params = state.params

    def __repr__(self) -> str:
        model, size = self._run.model, count_numbers(self._state.params)
        shape = f"depth {model.depth}, width {model.width}, {size:,} parameters"
        return f"<{model.arch} of {shape}: {self._caption}>"

    @property
    def weights(self) -> dict[str, Any]:
        """`params` and any other state, by the names that `freeze` and `reset` match."""
        variables = self._current().variables
        return WeightNames(self._run.model, variables).by_name(variables)

    @_with_stored_code
    def __call__(self, *inputs: Any, **named: Any) -> jax.Array:
        given = self._checked(*inputs, **named)
        return self._passes.run(self._program, self._current(), given, self._changes)[0]

    @_with_stored_code
    def probe(
        self,
        name: str | None = None,
        *,
        shots: int | None = None,
        ways: int | None = None,
        data: OtherData | None = None,
    ) -> tuple[np.ndarray, ...]:
        """The inputs that a probe is scored on; by default, the task's probe of ICL."""
        return probe_inputs(*self._named(name, shots, ways, data)[1:])

    @_with_stored_code
    def score(
        self,
        probe: Sequences = None,
        *,
        shots: int | None = None,
        ways: int | None = None,
        data: OtherData | None = None,
    ) -> dict[str, Any]:
        """Each metric of a probe, or of inputs such as `(items, labels)`.

        `data` is another source, or a dict of `data.*` or `task.options.*` settings.
        `heads` and `ablations` give the heads table's columns, as arrays of (layers, heads).
        Where there are clamps, `clamped` says whether any was in place.
        """
        if isinstance(probe, str | None) and not (shots is None and ways is None):
            self._probes.check_size(probe, shots, ways)
        has_clamps = self._program.clamps or clamps_of(self._run.interventions)
        how = {"clamped": bool(self._program.clamps)} if has_clamps else {}
        if isinstance(probe, str) and probe in (HEADS, ABLATIONS):
            scorer, probes = self._for_heads(probe, shots, ways, data)
            return scorer.head_columns(self._probes.sweep.task, probes, probe == ABLATIONS) | how
        ready = self._ready(probe, shots, ways, data)
        [rows] = self._scorer(ready).metric_rows(ready.name, ready.probe)
        return {row.metric: row.value for row in rows} | how

    @_with_stored_code
    def metric_rows(self, ready: ReadyProbe) -> list[MetricRow]:
        """`score` in full, as a store holds it."""
        scorer = self._scorer(ready)
        return scorer.both_ways(lambda each: each.metric_rows(ready.name, ready.probe))[0]

    @_with_stored_code
    def head_rows(self, name: str) -> list[HeadRow]:
        """`score` of `heads` or `ablations`, as a store holds it."""
        scorer, probes = self._for_heads(name)
        task = self._probes.sweep.task
        return scorer.both_ways(lambda each: each.head_rows(task, probes, name == ABLATIONS))[0]

    @_with_stored_code
    def activations(
        self, *inputs: Any, names: str | Iterable[str] | None = None, **named: Any
    ) -> dict[str, Any]:
        """Arrays by name, in the order of the forward pass. `names` may hold *, as `*.pattern`."""
        state, given = self._current(), self._checked(*inputs, **named)
        chosen = inspection.matching(names, self._passes.shapes(self._program, state, given)[0])
        seen = self._passes.run(self._program, state, given, self._changes, chosen)[1]
        return {name: each if is_traced(each) else np.array(each) for name, each in seen.items()}

    @_with_stored_code
    def attention(self, *inputs: Any, **named: Any) -> jax.Array:
        """The attention weights, as (layers, batch, heads, from, to)."""
        seen = self.activations(*inputs, names=self._heads().patterns, **named)
        return jnp.stack(list(seen.values()))

    @_with_stored_code
    def attention_figure(
        self, *inputs: Any, sequence: int = 0, heads: Any = None, **named: Any
    ) -> "go.Figure":
        """Where each head looks in one sequence of the inputs. `heads` are (layer, head)."""
        from analysis.figures.attention import attention  # slow to import

        has, given = self._heads(), self._checked(*inputs, **named)
        [index] = inspection.indices("sequence", [sequence], len(given[0]))
        pairs = np.ndindex(has.layers, has.per_layer) if heads is None else heads
        weights = np.asarray(self.attention(*given))[:, index]
        shown = {pair: weights[pair] for pair in inspection.head_pairs(pairs, self._names()[0])}
        tokens = self._probes.task.tokens(*(each[index] for each in given))
        return attention(shown, tokens, [self._probes.sweep.caption(self._clamped), self._caption])

    @_with_stored_code
    def ablate(
        self,
        heads: Any = None,
        *,
        mlps: Any = None,
        layers: Any = None,
        by: str = _ZERO,
        probe: Sequences = None,
    ) -> Self:
        """A copy without these heads, each (layer, head), and these layers or their MLPs.

        What each adds becomes zero, or with `by="mean"` its mean at each position over `probe`.
        """
        if by not in (_ZERO, _MEAN):
            raise InputError(f"by: {by} is unknown. Choose from: {_ZERO}, {_MEAN}.")
        if probe is not None and by == _ZERO:
            raise InputError(f'probe: is only read with by="{_MEAN}". Add that, or leave it out.')
        removed = inspection.ablations(heads, mlps, layers, self._names()[0])
        if by == _MEAN:
            if any(change.name.endswith(".pattern") for change in removed):
                raise InputError(
                    "by: a mean needs each head's output, which this model does not expose. "
                    'Expose it with tap("heads", x).'
                )
            ready, names = self._ready(probe), tuple(change.name for change in removed)
            batches = self._scorer(ready).on_batches(chosen_activations, ready.probe, names=names)
            seen = concatenate_batches(list(batches))
            means = {name: seen[name][: ready.probe.size].mean(0, keepdims=True) for name in seen}
            removed = [change._replace(value=means[change.name]) for change in removed]
        return self._changed(removed, "zeroed" if by == _ZERO else "at its mean")

    @_with_stored_code
    def patch(self, values: Mapping[str, Any], *, heads: Any = None, positions: Any = None) -> Self:
        """A copy in which these activations are replaced: wholly, or at these heads and positions.

        Each array has the activation's whole shape, with 1 for an axis along which to repeat it.
        """
        return self._changed(
            inspection.patches(values, heads, positions, *self._names()), "patched"
        )

    @_with_stored_code
    def clamp(self, name: str, *, to: Any, heads: Any = None) -> Self:
        """A copy with one more clamp, as a sweep file gives it. `to` may be a function itself."""
        entry = {"clamp": name, "to": 0 if callable(to) else to, "heads": heads}
        entry = {key: np.array(value).tolist() for key, value in entry.items()}
        ready = ReadyClamp.of(*clamps_of(check_value(INTERVENTIONS, [entry])))
        ready = ready._replace(to=to) if callable(to) else ready
        check_clamps(self._run, self._probes.task, [ready])
        changed = self._changed([], "")
        changed._program = replace(self._program, clamps=(*self._program.clamps, ready))
        return changed

    @_with_stored_code
    def with_clamps(self, clamped: bool) -> Self:
        """A copy with its run's clamps in place, or with none. It is loaded with those in force."""
        changed = self._changed([], "")
        changed._program, changed._clamped = self._program.at(self.step, clamped), clamped
        return changed

    @_with_stored_code
    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write `weights` to model.safetensors, and all else that it takes to config.json."""
        if self._changes:
            raise InputError(
                f"save: the files cannot hold an ablation or a patch ({'; '.join(self._notes)}). "
                "Save the model from before it."
            )
        same = jax.tree.map(np.array_equal, self._current().params, self._state.params)
        config = {"run_id": self._run_id, "step": self.step, "edited": not jax.tree.all(same)}
        data = {"name": self._probes.sweep.data_name, "fingerprint": self._probes.data.fingerprint}
        more = {"data": data, "code": {**self._code.local, **self._code.installed}}
        described = saved_model.describe(self._run, self._program, self._current())
        saved_model.write(folder, self.weights, config | more | described, self._program.task)

    @property
    def _caption(self) -> str:
        notes = *map(str, self._program.clamps), *self._notes
        return "; ".join([f"{self._name} at step {self.step:,}", *notes])

    def _changed(self, more: Sequence[Change], how: str) -> Self:
        changed = copy.copy(self)
        changed.params, changed.settings = jax.tree.map(_unshared, self.params), dict(self.settings)
        changed._changes += tuple(more)
        changed._notes += tuple(f"{change.describe()} {how}" for change in more)
        return changed

    def _names(self) -> tuple[Shapes, list[str]]:
        blank = jax.eval_shape(self._probes.task.blank_inputs)
        return self._passes.shapes(self._program, self._current(), blank)

    def _named(
        self, name: str | None, shots: Any = None, ways: Any = None, data: Any = None
    ) -> ReadyProbe:
        ready = self._probes.named(name, shots, ways, data)
        other = self._probes.data if data is None else self._probes.on(data).data
        if other.skipped and other.fingerprint != self._probes.data.fingerprint:
            warnings.warn(other.skipped, stacklevel=1)
        return ready

    def _ready(self, probe: Sequences, *variations: Any) -> ReadyProbe:
        if probe is None or isinstance(probe, str):
            return self._named(probe, *variations)
        if any(each is not None for each in variations):
            raise InputError("shots, ways and data: apply to a named probe, not to given inputs.")
        inputs = probe if isinstance(probe, tuple | list) else [probe]
        return self._probes.of_inputs(self._checked(*inputs))

    def _scorer(self, ready: ReadyProbe) -> Scorer:
        """By the route that scoring takes in training, so that it rounds alike."""
        program = replace(self._program, task=ready.task).with_kernels()
        return self._passes.scorer(program, self._current(), ready.arrays, self._changes)

    def _for_heads(
        self, name: str, shots: Any = None, ways: Any = None, data: Any = None
    ) -> tuple[Scorer, dict[str, Probe]]:
        self._heads(with_patterns=name == HEADS)
        task = self._probes.sweep.task
        if name not in task.optional_probes:
            raise InputError(f"probe: this task does not score {name}. Try {ABLATIONS}.")
        icl = self._named(task.icl.probe, shots, ways, data)
        probes = {task.icl.probe: icl.probe}
        if name == ABLATIONS and task.iwl:
            probes[task.iwl.probe] = self._probes.named(task.iwl.probe, data=data).probe
        return self._scorer(icl), probes

    def _heads(self, with_patterns: bool = True) -> Heads:
        heads, arch = heads_of(self._program), self._run.model.arch
        if heads is None or (with_patterns and not heads.patterns):
            fix = ' Name it in each layer: trainers.tap("pattern", x).' * is_custom(arch)
            raise InputError(f"{arch} has no attention that we can read.{fix}")
        return heads

    def _checked(self, *inputs: Any, **named: Any) -> tuple[Any, ...]:
        """An index out of range gives JAX no error, only other numbers."""
        task = self._probes.task
        try:
            given = inspect.signature(task.predict).bind(None, *inputs, **named).args[1:]
        except TypeError as error:
            raise InputError(
                f"inputs: {error}. Give the arrays that model.probe() gives."
            ) from None
        arrays = tuple(each if is_traced(each) else np.asarray(each) for each in given)
        task.check_inputs(*(np.zeros(x.shape, x.dtype) if is_traced(x) else x for x in arrays))
        return arrays

    def _current(self) -> State:
        """Flax ignores a key that it does not read, such as a misspelt one."""
        given, known = _shapes(self.params), self._weight_shapes
        for key in given.keys() - known.keys():
            raise InputError(f"params: the model has no {key}. {suggest(key, known)}")
        for key, shape in known.items():
            if given.get(key) != shape:
                found = f"has the shape {given[key]}" if key in given else "is missing"
                raise InputError(f"params: {key} {found}. It should be {shape}.")
        return self._state._replace(params=self.params)


def _unshared(weights: Any) -> Any:
    """What can be changed in place is not shared between two models."""
    writable = isinstance(weights, np.ndarray) and weights.flags.writeable
    return weights.copy() if writable else weights


def _shapes(params: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    return {key: np.shape(leaf) for key, leaf in flatten_dict(params, sep="/").items()}
