"""The transformer, without a loop over its layers.

In a loop, half of all kernels only store a layer's activations in a stack, or take them out.
"""

from typing import ClassVar

from trainers.models.transformer import TransformerStack


class UnrolledTransformer(TransformerStack):
    unroll: ClassVar[bool] = True
