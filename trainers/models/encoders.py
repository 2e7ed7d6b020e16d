"""The paper's ResNet, which turns each image into one token."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from trainers.models.folded_stem import CHANNELS, EPSILON, KERNEL, MOMENTUM, FoldedStem


def _conv(channels: int, size: int, stride: int, name: str) -> nn.Conv:
    return nn.Conv(channels, (size, size), stride, use_bias=False, name=name)


def _norm(training: bool, name: str, initial_scale: float = 1.0) -> nn.BatchNorm:
    return nn.BatchNorm(
        use_running_average=not training,
        momentum=MOMENTUM,
        epsilon=EPSILON,
        scale_init=nn.initializers.constant(initial_scale),
        # The one-pass variance cancels badly on images that are nearly all white.
        use_fast_variance=False,
        name=name,
    )


class Stem(nn.Module):
    @nn.compact
    def __call__(self, x: Float[Array, "n h w c"], training: bool) -> Array:
        x = nn.relu(_norm(training, "norm")(_conv(CHANNELS, KERNEL, 2, "conv")(x)))
        return jnp.asarray(nn.max_pool(x, (3, 3), (2, 2), "SAME"))


class Bottleneck(nn.Module):
    channels: int
    stride: int
    project: bool

    @nn.compact
    def __call__(self, x: Float[Array, "n h w c"], training: bool) -> Array:
        shortcut = x
        if self.project:
            shortcut = _conv(self.channels, 1, self.stride, "shortcut_conv")(x)
            shortcut = _norm(training, "shortcut_norm")(shortcut)
        narrow = self.channels // 4
        x = nn.relu(_norm(training, "norm0")(_conv(narrow, 1, 1, "conv0")(x)))
        x = nn.relu(_norm(training, "norm1")(_conv(narrow, 3, self.stride, "conv1")(x)))
        x = _norm(training, "norm2", initial_scale=0.0)(_conv(self.channels, 1, 1, "conv2")(x))
        return nn.relu(x + shortcut)


class Group(nn.Module):
    channels: int
    stride: int

    @nn.compact
    def __call__(self, x: Float[Array, "n h w c"], training: bool) -> Array:
        x = Bottleneck(self.channels, self.stride, project=True, name="block0")(x, training)
        return Bottleneck(self.channels, 1, project=False, name="block1")(x, training)


class ResNet(nn.Module):
    width: int
    for_cpu: bool = False

    @nn.compact
    def __call__(self, images: Float[Array, "n h w c"], training: bool) -> Float[Array, "n width"]:
        x = (FoldedStem if self.for_cpu else Stem)(name="stem")(images, training)
        for index, (channels, stride) in enumerate([(16, 1), (32, 2), (32, 2), (self.width, 2)]):
            x = Group(channels, stride, name=f"group{index}")(x, training)
        return x.mean(axis=(1, 2))
