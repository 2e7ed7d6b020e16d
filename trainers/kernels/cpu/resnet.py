"""The ResNet, on activations with channels first and images last."""

import flax.linen as nn
from jaxtyping import Array, Float

from trainers.kernels.cpu.folded_stem import FoldedStem
from trainers.kernels.cpu.planar import PlanarConv, PlanarNorm, Planes
from trainers.models.resnet import Bottleneck, ResNet


class PlanarBottleneck(Bottleneck):
    def conv(self, x: Planes, channels: int, size: int, stride: int, name: str) -> Planes:
        return PlanarConv(channels, size, stride, name=name)(x)

    def norm(self, x: Planes, training: bool, name: str, initial_scale: float = 1.0) -> Planes:
        return PlanarNorm(len(x), initial_scale, name=name)(x, training)


class CpuResNet(ResNet):
    first_block: type[nn.Module] = FoldedStem
    block: type[Bottleneck] = PlanarBottleneck

    def pool(self, x: Planes) -> Float[Array, "n width"]:
        return x.mean(axis=(1, 2)).T
