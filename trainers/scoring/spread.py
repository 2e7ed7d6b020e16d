"""How far a probe's mean score could move if its sequences were drawn again."""

import math

import numpy as np
from jaxtyping import Float, Int


def standard_error(
    scores: Float[np.ndarray, " sequences"], units: Int[np.ndarray, "sequences k"] | None = None
) -> tuple[float, int]:
    """The mean's standard error, and the number of independent units that it rests on.

    Where sequences share sampled `units`, it is the jackknife that leaves out one unit at a time,
    and never below the error of independent sequences.
    """
    size = len(scores)
    with np.errstate(invalid="ignore"):  # a score may be infinite
        residuals = scores - scores.mean(dtype=np.float64)
    independent = float(residuals @ residuals) / (size - 1) / size
    if units is None:
        return math.sqrt(independent), size

    count = len(names := np.unique(units))
    memberships = np.unique(np.arange(size)[:, None] * count + np.searchsorted(names, units))
    sequence, unit = np.divmod(memberships, count)
    others = size - np.bincount(unit)
    if not others.all():  # one unit is in every sequence, so together they are one draw
        return math.sqrt(independent * size), count
    shifts = np.bincount(unit, residuals[sequence]) / others
    jackknife = (count - 1) * float(shifts.var())
    # It counts a sequence's own noise once for each of its units, where once is right.
    times_counted = (count - 1) * float(np.mean(size / others - 1))
    return math.sqrt(max(jackknife - (times_counted - 1) * independent, independent)), count
