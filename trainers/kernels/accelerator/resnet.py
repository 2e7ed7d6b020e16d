"""The ResNet, on activations with rows first and images last."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from trainers.kernels.accelerator.convolution import Rows, convolve
from trainers.kernels.accelerator.stem import MatrixStem
from trainers.kernels.resnet_parts import ByChannel, ConvWeights, TwoSumNorm
from trainers.models.resnet import Bottleneck, ResNet


class OnePassNorm(TwoSumNorm):
    @staticmethod
    def total(x: Rows) -> ByChannel:
        return x.sum(axis=(2, 3), keepdims=True).sum(axis=0)

    def moments(self, x: Rows) -> tuple[ByChannel, ByChannel]:
        """Around one of the values, since around zero the variance would cancel."""
        one, count = x[len(x) // 2, :, x.shape[2] // 2, 0, None, None], x[:, 0].size
        mean, square = (self.total(each) / count for each in (x - one, jnp.square(x - one)))
        return one + mean, jnp.maximum(square - jnp.square(mean), 0)


class MatrixBottleneck(Bottleneck):
    @nn.compact
    def __call__(self, x: Rows, training: bool) -> Rows:
        narrow = self.channels // 4
        if self.project and self.stride == 1:  # one product reads the stem's large output once
            sizes = {"shortcut_conv": self.channels, "conv0": narrow}
            both = [ConvWeights(size, 1, name=name)(x.shape[1]) for name, size in sizes.items()]
            shortcut, x = jnp.split(convolve(1, jnp.concatenate(both, 3), x), [self.channels], 1)
        else:
            shortcut = x
            if self.project:
                shortcut = self.conv(x, self.channels, 1, self.stride, "shortcut_conv")
            x = self.conv(x, narrow, 1, 1, "conv0")
        if self.project:
            shortcut = self.norm(shortcut, training, "shortcut_norm")
        x = nn.relu(self.norm(x, training, "norm0"))
        x = nn.relu(self.norm(self.conv(x, narrow, 3, self.stride, "conv1"), training, "norm1"))
        x = self.conv(x, self.channels, 1, 1, "conv2")
        return nn.relu(self.norm(x, training, "norm2", initial_scale=0.0) + shortcut)

    def conv(self, x: Rows, channels: int, size: int, stride: int, name: str) -> Rows:
        return convolve(stride, ConvWeights(channels, size, name=name)(x.shape[1]), x)

    def norm(self, x: Rows, training: bool, name: str, initial_scale: float = 1.0) -> Rows:
        return OnePassNorm(x.shape[1], initial_scale, name=name)(x, training)


class MatrixResNet(ResNet):
    first_block: type[nn.Module] = MatrixStem
    block: type[Bottleneck] = MatrixBottleneck

    def pool(self, x: Rows) -> Float[Array, "n width"]:
        return x.mean(axis=(0, 2)).T
