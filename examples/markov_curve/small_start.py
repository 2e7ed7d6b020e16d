"""Our transformer, with first weights nearer to those of Park et al. (2024)."""

from trainers import Transformer


class SmallStart(Transformer):
    """Its matrices start with a standard deviation of 0.02, but for the attention's last one."""

    def dense(self, x, outputs, name, variance=1.0):
        return super().dense(x, outputs, name, variance * 0.02**2 * x.shape[-1])
