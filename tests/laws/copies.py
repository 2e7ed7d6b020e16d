"""A user's task and architecture that copy built-in ones.

A lab's modules import them from here, so that they are the same classes in every command, and
compile once.
"""

from pathlib import Path

import numpy as np

from trainers.kernels.cpu.recurrent import CpuRNNLayer
from trainers.models.recurrent import RecurrentStack
from trainers.tasks.regression import Regression

POOL_SEED = "pool_seed.txt"


class CopiedRegression(Regression):
    def arrays(self):
        """The file's number is added, since a `set` may change the seed too."""
        pool = super().arrays()
        return pool._replace(seed=pool.seed + np.int32(Path(POOL_SEED).read_text()))


class CopiedRNN(RecurrentStack):
    layer: type = CpuRNNLayer  # as the built-in trains here; the plain layer rounds otherwise
    depth: int = 1
