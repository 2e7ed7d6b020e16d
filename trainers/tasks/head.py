"""The last layer of a task whose answers are tokens that it also reads."""

import math

import flax.linen as nn
from jaxtyping import Array, Float

from trainers.models.network import Network


def head(
    net: Network,
    hidden: Float[Array, "*rows width"],
    table: Float[Array, "outputs width"],
    largest_scale: float = math.inf,
) -> Float[Array, "*rows outputs"]:
    """A logit for each row of the embedding `table`."""
    if not net.settings.tie_labels:
        return nn.Dense(len(table), name="head")(hidden)
    # Scaled to start like an untied head. A bias would learn which labels are never right.
    return (
        hidden @ table.T * min(float(net.width**-0.5 / net.settings.embedding_std), largest_scale)
    )
