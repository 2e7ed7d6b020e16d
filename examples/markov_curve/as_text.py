"""Markov chains, modelled as GPT-2 models text."""

import jax
import jax.numpy as jnp

from trainers import Markov


class AsText(Markov):
    """The states are the first tokens of a `vocabulary`, whose embedding is the output layer too.
    The transformer's matrices start with the standard deviation `std`."""

    vocabulary: int = 676
    std: float = 0.02

    def predict(self, net, states):
        """Log-probabilities, which sum to less than one by what unused tokens are given."""
        table = net.embedding("token_embedding", self.vocabulary)
        hidden = net.backbone(net.look_up(table, states[:, :-1]))
        if net.is_initializing():
            first = net.get_variable("params", "backbone")
            net.put_variable("params", "backbone", jax.tree.map_with_path(self.shrunk, first))
        logits = hidden @ table.T
        return logits[..., : self.states] - jax.nn.logsumexp(logits, axis=-1, keepdims=True)

    def loss(self, outputs, states):
        return -jnp.take_along_axis(outputs, states[:, 1:, None], axis=2)[..., 0]

    def shrunk(self, path, weight):
        """Our matrices start with a standard deviation of 1 / √inputs."""
        return weight * self.std * weight.shape[-2] ** 0.5 if path[-1].key == "kernel" else weight
