"""Finding exemplars again in another data set, once they were rounded or compressed."""

import numpy as np

from trainers.tasks.few_shot.sources.likeness import Rows, scale_of

_NEAR = 0.05  # of the distance at which a row usually lies from the mean
_DIRECTIONS = 8  # in which neighbours are sought. With fewer features, many are near by chance


def near_copies(ours: np.ndarray, theirs: np.ndarray) -> tuple[Rows, Rows]:
    """Those of our rows that are one of theirs, rounded or compressed, and which one each is."""
    from scipy.spatial import KDTree  # slow to import

    if ours.shape[1] != theirs.shape[1] or ours.shape[1] < _DIRECTIONS:
        return np.zeros(0, int), np.zeros(0, int)
    some = theirs[:: 1 + len(theirs) // 4096].astype(np.float64)
    centre, scale = some.mean(axis=0), scale_of(some)
    radius = _NEAR * np.sqrt((some / scale).var(axis=0).sum())
    directions = np.random.RandomState(0).normal(size=(ours.shape[1], _DIRECTIONS))
    directions /= scale[:, None] * np.sqrt(_DIRECTIONS)  # which keeps distances, roughly

    def projected(rows: np.ndarray) -> np.ndarray:
        return np.concatenate([(part - centre) @ directions for part in _in_parts(rows)])

    tree = KDTree(projected(theirs))
    distances, nearest = tree.query(projected(ours), 2, distance_upper_bound=2 * radius)
    # Where the rows lie that close together anyway, nearness shows nothing.
    found = np.flatnonzero(4 * distances[:, 0] < distances[:, 1])
    gaps = ((ours[part] - theirs[nearest[part, 0]]) / scale for part in _in_parts(found))
    found = found[np.concatenate([np.linalg.norm(each, axis=1) for each in gaps]) < radius]
    return found, nearest[found, 0]


def _in_parts(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, 1 + len(rows) // 4096)
