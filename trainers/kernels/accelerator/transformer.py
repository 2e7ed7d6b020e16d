"""The transformer, without a loop over its layers.

In a loop, half of all kernels only store a layer's activations in a stack, or take them out.
"""

import flax.linen as nn

from trainers.models.layers import repeat
from trainers.models.transformer import Tokens, TransformerStack


class UnrolledTransformer(TransformerStack):
    @nn.compact
    def __call__(self, x: Tokens) -> Tokens:
        model = self.settings
        if model.depth > 1:
            layer = self.layer(model, self.dropout, name="layers")
            x = repeat(layer, model.depth - 1, x, unroll=True)
        return self.layer(model, self.dropout, self.last_only, name="last_layer")(x)
