"""The few-shot task's layers around the backbone. Their logits are float32.

Each label is predicted at its own item, which stands before it. With `every_label` the logits of
all come along a second axis, the query's last.
"""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from search_spaces.tasks.few_shot import Spelling
from trainers.models.network import Network
from trainers.models.resnet import ResNet
from trainers.tasks.head import head

_RULED_OUT = -1e9


def classify(
    net: Network,
    items: Float[Array, "batch items ..."],
    labels: Int[Array, "batch items"],
    outputs: int,
    novel_labels: int,
    every_label: bool,
) -> Float[Array, "batch *items outputs"]:
    """The last item is the query, whose label is not read."""
    batch, encoded = len(labels), _encode(net, items)
    table = net.embedding("label_embedding", outputs + novel_labels)
    pairs = jnp.stack([encoded[:, :-1], net.look_up(table, labels[:, :-1])], axis=2)
    tokens = jnp.concatenate([pairs.reshape(batch, -1, net.width), encoded[:, -1:]], axis=1)
    hidden = net.backbone(tokens)[:, ::2] if every_label else net.backbone(tokens, last_only=True)
    logits = head(net, hidden, table).astype(jnp.float32)
    if not novel_labels:
        return logits
    # A novel label competes only where the context shows it, so training never touches it.
    shown = labels[:, :-1, None] == outputs + np.arange(novel_labels)
    if every_label:  # and only after it has, or the mask would give it away
        shown = jnp.pad(shown, [(0, 0), (1, 0), (0, 0)]).cumsum(axis=1) > 0
    else:
        shown = shown.any(axis=1)
    widths = [(0, 0)] * (shown.ndim - 1) + [(outputs, 0)]
    return logits + jnp.pad(jnp.where(shown, 0, _RULED_OUT), widths)


def spell_out(
    net: Network,
    items: Float[Array, "batch items ..."],
    labels: Int[Array, "batch items"],
    spelling: Spelling,
    every_label: bool,
) -> Float[Array, "batch *items tokens vocabulary"]:
    """The logits of each token of a label, given the tokens before it."""
    encoded = _encode(net, items)
    table = net.embedding("label_embedding", spelling.vocabulary)
    words = net.look_up(table, spelling.spell(labels))
    pairs = jnp.concatenate([encoded[:, :, None], words], axis=2)
    hidden = net.backbone(pairs.reshape(len(labels), -1, net.width)[:, :-1])
    if every_label:
        places = np.arange(labels.shape[1] * (1 + spelling.tokens))
        hidden = hidden[:, places.reshape(labels.shape[1], -1)[:, :-1]]
    else:
        hidden = hidden[:, -spelling.tokens :]
    return head(net, hidden, table).astype(jnp.float32)


def _encode(net: Network, items: Array) -> Float[Array, "batch items width"]:
    flat = items.reshape(-1, *items.shape[2:])
    if flat.ndim == 2:
        encoded = nn.Dense(net.width, name="encoder")(flat)
    else:
        encoded = net.class_for(ResNet)(net.width, name="encoder")(flat, net.training)
    return encoded.reshape(*items.shape[:2], net.width)
