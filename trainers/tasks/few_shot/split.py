"""Which characters train and which are held out. The driver reads this, so it imports no JAX."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Shaped

from search_spaces.settings.run import DataSettings
from trainers.tasks.few_shot.sources.source import Gaussian, Images, Source, Vectors

SPLIT_STREAM = 0


class Inherited(NamedTuple):
    """From stored weights. New ones have neither."""

    seen: Bool[np.ndarray, " characters"] | None = None  # never to be held out
    whitening: tuple[Images | Vectors, DataSettings] | None = None  # what it is fitted to


class Split(NamedTuple):
    """A run's settings, and what `split_classes` gives for them."""

    data: DataSettings
    characters: Int[np.ndarray, " classes"]
    variants: Int[np.ndarray, " classes"]


def split_classes(
    source: Source | int, data: DataSettings, seen: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each class's character and variant. Plain characters rank ahead of their variants.

    `source` may be its number of characters. A Gaussian character is a place in the seed's stream.
    """
    if isinstance(source, Gaussian):
        order = np.arange(data.holdout_classes + data.classes if seen is None else len(seen))
    else:
        characters = source if isinstance(source, int) else len(source.counts)
        order = np.random.RandomState([data.seed, SPLIT_STREAM]).permutation(characters)
    held = (order if seen is None else order[~seen[order]])[: data.holdout_classes]
    training = order[~np.isin(order, held)]
    sides = [(training, np.arange(data.classes)), (held, np.arange(len(held) * data.variants))]
    return (
        np.concatenate([side[rank % len(side)] for side, rank in sides]),
        np.concatenate([rank // len(side) for side, rank in sides]),
    )


def orient(images: Shaped[np.ndarray, "... side side channels"], variant: int) -> np.ndarray:
    """The variant's three bits flip rows, flip columns and transpose: all eight symmetries."""
    images = images[..., ::-1, :, :] if variant & 1 else images
    images = images[..., ::-1, :] if variant & 2 else images
    return images.swapaxes(-3, -2) if variant & 4 else images
