"""The settings under `optimizer`. As with all of a run's, their defaults must never change."""

from collections.abc import Hashable
from typing import Annotated

from pydantic import Field

from search_spaces.settings.fields import AS_COUNT, INT32_MAX, Count, Fraction, Frozen, Real, one_of


class OptimizerSettings(Frozen):
    name: Annotated[str, one_of("adam", "sgd")] = "adam"
    """`adam` or `sgd`."""
    b1: Fraction = 0.9
    """The decay of Adam's first moment, or the momentum of `sgd`."""
    b2: Fraction = 0.999
    """The decay of Adam's second moment."""
    schedule: Annotated[str, one_of("inverse_root", "constant", "cosine")] = "inverse_root"
    """The rate after the warmup: `inverse_root` falls as 1 / √step; or `constant`, or `cosine`. No
    schedule depends on `steps`, so that runs can be extended."""
    decay_steps: Count | None = None
    """The step at which `cosine` reaches zero and stays there. That schedule requires it."""
    max_lr: Annotated[Real, Field(gt=0, le=1e38)] = 3e-4
    """The learning rate at the end of the warmup."""
    warmup_steps: Annotated[Real, Field(ge=0, le=INT32_MAX), AS_COUNT] = 4000.0
    """The steps over which the rate rises linearly from zero."""
    weight_decay: Annotated[Real, Field(ge=0, le=1e38)] = 0.0
    """Decay of all weights, apart from the gradient as in AdamW."""
    clip_norm: Annotated[Real, Field(gt=0, le=1e38)] | None = None
    """If set, the largest global norm that a gradient may have."""

    @property
    def extras(self) -> frozenset[str]:
        """The values that a compiled step has room for only if they differ from the default."""
        return frozenset(self.model_dump(exclude_defaults=True)) - {"max_lr", "warmup_steps"}

    @property
    def shape(self) -> Hashable:
        """Optimizers of one shape differ only in values that are traced."""
        return self.name, self.schedule, self.extras
