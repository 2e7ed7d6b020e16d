"""The layers around the backbone: items and labels in, the query's logits out."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from search_spaces.tasks.few_shot.spelling import Spelling
from trainers.models.network import Network
from trainers.models.resnet import ResNet

_RULED_OUT = -1e9


def classify(
    net: Network,
    items: Float[Array, "batch items ..."],
    labels: Int[Array, "batch items"],
    outputs: int,
    novel_labels: int,
) -> Float[Array, "batch outputs"]:
    """The last item is the query, whose label is not read. The logits are float32."""
    batch, encoded = len(labels), _encode(net, items)
    table = net.embedding("label_embedding", outputs + novel_labels)
    pairs = jnp.stack([encoded[:, :-1], table[labels[:, :-1]]], axis=2)
    tokens = jnp.concatenate([pairs.reshape(batch, -1, net.width), encoded[:, -1:]], axis=1)
    logits = _head(net, net.backbone(tokens, last_only=True), table).astype(jnp.float32)
    if not novel_labels:
        return logits
    # A novel label competes only where the context shows it, so training never touches it.
    shown = (labels[:, :-1, None] == outputs + np.arange(novel_labels)).any(axis=1)
    return logits.at[:, outputs:].add(jnp.where(shown, 0, _RULED_OUT))


def spell_out(
    net: Network,
    items: Float[Array, "batch items ..."],
    labels: Int[Array, "batch items"],
    spelling: Spelling,
) -> Float[Array, "batch tokens vocabulary"]:
    """The logits of each token of the query's label, given the tokens before it."""
    encoded = _encode(net, items)
    table = net.embedding("label_embedding", spelling.vocabulary)
    pairs = jnp.concatenate([encoded[:, :, None], table[spelling.spell(labels)]], axis=2)
    hidden = net.backbone(pairs.reshape(len(labels), -1, net.width)[:, :-1])
    return _head(net, hidden[:, -spelling.tokens :], table).astype(jnp.float32)


def _encode(net: Network, items: Array) -> Float[Array, "batch items width"]:
    flat = items.reshape(-1, *items.shape[2:])
    if flat.ndim == 2:
        encoded = nn.Dense(net.width, name="encoder")(flat)
    else:
        encoded = net.class_for(ResNet)(net.width, name="encoder")(flat, net.training)
    return encoded.reshape(*items.shape[:2], net.width)


def _head(net: Network, query: Array, table: Array) -> Array:
    if not net.settings.tie_labels:
        return nn.Dense(len(table), name="head")(query)
    # Scaled to start like an untied head. A bias would learn which labels are never right.
    return query @ table.T * float(net.width**-0.5 / net.settings.embedding_std)
