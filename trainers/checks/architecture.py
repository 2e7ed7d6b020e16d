"""What an architecture must do to stand beside the built-in ones."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import ModifyScopeVariableError
from jaxtyping import ArrayLike

from search_spaces.errors import InputError, describe_error, user_frames
from trainers import numerics
from trainers.checks.digest import same
from trainers.checks.quick_jit import quick_jit
from trainers.models import custom
from trainers.models.streams import Keys, with_streams
from trainers.models.variables import KEPT, STATE, Variables, by_place, in_precision, next_state

FIX_RANDOMNESS = (
    "For something fixed, give a seed, as in np.random.RandomState(0), where it is drawn. For "
    "something new at each step or for each seed, use jax.random with a key that you are given."
)

_BATCH = 3
_BRIEF = 2**21  # input values in all, beyond which running takes longer than compiling well
_LEAK_TOLERANCE = 1e-4  # of the output's size; a convolution by FFT leaks rounding errors

Model = Callable[[ArrayLike], tuple[Any, Any]]  # gives the output, and the state after it


def check_architecture(
    module: Any,
    *,
    width: int = 64,
    time: int = 17,
    precision: str = "float32",
    warn: Callable[[str], None] = warnings.warn,
) -> None:
    """Raise `InputError` unless `module`, of Linen or NNX, maps (batch, time, width) to the same
    shape, causally and repeatably, both when it is scored and when it trains.

    A batch norm may look across the batch and across time in training. `warn` hears of that.
    """
    module = custom.as_linen(module)
    for flag in numerics.unheeded_flags():
        warn(
            f"{flag} is set in this process, and has no effect on a run. So your module may give "
            "other numbers here than in training."
        )
    for argument in custom.unfilled_modes(module):
        warn(
            f"{custom.class_of(module).__name__}: its argument `{argument}` is never set, so it "
            "keeps its default in training and in scoring. If it should say whether the model is "
            "training, rename it to `train`."
        )
    with numerics.as_in_a_run():
        _check(module, width, time, precision, warn)


def _check(
    module: nn.Module, width: int, time: int, precision: str, warn: Callable[[str], None]
) -> None:
    name, random = custom.class_of(module).__name__, np.random.RandomState(0)
    x = random.standard_normal((_BATCH, time, width)).astype(jnp.dtype(precision))
    others = random.standard_normal((time, width))
    first = _initial_variables(name, module, x[:1].astype(np.float32))
    # Weights that start at zero would hide a leak until they have learned.
    noisy = jax.tree.map(
        lambda leaf: np.asarray(leaf + random.normal(0, 0.05, leaf.shape), leaf.dtype), first.params
    )
    variables = Variables(in_precision(noisy, x.dtype), first.batch_stats)
    if has_state := bool(jax.tree.leaves(variables.batch_stats)):  # and so would state
        with _calling(f"{name}, in training", x):
            variables = variables._replace(batch_stats=_model(module, variables, True, x)(x)[1])

    for training, label in ((False, name), (True, f"{name}, in training")):
        model, again = (_model(module, variables, training, x) for _ in range(2))
        with _noting_dropouts() as dropped:
            expected = _output(label, model, x)
        if training and dropped and not any(dropped):
            warn(
                f"{name}: its dropout is off in training too. Give __call__ an argument named "
                "`train`, and give the dropout deterministic=not train."
            )
        if training and custom.class_of(module) is not type(module):
            _check_weights_stay(label, module, variables, x)
        _check_repeated(label, "outputs", expected, _output(label, again, x))
        if not (leak := _leak(model, x, expected, others)):
            continue
        if has_state:
            with _without_batch_norms():
                model = _model(module, variables, training, x)
                leak = _leak(model, x, _output(label, model, x), others)
        if leak:
            own = " Only Flax's own BatchNorm may do so." * (has_state and training)
            raise InputError(f"{label}: {leak}{own}")
        if not training:
            raise InputError(
                f"{name}: its batch norm uses the batch's statistics while the model is scored, so "
                "it would see later positions and other sequences. Take an argument `train`, and "
                "give use_running_average=not train."
            )
        warn(
            f"{name}: in training, its batch norm averages over positions and sequences, so each "
            "output sees a little of what comes later, and `train` scores may be too good. Probes "
            "use its running averages, and see nothing later. LayerNorm has no such leak."
        )


@contextlib.contextmanager
def _calling(name: str, x: np.ndarray) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) and not user_frames(error):
            raise InputError(f"{name}: {error}") from None
        message = f"{name}: calling it on {x.shape} raised {describe_error(error)}"
        if isinstance(error, ModifyScopeVariableError):
            message += ". Change state only in training: take an argument `train`."
        raise InputError(message) from error


def _without_batch_norms() -> contextlib.AbstractContextManager[None]:
    """Each passes its input on, so any leak that is left is another's."""

    def skip(method: Callable[..., Any], arguments: Any, named: Any, context: Any) -> Any:
        module, name = context.module, context.method_name
        if type(module).__call__ is nn.BatchNorm.__call__ and name == "__call__":
            return arguments[0] if arguments else named["x"]
        if custom.class_of(module) is not type(module) and name == "run":
            module.skip_batch_norms(arguments[0])
        return method(*arguments, **named)

    return nn.intercept_methods(skip)


@contextlib.contextmanager
def _noting_dropouts() -> Iterator[list[bool]]:
    """For each call of a Linen dropout that has a rate, whether it was on."""
    dropped: list[bool] = []

    def note(method: Callable[..., Any], arguments: Any, named: Any, context: Any) -> Any:
        result, module = method(*arguments, **named), context.module
        is_dropout = type(module) is nn.Dropout and context.method_name == "__call__"
        if is_dropout and isinstance(module.rate, float) and module.rate > 0:
            dropped.append(result is not (arguments[0] if arguments else named["inputs"]))
        return result

    with nn.intercept_methods(note):
        yield dropped


def _check_weights_stay(name: str, module: nn.Module, variables: Variables, x: np.ndarray) -> None:
    """Linen refuses such a change by itself, and NNX does not."""

    def after_a_pass(variables: Variables) -> Any:
        def with_keys(keys: Keys) -> Any:
            return module.apply(variables.collections(), x, True, rngs=keys, mutable=KEPT)[1]

        return Variables.of(with_streams(with_keys, jax.random.key(0))).params

    large = jax.tree.map(lambda leaf: (leaf * 1000).astype(leaf.dtype), variables.params)  # to clip
    with _calling(name, x):
        after = by_place(quick_jit(after_a_pass)(variables._replace(params=large)))
    for place, before in by_place(large).items():
        if not np.array_equal(before, after[place]):
            raise InputError(
                f"{name}: __call__ changes the weight {place}, which would be lost, since only the "
                "optimizer moves an nnx.Param. Make it an nnx.Variable if it has no gradient. "
                "Otherwise compute the changed value without assigning it."
            )


def _check_repeated(name: str, what: str, first: Any, second: Any) -> None:
    if not same(first, second):
        raise InputError(
            f"{name}: gives other {what} each time that JAX traces it, so training and scoring "
            "would not use one model. It takes randomness from outside JAX, such as np.random, "
            f"or reads something that changes. {FIX_RANDOMNESS}"
        )


def _initial_variables(name: str, module: nn.Module, x: np.ndarray) -> Variables:
    """The program keeps only what the weights depend on. So it is the same after most edits, and
    its outputs are remembered."""

    def initial(x: jax.Array) -> Variables:
        ready, key = custom.in_mode(module, False), jax.random.key(0)
        drawn = Variables.of(ready.init(key, x, False, method=custom.call, mutable=KEPT))
        for place, leaf in by_place(drawn.params).items():
            if not jnp.issubdtype(leaf.dtype, jnp.inexact):
                raise InputError(
                    f"the weight {place} has the type {leaf.dtype}, and so no gradient. Start it "
                    "from floats, or keep it as a variable of another collection than params."
                )
        for place, leaf in by_place(drawn.batch_stats).items():
            if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
                raise InputError(
                    f"keeps a key in {place}, but random keys cannot be stored as state. Call "
                    "self.make_rng whenever you need one."
                )
        return drawn

    with _calling(name, x):
        first, second = (quick_jit(functools.partial(initial))(x) for _ in range(2))
    _check_repeated(name, "first weights", first, second)
    variables: Variables = first
    return variables


def _model(module: nn.Module, variables: Variables, training: bool, x: np.ndarray) -> Model:
    """Each is traced by itself."""

    def apply(variables: Variables, x: ArrayLike) -> tuple[Any, Any]:
        def with_keys(keys: Keys) -> Any:
            options: Any = {
                "method": custom.call,
                "rngs": keys,
                "mutable": STATE if training else [],
            }
            ready = custom.in_mode(module, training)
            return ready.apply(variables.collections(), x, training, **options)

        y, changed = with_streams(with_keys, jax.random.key(0) if training else None)
        return y, next_state(variables.batch_stats, changed) if training else None

    is_brief = x.size * x.shape[1] <= _BRIEF  # it is called once for each position
    compiled = quick_jit(apply, remember=False) if is_brief else jax.jit(apply)
    return functools.partial(compiled, variables)


def _output(name: str, model: Model, x: np.ndarray) -> np.ndarray:
    with _calling(name, x):
        y = model(x)[0]
    if getattr(y, "shape", None) != x.shape:
        returned = getattr(y, "shape", f"a {type(y).__name__}")
        raise InputError(
            f"{name}: returned {returned} for (batch, time, width) = {x.shape}. "
            "Return one array of the input's shape."
        )
    if np.iscomplexobj(y):
        raise InputError(f"{name}: returned complex numbers. Return real ones, such as y.real.")
    if not np.isfinite(y := np.asarray(y, np.float32)).all():
        raise InputError(f"{name}: returned NaN or infinity for standard normal inputs.")
    return y


def _leak(model: Model, x: np.ndarray, expected: np.ndarray, others: np.ndarray) -> str | None:
    """`others` has another token for each position."""
    for position, token in enumerate(others):
        other = np.array(x)
        other[0, position] = token
        change = np.abs(np.asarray(model(other)[0], np.float32) - expected)
        moved = change.max(axis=2) > _LEAK_TOLERANCE * np.abs(expected).max()
        if moved[1:].any():
            return (
                "mixes the sequences of a batch. Check that time is axis 1, and that nothing "
                "reduces over axis 0."
            )
        if moved[0, :position].any():
            return (
                f"leaks from the future: the output at position {moved[0].argmax()} depends on "
                f"the input at position {position}. Mask, or pad on the left only."
            )
    return None
