"""Whether two sets of exemplars are of one class, where their names do not say.

Only a sample is compared, so the time does not grow with the data.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

_CLASSES, _EXEMPLARS, _SIDE = 256, 32, 21
_MOST_EXEMPLARS = 256  # of a class, where there are few classes

Rows = np.ndarray  # the indices of some exemplars
Item = TypeVar("Item")


def are_same_classes(items: np.ndarray, pairs: Sequence[tuple[Rows, Rows]]) -> bool:
    """Whether the exemplars show that each pair is one class twice.

    If so, the first sets' means resemble the second sets' more than by chance, and about as much
    as they resemble the means of further exemplars of their own.
    """
    if len(pairs) < 2:
        return False
    across, within, by_chance = _compared(items, pairs)
    return across > min(0.75, 3 * by_chance) and across > min(0.75 * within, within - 2 * by_chance)


def are_other_classes(items: np.ndarray, pairs: Sequence[tuple[Rows, Rows]]) -> bool:
    """Whether they show the opposite: each set is a class, and no more like its pair than any."""
    if len(pairs) < 2:
        return False
    across, within, by_chance = _compared(items, pairs)
    return across < min(3 * by_chance, within / 3, within - 3 * by_chance)


def is_more_like_another(
    items: np.ndarray, pairs: Sequence[tuple[Rows, Rows]], others: Sequence[Rows]
) -> bool:
    """Whether the last pair's second set is far nearer to one of `others`, which are of the first
    side, than to its own first. The two sides may differ by a shift."""

    def means(sets: Sequence[Rows]) -> np.ndarray:
        return np.array([_sample(items, rows).mean(axis=0) for rows in sets], np.float64)

    ours, theirs = map(means, zip(*pairs[-_CLASSES:], strict=True))
    last = theirs[-1] - np.median(theirs - ours, axis=0)
    rivals = np.vstack([ours[-1], means(others[-_CLASSES:])])
    own, *distances = np.square((rivals - last) / scale_of(ours)).sum(axis=1)
    return bool(2 * min(distances) < own)


def scale_of(rows: np.ndarray) -> np.ndarray:
    """For each feature, so that no one of them decides."""
    spread = rows.std(axis=0)
    return np.asarray(spread + (np.median(spread) or spread.max() or 1))


def _compared(items: np.ndarray, pairs: Sequence[tuple[Rows, Rows]]) -> tuple[float, float, float]:
    """The resemblance across the pairs, that within one side's sets, and what chance gives."""
    pairs = _some(pairs)
    most = min(_MOST_EXEMPLARS, _CLASSES * _EXEMPLARS // len(pairs))
    ours, theirs = (
        [_sample(items, rows, most) for rows in side] for side in zip(*pairs, strict=True)
    )
    ours, theirs = sorted((ours, theirs), key=lambda side: -sum(map(len, side)))
    scale = scale_of(np.concatenate(ours))
    across, by_chance = _resemblance(list(zip(ours, theirs, strict=True)), scale)
    cuts = [(own, min(len(own) // 2, len(other))) for own, other in zip(ours, theirs, strict=True)]
    within, _ = _resemblance([(own[cut:], own[:cut]) for own, cut in cuts if cut], scale)
    return across, within, by_chance


def are_parts_of_classes(items: np.ndarray, groups: Sequence[Sequence[Rows]]) -> bool:
    """Whether the groups clearly differ, while the sets of one group differ no more than chance
    makes them. This is an analysis of variance."""
    sampled = [[_sample(items, rows) for rows in _some(group, 8)] for group in _some(groups, 64)]
    sets, pooled = [each for group in sampled for each in group], list(map(np.concatenate, sampled))
    in_sets, in_groups, total = map(_scatter, (sets, pooled, [np.concatenate(pooled)]))
    between, within = len(sets) - len(pooled), sum(map(len, sets)) - len(sets)
    if not (between and within and len(pooled) > 1):
        return False
    noise, of_sets = in_sets / within, (in_groups - in_sets) / between
    of_groups = (total - in_groups) / (len(pooled) - 1)
    # The variance that is the sets' own must also be slight beside that of the groups.
    is_slight = 10 * (of_sets - noise) * len(sets) < (of_groups - of_sets) * len(pooled)
    return of_sets < 1.5 * noise and of_groups > 2 * of_sets and is_slight


def look_like_pictures(array: np.ndarray) -> bool:
    """Of (things, a, b). In a picture, neighbouring rows are more alike than distant ones, and so
    are neighbouring columns. Exemplars and features come in no such order."""
    short, long = sorted(array.shape[1:])
    if short < 8 or long > 4 * short or not len(array):
        return False
    if short == long and array.dtype in (np.uint8, np.bool_):
        return True
    some = array[:: 1 + array.size // 2**20].astype(np.float64)

    def change(axis: int, distance: int) -> float:
        lines = np.moveaxis(some, axis, 0)
        with np.errstate(all="ignore"):  # infinity is refused later
            return float(np.square(lines[distance:] - lines[:-distance]).mean())

    return all(change(axis, 1) < 0.7 * change(axis, some.shape[axis] // 3) for axis in (1, 2))


def _some(sequence: Sequence[Item], most: int = _CLASSES) -> Sequence[Item]:
    return sequence[:: 1 + (len(sequence) - 1) // most]


def _sample(items: np.ndarray, rows: Rows, most: int = _EXEMPLARS) -> np.ndarray:
    """As rows of numbers. Pictures are averaged over squares, which forgives small shifts."""
    some = items[rows[:: 1 + (len(rows) - 1) // most]].astype(np.float32)
    if some.ndim > 2:
        square = some.shape[1] // _SIDE
        some = some.reshape(len(some), _SIDE, square, _SIDE, square, -1).mean(axis=(2, 4))
    return np.asarray(some.reshape(len(some), -1)[:, :4096])


def _resemblance(
    pairs: Sequence[tuple[np.ndarray, np.ndarray]], scale: np.ndarray
) -> tuple[float, float]:
    """The correlation of the two sides' means, and its deviation if they are paired at random."""
    if len(pairs) < 2:
        return 0.0, 1.0
    means = np.array([[each.mean(axis=0) for each in pair] for pair in pairs], np.float64) / scale
    first, second = np.moveaxis(means - means.mean(axis=0), 1, 0)
    size = np.linalg.norm(first) * np.linalg.norm(second) or 1
    products = first @ second.T / size
    return float(products.trace()), float(np.linalg.norm(products) / np.sqrt(len(pairs) - 1))


def _scatter(sets: Sequence[np.ndarray]) -> float:
    return float(sum(len(each) * each.var(axis=0, dtype=np.float64).sum() for each in sets))
