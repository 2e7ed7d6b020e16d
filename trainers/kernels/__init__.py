"""Faster ways to the values of the plain models, and the one place where they are chosen.

A kernel is a subclass of a plain module, with the same weights, values and gradients. It overrides
how a part is computed, and need support no transformation but `grad` and `vmap`. Where that hides
an activation, it leaves a pass with open taps to the plain module.
"""

from flax.core import FrozenDict
from jax.sharding import Mesh

from trainers import numerics
from trainers.kernels import cpu
from trainers.models.network import Substitutes

PLAIN, CPU = "plain", "cpu"
SUBSTITUTES: dict[str, Substitutes] = {PLAIN: FrozenDict(), CPU: FrozenDict(cpu.SUBSTITUTES)}


def choose(mesh: Mesh | None) -> str:
    """For this process's device. The CPU's layouts put the batch last, where no mesh splits it."""
    return CPU if mesh is None and numerics.platform() == "cpu" else PLAIN
