"""Faster ways to the values of the plain models, and the one place where they are chosen.

A kernel is a subclass of a plain module, with the same weights, values and gradients. It overrides
how a part is computed, and need support no transformation but `grad` and `vmap`. Where that hides
an activation, it leaves a pass with open taps to the plain module. `cpu/` and `accelerator/` each
hold a set, and the modules beside them what both use.
"""

import hashlib
import inspect
import sys

import flax.linen as nn
from flax.core import FrozenDict
from jax.sharding import Mesh

from trainers import numerics
from trainers.kernels import accelerator, cpu
from trainers.models import layers
from trainers.models.network import Substitutes

PLAIN, CPU, ACCELERATOR = "plain", "cpu", "accelerator"

# The text of each plain model that its kernels were written for. A kernel would hide an edit of a
# method that it overrides, so an edited model trains as it stands until its digest is put here.
WRITTEN_FOR = {
    "trainers.models.layers": "83c07732aef1",
    "trainers.models.linear_attention": "a7104dcf2c8d",
    "trainers.models.recurrent": "596c0b1a63ed",
    "trainers.models.resnet": "64ceb9539bb0",
    "trainers.models.state_space": "bcb4abc48f95",
    "trainers.models.transformer": "7fd0c12415d0",
}


def source_digest(plain: type[nn.Module]) -> str:
    """Of its file, and those of the models that it extends."""
    homes = (each.__module__ for each in plain.__mro__ if each.__module__ in WRITTEN_FOR)
    extended = (home for home in homes if home not in (plain.__module__, layers.__name__))
    files = [plain.__module__, *dict.fromkeys(extended), layers.__name__]
    text = "".join(inspect.getsource(sys.modules[name]) for name in files)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _of_unedited_models(substitutes: Substitutes) -> Substitutes:
    unedited = (each for each in substitutes if source_digest(each) == WRITTEN_FOR[each.__module__])
    return FrozenDict({plain: substitutes[plain] for plain in unedited})


SUBSTITUTES: dict[str, Substitutes] = {
    PLAIN: FrozenDict(),
    CPU: _of_unedited_models(cpu.SUBSTITUTES),
    ACCELERATOR: _of_unedited_models(accelerator.SUBSTITUTES),
}


def choose(mesh: Mesh | None) -> str:
    """For this process's device. The CPU's layouts put the batch last, where no mesh splits it."""
    if numerics.platform() != "cpu":
        return ACCELERATOR
    return CPU if mesh is None else PLAIN
