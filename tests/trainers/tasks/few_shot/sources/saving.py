"""Small data sets whose classes are known, and ways to save them."""

import numpy as np
from PIL import Image

from trainers.tasks.few_shot.sources.loading import open_source


def read(path):
    return open_source(str(path), pixels=True, write_cache=False)


def vectors(classes=6, each=4, features=12, seed=0, centres=0):
    """(classes, exemplars, features). Equal `centres` give the same classes."""
    middle = np.random.RandomState(centres).normal(size=(classes, 1, features))
    noise = np.random.RandomState([seed, centres]).normal(0, 0.3, (classes, each, features))
    return np.float32(middle + noise)


def pictures(classes=4, each=2, seed=0, centres=0):
    """(classes, exemplars, 16, 16), in blocks of 4 × 4."""
    values = vectors(classes, each, 16, seed, centres).reshape(classes, each, 4, 4)
    return np.uint8(np.clip(128 + 40 * values, 0, 255)).repeat(4, axis=2).repeat(4, axis=3)


def rows(array):
    """As X and y."""
    return array.reshape(-1, *array.shape[2:]), np.arange(len(array)).repeat(array.shape[1])


def save_images(folder, array, name="c{c}/{e}.png", **options):
    """`name` is a pattern, or a function, of the class `c` and the exemplar `e`."""
    for c, e in np.ndindex(array.shape[:2]):
        path = folder / (name(c, e) if callable(name) else name.format(c=c, e=e))
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(array[c, e]).save(path, **options)
    return folder


def save_arrays(folder, **arrays):
    np.savez(folder / "data.npz", **arrays)
    return folder / "data.npz"
