"""Our transformer, with the first weights of Arora et al. (2023) and of GPT-2."""

from trainers import Transformer


class SmallWeights(Transformer):
    """Each matrix starts with the standard deviation `std`, where ours has 1 / √inputs."""

    std: float = 0.02

    def dense(self, x, outputs, name, variance=1.0):
        return super().dense(x, outputs, name, variance * self.std**2 * x.shape[-1])

    def self_attention(self, x, tap):
        """As ours without rotary positions, but its last matrix goes through `dense` too."""
        width = x.shape[-1]
        heads = (self.split_heads(self.dense(x, width, name)) for name in ("query", "key", "value"))
        mixed = self.join_heads(self.attend(*heads, tap))
        return self.dense(mixed, width, "out", 1 / (2 * self.settings.depth))
