"""Kernels for a GPU or a TPU, where the bytes moved and the kernels launched bound a step."""

from trainers.kernels.accelerator import recurrent
from trainers.kernels.accelerator.look_up import ProductLookUp
from trainers.kernels.accelerator.resnet import MatrixResNet
from trainers.kernels.accelerator.transformer import UnrolledTransformer
from trainers.kernels.delta_rule import ChunkedDeltaNet
from trainers.models.layers import LookUp
from trainers.models.linear_attention import DeltaNet
from trainers.models.network import Substitutes
from trainers.models.recurrent import GRULayer, LSTMLayer, RNNLayer
from trainers.models.resnet import ResNet
from trainers.models.transformer import TransformerStack

SUBSTITUTES: Substitutes = {
    TransformerStack: UnrolledTransformer,
    LSTMLayer: recurrent.UnrolledLSTMLayer,
    RNNLayer: recurrent.UnrolledRNNLayer,
    GRULayer: recurrent.UnrolledGRULayer,
    DeltaNet: ChunkedDeltaNet,
    ResNet: MatrixResNet,
    LookUp: ProductLookUp,
}
