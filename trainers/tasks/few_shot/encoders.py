"""The paper's ResNet, which turns each image into one token."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from trainers.kernels.cpu.folded_stem import CHANNELS, KERNEL, FoldedStem
from trainers.kernels.cpu.planar_conv import PlanarConv
from trainers.kernels.cpu.planar_norm import EPSILON, MOMENTUM, PlanarNorm


def _conv(planar: bool, channels: int, size: int, stride: int, name: str) -> nn.Module:
    if planar:
        return PlanarConv(channels, size, stride, name=name)
    return nn.Conv(channels, (size, size), stride, use_bias=False, name=name)


def _norm(planar: bool, training: bool, x: Array, name: str, initial_scale: float = 1.0) -> Array:
    if planar:
        return PlanarNorm(len(x), initial_scale, name=name)(x, training)
    norm = nn.BatchNorm(
        use_running_average=not training,
        momentum=MOMENTUM,
        epsilon=EPSILON,
        scale_init=nn.initializers.constant(initial_scale),
        # The one-pass variance cancels badly on images that are nearly all white.
        use_fast_variance=False,
        name=name,
    )
    return jnp.asarray(norm(x))


class Stem(nn.Module):
    @nn.compact
    def __call__(self, x: Float[Array, "n h w c"], training: bool) -> Array:
        x = nn.relu(_norm(False, training, _conv(False, CHANNELS, KERNEL, 2, "conv")(x), "norm"))
        return jnp.asarray(nn.max_pool(x, (3, 3), (2, 2), "SAME"))


class Bottleneck(nn.Module):
    channels: int
    stride: int
    project: bool
    planar: bool  # channels come first and images last

    @nn.compact
    def __call__(self, x: Array, training: bool) -> Array:
        conv, norm = partial(_conv, self.planar), partial(_norm, self.planar, training)
        shortcut = x
        if self.project:
            shortcut = conv(self.channels, 1, self.stride, "shortcut_conv")(x)
            shortcut = norm(shortcut, "shortcut_norm")
        narrow = self.channels // 4
        x = nn.relu(norm(conv(narrow, 1, 1, "conv0")(x), "norm0"))
        x = nn.relu(norm(conv(narrow, 3, self.stride, "conv1")(x), "norm1"))
        x = norm(conv(self.channels, 1, 1, "conv2")(x), "norm2", initial_scale=0.0)
        return nn.relu(x + shortcut)


class Group(nn.Module):
    channels: int
    stride: int
    planar: bool

    @nn.compact
    def __call__(self, x: Array, training: bool) -> Array:
        block = partial(Bottleneck, self.channels, planar=self.planar)
        x = block(self.stride, project=True, name="block0")(x, training)
        return block(1, project=False, name="block1")(x, training)


class ResNet(nn.Module):
    width: int
    for_cpu: bool = False

    @nn.compact
    def __call__(self, images: Float[Array, "n h w c"], training: bool) -> Float[Array, "n width"]:
        x = (FoldedStem if self.for_cpu else Stem)(name="stem")(images, training)
        for index, (channels, stride) in enumerate([(16, 1), (32, 2), (32, 2), (self.width, 2)]):
            x = Group(channels, stride, self.for_cpu, name=f"group{index}")(x, training)
        return x.mean(axis=(1, 2)).T if self.for_cpu else x.mean(axis=(1, 2))
