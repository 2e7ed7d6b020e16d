"""The recurrent and state-space layers on a CPU."""

from jaxtyping import Array, Float

from trainers.kernels.cpu.dense import CpuLayer
from trainers.kernels.lstm import hidden_states
from trainers.models.recurrent import GRULayer, LSTMLayer, RNNLayer, Steps
from trainers.models.state_space import StateSpaceLayer
from trainers.models.taps import CLOSED, Taps


class CpuRNNLayer(CpuLayer, RNNLayer):
    pass


class CpuGRULayer(CpuLayer, GRULayer):
    pass


class CpuStateSpaceLayer(CpuLayer, StateSpaceLayer):
    pass


class CpuLSTMLayer(CpuLayer, LSTMLayer):
    def unroll(self, inputs: Float[Array, "time batch gates"], kernel: Array, taps: Taps) -> Steps:
        if taps is CLOSED:
            return hidden_states(inputs, kernel, False)
        return super().unroll(inputs, kernel, taps)
