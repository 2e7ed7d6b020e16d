"""A setting's range, as places from 0 to 1."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from search_spaces.settings.sweep import Range


class Axis(NamedTuple):
    low: float
    high: float
    log: bool

    @classmethod
    def of(cls, span: Range) -> Self:
        return cls(span.low, span.high, span.kind == "log_uniform")

    def place(self, values: ArrayLike) -> NDArray[np.float64]:
        scale = np.log if self.log else np.asarray
        low, high = scale([self.low, self.high])
        return np.asarray((scale(values) - low) / (high - low), np.float64)

    def value(self, place: float) -> float:
        if self.log:
            return float(self.low * (self.high / self.low) ** place)
        return float(self.low + (self.high - self.low) * place)
