"""The frame of every model: a task's own layers around any backbone."""

from collections.abc import Callable, Mapping
from typing import TypeVar, cast

import flax.linen as nn
import numpy as np
from flax.core import FrozenDict
from jaxtyping import Array, Float

from search_spaces.errors import InputError
from search_spaces.settings.run import ModelSettings, is_custom
from trainers.models import custom
from trainers.models.layers import Layer, LookUp, dropout, layer_norm, residual_variance
from trainers.models.linear_attention import DeltaNet, GatedLinearAttention
from trainers.models.own_taps import tapping
from trainers.models.recurrent import GRULayer, LSTMLayer, RecurrentStack, RNNLayer
from trainers.models.state_space import StateSpaceLayer
from trainers.models.taps import CLOSED, FINAL, OpenTaps, Taps
from trainers.models.transformer import Transformer, TransformerStack

BACKBONE = "backbone"  # its name among the variables

_POSITION_BASE = 30.0  # the authors' value, in place of the usual 10,000
_RECURRENT_LAYERS: dict[str, type[Layer]] = {
    "lstm": LSTMLayer,
    "rnn": RNNLayer,
    "gru": GRULayer,
    "ssm": StateSpaceLayer,
}
_LINEAR_ATTENTIONS: dict[str, type[Transformer]] = {
    "gla": GatedLinearAttention,
    "deltanet": DeltaNet,
}

Module = TypeVar("Module", bound=nn.Module)
Substitutes = Mapping[type[nn.Module], type[nn.Module]]  # each a subclass of its key


def sinusoids(length: int, width: int) -> Float[np.ndarray, "length width"]:
    angles = np.arange(length)[:, None] / _POSITION_BASE ** (np.arange(0, width, 2) / width)
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1).astype(np.float32)


class Network(nn.Module):
    """Computes in the type of its weights and inputs."""

    settings: ModelSettings
    length: int  # of a training sequence, where learned positions end
    training: bool = False
    taps: Taps = CLOSED
    substitutes: Substitutes = FrozenDict()

    @nn.compact
    def __call__(self, predict: Callable[..., Array], *inputs: Array) -> Array:
        return predict(self, *inputs)

    @property
    def width(self) -> int:
        return self.settings.width

    def class_for(self, plain: type[Module]) -> type[Module]:
        """`plain`, or the subclass that computes the same values in its place."""
        return cast(type[Module], self.substitutes.get(plain, plain))

    def embedding(self, name: str, rows: int) -> Float[Array, "rows width"]:
        init = nn.initializers.truncated_normal(self.settings.embedding_std)
        return self.param(name, init, (rows, self.width))

    def look_up(self, table: Float[Array, "rows width"], index: Array) -> Array:
        """`table[index]`, for an index from 0."""
        return self.class_for(LookUp)(parent=None)(table, index)

    def backbone(
        self, tokens: Float[Array, "batch time width"], *, last_only: bool = False
    ) -> Float[Array, "batch *time width"]:
        """Positions, the architecture's layers and the final norm.

        With `last_only`, the output at the last position, which a transformer finds sooner.
        """
        time, tokens = tokens.shape[1], self.taps("embeddings", tokens)
        if self.settings.positions == "sinusoidal":
            tokens += sinusoids(time, self.width).astype(tokens.dtype)
        elif self.settings.positions == "learned":
            if time > self.length:
                raise InputError(
                    f"These sequences have {time} tokens, and learned positions end at "
                    f"{self.length}, as the training sequences did."
                )
            tokens += self.embedding("positions", self.length)[:time]
        hidden, norm = self._layers(tokens, last_only), layer_norm("final_norm")
        if self.taps is CLOSED:
            normed: Array = norm(hidden[:, -1] if last_only else hidden)
            return normed
        normed = self.taps(FINAL, norm(hidden))
        return normed[:, -1] if last_only else normed

    def _layers(self, tokens: Array, last_only: bool) -> Array:
        model = self.settings
        rate = model.dropout if self.training else 0
        tokens = dropout(tokens, rate)
        transformer = custom.transformer_layer(model, self.training)
        if model.arch in _LINEAR_ATTENTIONS:
            transformer = self.class_for(_LINEAR_ATTENTIONS[model.arch])
        if is_custom(model.arch) and not transformer:
            own = custom.build(model, BACKBONE, self.training)
            return custom.call(own, tokens, self.training, self.taps)
        stack: TransformerStack | RecurrentStack
        if transformer:
            kind = self.class_for(TransformerStack)
            stack = kind(model, last_only, rate, transformer, name=BACKBONE)
        else:
            layer = self.class_for(_RECURRENT_LAYERS[model.arch])
            arguments = (rate, residual_variance(model)) if model.arch == "ssm" else (rate,)
            stack = RecurrentStack(layer, model.depth, arguments, name=BACKBONE)
        if isinstance(self.taps, OpenTaps):
            return _layer_by_layer(stack, model.depth, tokens, self.taps)
        return stack(tokens)


def _layer_by_layer(
    stack: TransformerStack | RecurrentStack, depth: int, x: Array, taps: OpenTaps
) -> Array:
    """Training scans over the layers. Here each has names of its own, however it is stored."""
    for index in range(depth):
        tap = taps.of_layer(index)
        x = tap("input", x)
        with tapping(tap, x, of_one_layer=True):
            y = stack.one_layer(index, x, tap)
        update = y - x[:, -y.shape[1] :]
        x = tap("output", y + (tap("update", update) - update))  # exactly y, unless it is edited
    return x
