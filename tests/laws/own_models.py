"""Modules as their users write them. Tests copy this file beside a sweep, as `mine.py`."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

import trainers


def start(*shape):
    """The same first weights, whatever holds them."""
    return jnp.asarray(np.sin(np.arange(np.prod(shape)) ** 2).reshape(shape) / 3, jnp.float32)


class Rotating(nn.Module):
    """With `split`, its complex matrix is kept as two real ones. Adam has a `nu` too."""

    split: bool = False

    @nn.compact
    def __call__(self, x):
        parts = start(2, x.shape[-1], x.shape[-1])
        nu = self.param("nu", lambda _: parts if self.split else parts[0] + 1j * parts[1])
        z = trainers.tap("state", x.cumsum(axis=1) @ (nu[0] + 1j * nu[1] if self.split else nu))
        return x + z.real * z.imag


class Normed(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        hidden = x.cumsum(axis=1) @ self.param("kernel", lambda _: start(*[x.shape[-1]] * 2))
        return x + trainers.tap(
            "update", nn.BatchNorm(not train, momentum=0.5, name="norm")(hidden)
        )


class NormedInNNX(nnx.Module):
    def __init__(self, width, momentum, *, rngs):
        self.kernel = nnx.Param(start(width, width))
        self.norm = nnx.BatchNorm(width, momentum=momentum, rngs=rngs)

    def __call__(self, x):
        return x + trainers.tap("update", self.norm(x.cumsum(axis=1) @ self.kernel[...]))


def noted(module, x, train):
    """Keeps how often it has trained, what it drew last, and a mask that is partly infinite."""
    calls = module.variable("counts", "calls", lambda: 0)
    drawn = module.variable("counts", "drawn", jnp.zeros, 2)
    mask = module.variable("constants", "calls", lambda: jnp.array([0, -jnp.inf]))
    if train:
        calls.value += 1
        keys = (module.make_rng(stream) for stream in ("drop_path", "noise"))
        drawn.value = jnp.stack([jax.random.uniform(key) for key in keys])
    return x * (jnp.exp(mask.value).sum() + drawn.value.sum() / (1 + calls.value))


class Stateful(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        update = noted(self, Normed(name="normed")(x, train), train)
        update = nn.Dropout(0.2, (1, 2), not train, "drop_path")(Rotating(name="turn")(update / 4))
        return x + trainers.tap("output", update)


class StatefulLayer(trainers.Transformer):
    train: bool = False

    def activation(self, x):
        return noted(self, nn.BatchNorm(not self.train, name="norm")(x), self.train)


class Count(nnx.Variable):
    pass


class Block(nnx.Module):
    def __init__(self, width, rngs):
        self.linear = nnx.Linear(width, width, rngs=rngs)
        self.norm = nnx.BatchNorm(width, rngs=rngs)
        self.dropout = nnx.Dropout(0.2, rngs=rngs)

    def __call__(self, x):
        return x + self.dropout(self.norm(self.linear(x.cumsum(axis=1))))


class StatefulInNNX(nnx.Module):
    def __init__(self, width: int, depth: int, *, rngs: nnx.Rngs):
        self.blocks = nnx.List(Block(width, rngs) for _ in range(depth))
        self.projection = jax.random.normal(rngs.params(), (width, width)) / width
        self.order = np.arange(width) % 2 == 0
        self.calls, self.drawn = Count(0), Count(jnp.zeros(2))
        self.own, self.training = nnx.Rngs(0), False

    def __call__(self, x, rngs):
        if self.training:
            self.calls[...] += 1
            self.drawn[...] = jnp.stack([jax.random.uniform(r.noise()) for r in (self.own, rngs)])
        for block in self.blocks:
            x = trainers.tap("output", block(x))
        self.even = nnx.Intermediate(x[..., self.order])
        return x @ self.projection * (1 + self.drawn[...].sum() / (1 + self.calls[...]))
