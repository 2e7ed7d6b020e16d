"""The whole model: items and labels in, the query's logits out."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from search_spaces.settings import ModelSettings
from trainers.models.encoders import ResNet
from trainers.models.recurrent import LSTMLayer, RecurrentStack, RNNLayer
from trainers.models.transformer import Transformer, layer_norm

_POSITION_BASE = 30.0  # the authors' value, in place of the usual 10,000
_RECURRENT_LAYERS: dict[str, type[nn.Module]] = {"lstm": LSTMLayer, "rnn": RNNLayer}


def sinusoids(length: int, width: int) -> Float[np.ndarray, "length width"]:
    angles = np.arange(length)[:, None] / _POSITION_BASE ** (np.arange(0, width, 2) / width)
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1).astype(np.float32)


class Classifier(nn.Module):
    settings: ModelSettings
    outputs: int

    @nn.compact
    def __call__(
        self,
        items: Float[Array, "batch items ..."],
        labels: Int[Array, "batch items"],
        training: bool = False,
    ) -> Float[Array, "batch outputs"]:
        """The last item is the query, whose label is not read."""
        batch, length = labels.shape
        width = self.settings.width
        flat = items.reshape(batch * length, *items.shape[2:])
        if flat.ndim == 2:
            encoded = nn.Dense(width, name="encoder")(flat)
        else:
            encoded = ResNet(width, name="encoder")(flat, training)
        encoded = encoded.reshape(batch, length, width)

        table = self.param(
            "label_embedding",
            nn.initializers.truncated_normal(self.settings.embedding_std),
            (self.outputs, width),
        )
        pairs = jnp.stack([encoded[:, :-1], table[labels[:, :-1]]], axis=2)
        tokens = jnp.concatenate([pairs.reshape(batch, -1, width), encoded[:, -1:]], axis=1)
        tokens += sinusoids(tokens.shape[1], width)

        query = self._backbone()(tokens)[:, -1]
        return nn.Dense(self.outputs, name="head")(layer_norm("final_norm")(query))

    def _backbone(self) -> nn.Module:
        model = self.settings
        if model.arch == "transformer":
            return Transformer(model.depth, model.heads, model.scale_residuals, name="backbone")
        return RecurrentStack(_RECURRENT_LAYERS[model.arch], model.depth, name="backbone")
