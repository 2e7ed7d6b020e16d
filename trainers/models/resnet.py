"""The paper's ResNet, which turns each image into one token."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

STEM_CHANNELS, STEM_KERNEL = 64, 7
MOMENTUM, EPSILON = 0.9, 1e-5  # of the batch norms

Images = Float[Array, "n height width channels"]


class Block(nn.Module):
    """Convolutions have no bias, since a batch norm follows each."""

    def conv(self, x: Images, channels: int, size: int, stride: int, name: str) -> Images:
        return nn.Conv(channels, (size, size), stride, use_bias=False, name=name)(x)

    def norm(self, x: Images, training: bool, name: str, initial_scale: float = 1.0) -> Images:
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


class Stem(Block):
    @nn.compact
    def __call__(self, x: Images, training: bool) -> Images:
        x = self.conv(x, STEM_CHANNELS, STEM_KERNEL, 2, "conv")
        x = nn.relu(self.norm(x, training, "norm"))
        return jnp.asarray(nn.max_pool(x, (3, 3), (2, 2), "SAME"))


class Bottleneck(Block):
    channels: int
    stride: int
    project: bool

    @nn.compact
    def __call__(self, x: Images, training: bool) -> Images:
        shortcut = x
        if self.project:
            shortcut = self.conv(x, self.channels, 1, self.stride, "shortcut_conv")
            shortcut = self.norm(shortcut, training, "shortcut_norm")
        narrow = self.channels // 4
        x = nn.relu(self.norm(self.conv(x, narrow, 1, 1, "conv0"), training, "norm0"))
        x = nn.relu(self.norm(self.conv(x, narrow, 3, self.stride, "conv1"), training, "norm1"))
        x = self.conv(x, self.channels, 1, 1, "conv2")
        x = self.norm(x, training, "norm2", initial_scale=0.0)
        return nn.relu(x + shortcut)


class Group(nn.Module):
    block: type[Bottleneck]
    channels: int
    stride: int

    @nn.compact
    def __call__(self, x: Images, training: bool) -> Images:
        x = self.block(self.channels, self.stride, project=True, name="block0")(x, training)
        return self.block(self.channels, 1, project=False, name="block1")(x, training)


class ResNet(nn.Module):
    width: int
    first_block: type[nn.Module] = Stem
    block: type[Bottleneck] = Bottleneck

    @nn.compact
    def __call__(self, images: Images, training: bool) -> Float[Array, "n width"]:
        x = self.first_block(name="stem")(images, training)
        for index, (channels, stride) in enumerate([(16, 1), (32, 2), (32, 2), (self.width, 2)]):
            x = Group(self.block, channels, stride, name=f"group{index}")(x, training)
        return self.pool(x)

    def pool(self, x: Images) -> Float[Array, "n width"]:
        return x.mean(axis=(1, 2))
