"""What JAX_DISABLE_JIT and JAX_DEBUG_NANS do to a run under `--local`.

They reach the model's training and scoring only. Probes and baselines stay compiled, and keep the
NaNs that stand for "not known".
"""

import contextlib
import math
from collections.abc import Iterator, Sequence

from jax.sharding import Mesh

from search_spaces.settings.run import RunSettings
from trainers import numerics
from trainers.pack import Pack
from trainers.problem import Problem
from trainers.scoring.rows import MetricRow
from trainers.task import Probe


class DebuggedPack(Pack):
    """A pack of one run.

    JAX would blame a NaN on the whole training loop. So the run trains as usual, to the usual
    values, and only the step that went wrong is taken again, one operation at a time.
    """

    def __init__(
        self, runs: Sequence[RunSettings], problem: Problem, mesh: Mesh | None, flags: set[str]
    ) -> None:
        self._usual_flags = flags & {numerics.DISABLE_JIT}
        self._seeks_nans = numerics.DEBUG_NANS in flags
        with self._as_usual():
            super().__init__(runs, problem, mesh)

    def compile(self) -> None:
        if not self._usual_flags:
            super().compile()

    def train_until(self, step: int) -> None:
        before = self.states
        with self._as_usual():
            super().train_until(step)
        if self._seeks_nans and any(self.diverged):
            (last,), after = self.steps, self.states
            self.states = before
            with self._as_usual():
                super().train_until(last - 1)
            with self._raising_at_a_nan(f"in training step {last:,}"):
                super().train_until(last)
            self.states = after  # it only overflowed, which is a divergence like any other

    def score(self, name: str, probe: Probe) -> list[list[MetricRow]]:
        with self._as_usual():
            rows = super().score(name, probe)
        if self._seeks_nans and any(math.isnan(row.value) for row in rows[0]):
            with self._raising_at_a_nan(f"on the probe {name}"):
                super().score(name, probe)
        return rows

    def _as_usual(self) -> contextlib.AbstractContextManager[None]:
        return numerics.debugging(self._usual_flags)

    @contextlib.contextmanager
    def _raising_at_a_nan(self, where: str) -> Iterator[None]:
        try:
            with numerics.debugging({numerics.DISABLE_JIT, numerics.DEBUG_NANS}):
                yield
        except FloatingPointError as error:
            error.add_note(f"This was {where}. Without JAX_DEBUG_NANS, a NaN is a stored result.")
            raise
