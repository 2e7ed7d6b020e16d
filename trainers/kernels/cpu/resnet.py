"""The ResNet, on activations with channels first and images last."""

import flax.linen as nn
from jaxtyping import Array, Float

from trainers.kernels.cpu.folded_stem import FoldedStem
from trainers.kernels.cpu.planar import CpuNorm, Planes, convolve
from trainers.kernels.resnet_parts import ConvWeights
from trainers.models.resnet import Bottleneck, ResNet


class CpuBottleneck(Bottleneck):
    def conv(self, x: Planes, channels: int, size: int, stride: int, name: str) -> Planes:
        return convolve(stride, ConvWeights(channels, size, name=name)(len(x)), x)

    def norm(self, x: Planes, training: bool, name: str, initial_scale: float = 1.0) -> Planes:
        return CpuNorm(len(x), initial_scale, name=name)(x, training)


class CpuResNet(ResNet):
    first_block: type[nn.Module] = FoldedStem
    block: type[Bottleneck] = CpuBottleneck

    def pool(self, x: Planes) -> Float[Array, "n width"]:
        return x.mean(axis=(1, 2)).T
