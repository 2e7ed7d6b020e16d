"""What a user's task or probe must do to stand beside the built-in ones."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from search_spaces.errors import InputError, blame, errors_from
from search_spaces.settings.run import ModelSettings, RunSettings
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.task_description import LOSS, TRAIN, TaskDescription
from search_spaces.user_code.own_probes import by_name
from trainers import numerics
from trainers.checks.digest import same
from trainers.checks.leaks import find_leak, rendered
from trainers.checks.quick_jit import quick_jit
from trainers.models.network import Network
from trainers.models.streams import with_streams
from trainers.problem import build_probe
from trainers.step import (
    Program,
    State,
    loss_and_gradients,
    score_batch,
    state_shapes,
    training_batch,
)
from trainers.task import (
    REGULARISER,
    Arrays,
    Probe,
    Sequences,
    Task,
    probe_key,
    probe_sampler,
    regulariser_of,
)

_BATCH, _PROBE_SIZE = 37, 256  # no other axis is likely to be as long as the batch
_MODEL = ModelSettings(depth=1, width=8, heads=1, embedding_std=1)
_blame = functools.partial(blame, unless=(InputError,))  # a check's own message stands


@numerics.pinned()
def check_task(task: Task) -> None:
    """Raise `InputError` for wrong shapes, a sampler that ignores its key, or an input that gives
    its target away."""
    with errors_from(getattr(task, "__name__", type(task).__name__)):
        if not isinstance(task, Task):
            raise InputError("is not an instance of trainers.Task. Give one, such as MyTask().")
        if not isinstance(getattr(task, "description", None), TaskDescription):
            raise InputError("has no description. Give it a trainers.TaskDescription.")
        _check(task)


@numerics.pinned()
def check_training(task: Task, run: RunSettings) -> None:
    """Raise `InputError` for what fails only in a training step of this run's model, such as an
    `if` on the step, or a regulariser of a weight that it lacks."""
    program = Program.of(run, task)

    def update(state: State, arrays: Arrays) -> Any:
        batch = training_batch(program, arrays, 0, state.step + 1)
        return loss_and_gradients(program, state, arrays, batch, jax.random.key(0))

    with errors_from(type(task).__name__), _blame(f"training {run.model.arch}"):
        scores = jax.eval_shape(update, state_shapes(program, run), task.arrays())[0]
        if run.data.loss == "all" and scores[LOSS].ndim < 2:
            raise InputError(
                "under data.loss=all there should be a loss for every item, but it trains on one "
                "loss for each sequence. In training, predict() should return every item's "
                "logits, and score() a loss of the shape (batch, items)."
            )


@numerics.pinned()
def check_own_probe(task: Task, name: str, run: RunSettings, schedule: Schedule) -> None:
    """Raise `InputError` unless every worker would get the same sequences, and can score them."""
    arrays, code = jax.device_get(task.arrays()), by_name(schedule.probes)[name]
    probe, again = (build_probe(task, name, arrays, schedule) for _ in range(2))
    assert probe is not None
    assert again is not None
    if not same(probe.sequences, again.sequences):
        raise InputError(f"{code}: gives new sequences at each call. Only use `random` to sample.")
    program = Program.of(run, task)
    with errors_from(code), _blame("scoring its sequences"):
        score = functools.partial(score_batch, program)
        jax.eval_shape(score, state_shapes(program, run), arrays, *next(probe.batches()))


def _check(task: Task) -> None:
    with _blame("arrays"):
        arrays = jax.device_get(task.arrays())
        if not same(arrays, task.arrays()):
            raise InputError(
                "arrays() returns different values at each call, so each training process would "
                "get different data. Give its random generator a fixed seed."
            )
    sequences = _check_sampler(task, arrays)
    with _blame("render"):
        inputs = rendered(task, arrays, sequences)
    if not isinstance(inputs, tuple):
        raise InputError("render should return a tuple, which holds the arguments of predict.")
    _check_rows("render", inputs, _BATCH)

    model = _random_model(task, inputs)
    with _blame("predict"):
        outputs = quick_jit(model)(*inputs)
    if not isinstance(outputs, np.ndarray):
        raise InputError(f"predict returned a {type(outputs).__name__}. Return one array.")
    _check_rows("predict", outputs, _BATCH)
    with _blame("score"):
        scores = quick_jit(task.score)(arrays, sequences, outputs)
    _check_scores(task, TRAIN, scores, _BATCH)
    if not np.isfinite(scores[LOSS]).all():
        raise InputError("score gave an untrained model a loss of NaN or infinity.")

    names = [name for name in task.description.probes if name != TRAIN]
    probes = {name: _checked_probe(task, name, arrays, model) for name in names}
    icl, picking = task.description.icl.probe, task.description.picking.probe
    for name, _ in task.description.roles.values():
        if name != TRAIN and probes[name] is None:
            raise InputError(f"the probe {name} has no sequences, and every run needs it.")
    scored, other = probes[icl], probes.get(picking)
    assert scored is not None
    if other and same(scored.sequences, other.sequences):
        raise InputError(
            f"the probes {icl} and {picking} are the same, so the validation score would not be "
            "independent. Sample each from the random key that it is given."
        )
    with _blame("score"):
        leak = find_leak(task, arrays, scored.sequences, model)
    if leak and not task.copies:
        raise InputError(
            f"leaks the target into the input: {leak}. Shift or hide it. "
            "If copying from a fixed place is the task, set `copies = True` in the class."
        )


def _check_sampler(task: Task, arrays: Arrays) -> Sequences:
    """Randomness that is not the key's is frozen on tracing, so it is traced twice."""
    with _blame("sample"):
        once, again = (
            quick_jit(lambda seed, arrays: task.sample(jax.random.key(seed), arrays, _BATCH))
            for _ in range(2)
        )
        first, second, repeated = once(0, arrays), once(1, arrays), again(0, arrays)
    _check_rows("sample", first, _BATCH)
    if same(first, second):
        raise InputError("sample ignores its random key, so every step would get the same batch.")
    if not same(first, repeated):
        raise InputError(
            "sample takes randomness from elsewhere than its key, such as NumPy. That part "
            "would be the same at every step. Use jax.random with the key."
        )
    return first


def _random_model(task: Task, inputs: tuple[np.ndarray, ...]) -> Callable[..., Any]:
    """No weight is zero, since that would hide what an output depends on."""
    lengths = []

    def watch(method: Callable[..., Any], args: Any, named: Any, context: Any) -> Any:
        if context.method_name == "backbone":
            shape = jnp.shape(args[0])
            if len(shape) != 3 or shape[2] != _MODEL.width:
                raise InputError(f"net.backbone got {shape}. Give it (batch, time, net.width).")
            lengths.append(shape[1])
        return method(*args, **named)

    with _blame("predict"), nn.intercept_methods(watch):
        network = Network(_MODEL, task.token_count)
        shapes = jax.eval_shape(lambda x: network.init(jax.random.key(0), task.predict, *x), inputs)
    if not lengths:
        raise InputError("predict never calls net.backbone, so no architecture would be trained.")
    if lengths != [task.token_count]:
        raise InputError(f"token_count is {task.token_count}, but net.backbone got {lengths[0]}.")
    random = np.random.RandomState(0)

    def drawn(low: float, tree: Any) -> Any:
        return jax.tree.map(lambda x: random.uniform(low, 0.5, x.shape).astype(x.dtype), tree)

    variables = {name: drawn(-0.5 if name == "params" else 0.1, v) for name, v in shapes.items()}
    apply = functools.partial(network.apply, jax.device_put(variables), task.predict)
    return jax.jit(lambda *x, **named: with_streams(lambda k: apply(*x, rngs=k, **named), None))


def _checked_probe(task: Task, name: str, arrays: Arrays, model: Any) -> Probe | None:
    method = f"the probe {name}"
    with _blame(method):
        probe = _new_probe(task, name, arrays)
        if probe is None:
            return None
        _check_rows(method, probe.sequences, _PROBE_SIZE)
        if name == task.description.icl.probe:
            again = _new_probe(task, name, arrays)
            if not (again and same(probe.sequences, again.sequences)):
                raise InputError(
                    f"{method} returns different sequences at each call. Take all randomness from "
                    "the key that it is given."
                )

    def scored(arrays: Arrays, sequences: Sequences) -> Any:
        inputs = task.render(jax.random.key(0), arrays, sequences)
        predictors = task.baselines(arrays, sequences, *inputs) if probe.has_baselines else {}
        return task.evaluate(arrays, sequences, inputs, model), predictors

    with _blame(f"scoring {method}"):
        scores, predictors = jax.eval_shape(scored, arrays, probe.sequences)
    _check_scores(task, name, scores, _PROBE_SIZE)
    _check_rows("baselines", predictors, _PROBE_SIZE)
    for predictor in predictors.keys() - task.description.predictors.keys():
        raise InputError(f"baselines gives {predictor}. List it in the description's predictors.")
    return probe


def _new_probe(task: Task, name: str, arrays: Arrays) -> Probe | None:
    """Traced afresh, since that freezes any randomness that is not the key's."""
    if draw := sampler_of_probe(task, name, _PROBE_SIZE):
        return Probe(quick_jit(draw)(arrays))
    probe_sampler.cache_clear()
    return build_probe(task, name, arrays, Schedule(eval_sequences=_PROBE_SIZE))


def sampler_of_probe(task: Task, name: str, size: int) -> Callable[[Arrays], Sequences] | None:
    """What `Task.probe` compiles. None if the task makes its probes in a way of its own."""
    if type(task).probe is not Task.probe:
        return None
    return lambda arrays: task.sample_probe(name, probe_key(name), arrays, size)


def _check_scores(task: Task, probe: str, scores: Any, size: int) -> None:
    if not isinstance(scores, Mapping):
        raise InputError(f"score should return a dict by metric, such as {{'{LOSS}': ...}}.")
    for metric in (*task.metrics_of(probe), *task.chance_reads):
        if metric == REGULARISER and probe == TRAIN and regulariser_of(task):
            continue
        if metric not in scores:
            raise InputError(f"score gives no {metric}, which the probe {probe} has.")
        if (shape := jnp.shape(scores[metric]))[:1] != (size,) or len(shape) > 2:
            raise InputError(
                f"score gave {metric} the shape {shape} for {size} sequences. "
                "Give (batch,) or (batch, positions)."
            )
    with _blame("chance"):
        levels = task.chance(probe, dict.fromkeys(scores, 1.0))
        given = [name for name, level in levels.items() if not np.isnan(float(level))]
    for metric in set(given) - task.description.metrics.keys():
        raise InputError(f"chance gives {metric}, which is not among the description's metrics.")


def _check_rows(method: str, tree: Any, size: int) -> None:
    for leaf in jax.tree.leaves(tree):
        if jnp.shape(leaf)[:1] != (size,):
            raise InputError(
                f"{method} gave an array of the shape {jnp.shape(leaf)} for {size} sequences. "
                "The first axis of each should be the batch."
            )
