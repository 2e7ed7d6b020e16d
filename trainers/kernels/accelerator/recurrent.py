"""The recurrent layers, without a loop over a short sequence.

In a loop, most kernels only store one position's activations in a stack, or take them out.
"""

import functools
from typing import Any

import jax
from jaxtyping import Array, Float

from trainers.kernels.lstm import hidden_states
from trainers.models.recurrent import GRULayer, LSTMLayer, RNNLayer, Steps
from trainers.models.taps import CLOSED, Step, Taps

_LONGEST_UNROLLED = 32  # the time to compile grows with it


class _Unrolling(Taps):
    def scan(self, step: Step, carry: Any, inputs: Any, *, recompute: bool = False) -> Array:
        if recompute or len(inputs) > _LONGEST_UNROLLED:
            return super().scan(step, carry, inputs, recompute=recompute)
        return jax.lax.scan(functools.partial(step, self), carry, inputs, unroll=True)[1]


def _unless_open(taps: Taps) -> Taps:
    return _Unrolling() if taps is CLOSED else taps


class UnrolledLSTMLayer(LSTMLayer):
    def unroll(self, inputs: Float[Array, "time batch gates"], kernel: Array, taps: Taps) -> Steps:
        if taps is CLOSED:
            return hidden_states(inputs, kernel, len(inputs) <= _LONGEST_UNROLLED)
        return super().unroll(inputs, kernel, taps)


class UnrolledRNNLayer(RNNLayer):
    def __call__(self, x: Steps, taps: Taps = CLOSED) -> Steps:
        return super().__call__(x, _unless_open(taps))


class UnrolledGRULayer(GRULayer):
    def __call__(self, x: Steps, taps: Taps = CLOSED) -> Steps:
        return super().__call__(x, _unless_open(taps))
