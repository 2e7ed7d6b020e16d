"""Kernels for one CPU core."""

from trainers.kernels.cpu import linear_attention, recurrent
from trainers.kernels.cpu.resnet import CpuResNet
from trainers.kernels.cpu.transformer import CpuTransformer
from trainers.models.linear_attention import DeltaNet, GatedLinearAttention
from trainers.models.network import Substitutes
from trainers.models.recurrent import GRULayer, LSTMLayer, RNNLayer
from trainers.models.resnet import ResNet
from trainers.models.state_space import StateSpaceLayer
from trainers.models.transformer import TransformerStack

SUBSTITUTES: Substitutes = {
    TransformerStack: CpuTransformer,
    LSTMLayer: recurrent.CpuLSTMLayer,
    RNNLayer: recurrent.CpuRNNLayer,
    GRULayer: recurrent.CpuGRULayer,
    StateSpaceLayer: recurrent.CpuStateSpaceLayer,
    GatedLinearAttention: linear_attention.CpuGatedLinearAttention,
    DeltaNet: linear_attention.CpuDeltaNet,
    ResNet: CpuResNet,
}
