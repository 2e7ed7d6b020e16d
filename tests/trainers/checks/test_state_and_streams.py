"""What the check of an architecture makes of batch norm, other state, streams and NNX."""

import contextlib

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from search_spaces.errors import InputError
from trainers import check_architecture, numerics
from trainers.models.nnx_module import FromNNX
from trainers.models.streams import with_streams

SIZES = {"width": 4, "time": 3}
slow = pytest.mark.slow


class Doing(nn.Module):
    action: object

    @nn.compact
    def __call__(self, x, train=False):
        return self.action(self, x, train)


class InNNX(nnx.Module):
    def __init__(self, action):
        self.norm, self.action, self.calls = nnx.BatchNorm(4, rngs=nnx.Rngs(0)), action, 0
        self.dropout, self.begun = nnx.Dropout(0.5, rngs=nnx.Rngs(0)), False

    def __call__(self, x, train):
        return self.action(self, self.norm(x), train)


def normed(_, x, train):
    return nn.BatchNorm(not train)(x)


def peeking(_, x, train):
    return x + train * x[:, -1:]


def keeping(first, then):
    def action(self, x, train):
        kept = self.variable("memory", "kept", first, x)
        if train:
            kept.value = then(kept.value, x)
        return x

    return action


def peeking_once_trained(self, x, train):
    steps = self.variable("memory", "steps", lambda: 0)
    if train:
        steps.value += 1
    return x + steps.value * x[:, -1:]


def counting_in_python(self, x, _):
    self.calls += 1
    return x


@pytest.mark.parametrize(
    "module", [Doing(normed), pytest.param(InNNX(lambda _, x, __: x), marks=slow)]
)
def test_a_batch_norm_passes_with_a_warning(module):
    with pytest.warns(UserWarning, match="in training, its batch norm averages over positions"):
        check_architecture(module, **SIZES)


@slow
@pytest.mark.parametrize(
    ("module", "message"),
    [
        (Doing(lambda *a: peeking(a[0], normed(*a), a[2])), "in training: leaks from the future"),
        (InNNX(peeking), "InNNX, in training: leaks from the future"),
        (InNNX(lambda self, x, _: self.norm(x, False)), "statistics while the model is scored"),
        (Doing(peeking_once_trained), "Doing: leaks from the future"),
        (Doing(keeping(lambda x: x, lambda _, x: x)), r"memory.kept starts as .*\(1, 3, 4\), and"),
        (Doing(keeping(lambda _: 0, lambda _, x: x.mean())), "starts as int32.*becomes real"),
        (Doing(keeping(lambda _: jax.random.key(0), None)), "keeps a key in memory.kept"),
        (Doing(lambda self, x, _: x + self.sow("losses", "l", x.sum())), "losses.l.1 is added"),
        (Doing(lambda _, x, __: nn.Dropout(0.5, deterministic=False)(x)), "dropout is on while"),
        (Doing(lambda self, x, _: x * self.param("n", lambda _: jnp.array(1))), "n has .* int32"),
        (Doing(lambda _, x, __: x * 1j), "returned complex numbers"),
        (Doing(lambda _, x, train: x + train * np.random.rand()), "training: gives other outputs"),
        (Doing(lambda s, x, _: x * s.param("w", lambda _: np.random.rand(4))), "first weights"),
        (InNNX(counting_in_python), "sets calls, which would be lost"),
        (InNNX(lambda self, x, _: setattr(self, "begun", True) or x), "sets begun, which would"),
        (InNNX(lambda self, x, _: self.dropout(x, deterministic=False)), "dropout is on while"),
        (Doing(lambda _, x, __: nn.Dropout(0.5, (), False, "drop_path")(x)), "dropout is on while"),
        (Doing, "is not a Flax module. Give an instance"),
    ],
)
def test_what_would_not_train_as_written_is_refused(module, message):
    with pytest.raises(InputError, match=message):
        check_architecture(module, **SIZES, warn=pytest.fail)


class Eager(nnx.Module):
    """NNX runs a constructor outside `jit`, so people take JAX's arrays for plain numbers there."""

    def __init__(self, width, depth, rngs):
        self.rates = jnp.linspace(0, 0.1, depth).tolist()
        roots = np.linalg.eigvals(jnp.diag(jnp.arange(width) + 1.0))
        self.roots, self.linear = nnx.Param(roots.real), nnx.Linear(width, width, rngs=rngs)

    def __call__(self, x):
        return self.linear(x * self.roots[...]) * self.rates[-1]


@slow
def test_an_nnx_constructor_may_read_the_values_of_its_arrays():
    module = FromNNX.of_class(Eager, {"width": 4, "depth": 2}, None)
    start = jax.jit(lambda key: module.init_with_output(key, jnp.ones((1, 3, 4)), False))
    (y, first), (_, other) = (start(jax.random.key(seed)) for seed in (0, 1))
    kernel = first["params"]["linear"]["kernel"]
    assert (kernel != other["params"]["linear"]["kernel"]).all()
    np.testing.assert_allclose(y[0, 0], np.arange(1, 5) @ kernel * 0.1, atol=1e-6)
    scored = jax.jit(lambda x: module.apply(first, x, False))(jnp.ones((1, 3, 4)))
    np.testing.assert_allclose(scored, y, atol=1e-6)


class WithArrays(nnx.Module):
    def __init__(self, rngs):
        self.fixed, self.total = jax.random.normal(rngs.params()), jnp.zeros(())

    def __call__(self, x):
        self.total += x.sum()
        return x * self.fixed


def test_an_nnx_modules_bare_arrays_are_state_under_jit_and_in_a_pack():
    module = FromNNX.of_class(WithArrays, {}, None)

    def one_step(seed):
        first = module.init(jax.random.key(seed), jnp.ones(3), False)
        return module.apply(first, jnp.ones(3), False, mutable=True)

    y, after = jax.jit(jax.vmap(one_step))(np.arange(2))
    assert y[0, 0] != y[1, 0]
    np.testing.assert_array_equal(after["state"]["fixed"], y[:, 0])
    np.testing.assert_array_equal(after["state"]["total"], [3, 3])


class Unheard(nn.Module):
    @nn.compact
    def __call__(self, x, is_train=False, return_attention=False):
        return x * (1 + is_train)


@slow
def test_a_mode_under_a_name_that_we_do_not_fill_is_warned_of():
    check_architecture(Unheard(), **SIZES, warn=(heard := []).append)
    assert ["`is_train` is never set" in each for each in heard] == [True]


@slow
@pytest.mark.parametrize("around", [contextlib.nullcontext, numerics.pinned])  # as with --local
def test_a_notebooks_jax_settings_are_warned_of_and_do_not_reach_the_check(around):
    seen, heard = set(), []
    with jax.enable_x64(), around():
        module = Doing(lambda _, x, __: seen.add(jnp.ones(1).dtype.name) or x)
        check_architecture(module, **SIZES, warn=heard.append)
    assert (seen, ["jax_enable_x64" in each for each in heard]) == ({"float32"}, [True])


def drawn(action, key):
    apply = Doing(action).apply
    return jax.jit(lambda: with_streams(lambda keys: apply({}, jnp.zeros(3), rngs=keys), key))()


def test_a_stream_has_its_own_name_so_that_a_scan_can_split_it():
    def over_time(self, x, _):
        def step(module, carry, _):
            return carry, jax.random.uniform(module.make_rng("noise"))

        return nn.scan(step, split_rngs={"params": False, "noise": True})(self, (), x)[1]

    assert len(set(drawn(over_time, jax.random.key(1)).tolist())) == 3


def test_scoring_has_a_key_only_for_a_stream_that_is_drawn_from():
    def having(self, *_):
        self.make_rng("features")
        return self.has_rng("features"), self.has_rng("noise")

    assert drawn(having, None) == (True, False)
    assert drawn(having, jax.random.key(1)) == (True, True)
