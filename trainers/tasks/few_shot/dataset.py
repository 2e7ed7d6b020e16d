"""A source with a run's data settings applied: the features and the frequencies.

Draws here use NumPy's `RandomState`, whose streams are frozen across releases, so that a stored
sweep keeps its classes and probes when it is extended years later.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Float, Int, Shaped, UInt32

from search_spaces.settings.run import DataSettings
from trainers.tasks.few_shot.sources.source import (
    Gaussian,
    Images,
    Source,
    Vectors,
    resized,
    shrinking_matrix,
)
from trainers.tasks.few_shot.split import SPLIT_STREAM, Inherited, orient, split_classes

GAUSSIAN_NOISE_OF_ALL = 1.0

_FEWEST_ROWS = 4096


class Dataset(NamedTuple):
    """Classes are numbered by rank; the held-out ones follow the training classes."""

    items: Shaped[ArrayLike, "items ..."]  # float features, or images with white at 255
    first_item: Int[ArrayLike, " classes"]
    item_count: Int[ArrayLike, " classes"]
    variant: Int[ArrayLike, " classes"] | None  # still to be applied to images
    noise: Float[ArrayLike, "..."] | None  # a scale, or a matrix that mixes standard normals
    thresholds: UInt32[ArrayLike, " training_classes"]  # cumulative frequencies, out of 2**32
    p_bursty: Float[ArrayLike, ""]


_NOTHING = Inherited()


def class_frequencies(data: DataSettings) -> Float[np.ndarray, " training_classes"]:
    weights = np.arange(1, data.classes + 1, dtype=np.float64) ** -data.zipf
    return np.asarray(weights / weights.sum())


def build_dataset(source: Source, data: DataSettings, inherited: Inherited = _NOTHING) -> Dataset:
    cumulative = np.minimum(np.cumsum(class_frequencies(data)) * 2**32, 2**32 - 1)
    variant = None
    character, variants = split_classes(source, data, inherited.seen)
    if isinstance(source, Gaussian):
        items, noise = _gaussian_classes(data, character)
        first, count = np.arange(len(items)), np.ones(len(items))
    else:
        first = (np.cumsum(source.counts) - source.counts)[character]
        count = source.counts[character]
        noise = np.asarray(data.variation) if isinstance(data.variation, float) else None
        if data.features is None and isinstance(source, Vectors):
            items = source.features
        elif data.features is None:
            assert isinstance(source, Images)
            assert source.pixels is not None
            items = resized(source.pixels, data.image_size)
            variant = variants.astype(np.int32) if data.augment else None
        else:
            mean, whiten = fit_whitening(*(inherited.whitening or (source, data)))
            drawings = _drawings(source, character, variants)
            items = np.concatenate(
                [((each - mean) @ whiten).astype(np.float32) for each in drawings]
            )
            first = np.cumsum(count) - count
            noise = None if noise is None else noise * _pixel_noise(source, whiten)
    return Dataset(
        items=items,
        first_item=first.astype(np.int32),
        item_count=(count if data.variation == "all" else np.ones_like(count)).astype(np.int32),
        variant=variant,
        noise=None if noise is None else noise.astype(np.float32),
        thresholds=cumulative.astype(np.uint32),
        p_bursty=np.float32(data.p_bursty),
    )


def with_zipf(dataset: Dataset, classes: int, zipf: Float[jax.Array, ""]) -> Dataset:
    """For a traced exponent. It sums from the rarest class, which float32 would else lose."""
    ranks = jnp.arange(1.0, np.size(dataset.thresholds) + 1)
    from_here = jax.lax.cumsum(jnp.where(ranks <= classes, ranks**-zipf, 0), reverse=True)
    rarer = jnp.append(from_here[1:], 0) / from_here[0]
    return dataset._replace(thresholds=~(rarer * 2.0**32).astype(jnp.uint32))


def padded(dataset: Dataset, data: DataSettings) -> Dataset:
    """Shared labels give all class counts one model. With rows that are never drawn their arrays
    have few shapes too, so that a new count is seldom compiled."""
    if not data.labels:
        return dataset
    classes = np.size(dataset.first_item)
    rows = max(_FEWEST_ROWS, _power_of_two(classes))

    def pad(array: ArrayLike, size: int = rows) -> np.ndarray:
        array = np.asarray(array)
        return np.pad(array, [(0, size - len(array))] + [(0, 0)] * (array.ndim - 1), "edge")

    items = np.asarray(dataset.items)
    if data.features:  # otherwise they are the whole source's
        items = pad(items, _power_of_two(math.ceil(rows * len(items) / classes)))
    return dataset._replace(
        items=items,
        first_item=pad(dataset.first_item),
        item_count=pad(dataset.item_count),
        variant=None if dataset.variant is None else pad(dataset.variant),
        thresholds=pad(dataset.thresholds),
    )


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _gaussian_classes(
    data: DataSettings, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    assert data.features is not None
    random = np.random.RandomState([data.seed, SPLIT_STREAM])
    stream = random.standard_normal((places.max() + 1, data.features))
    sigma = float(
        {"single": 0, "all": GAUSSIAN_NOISE_OF_ALL}.get(str(data.variation), data.variation)
    )
    norm = np.hypot(1, sigma)
    centres = stream[places] / norm
    return centres.astype(np.float32), np.asarray(sigma / norm) if sigma else None


def _drawings(
    source: Images | Vectors, characters: np.ndarray, variants: np.ndarray
) -> Iterator[Float[np.ndarray, "exemplars inputs"]]:
    """Those of each class."""
    ends = np.cumsum(source.counts)
    for character, variant in zip(characters, variants, strict=True):
        rows = slice(ends[character] - source.counts[character], ends[character])
        if isinstance(source, Vectors):
            yield source.features[rows].astype(np.float64)
        else:
            turned = orient(source.thumbnails[rows], variant)
            yield turned.reshape(len(turned), -1).astype(np.float64)


def fit_whitening(source: Images | Vectors, data: DataSettings) -> tuple[np.ndarray, np.ndarray]:
    """The training classes' mean, and their principal axes, scaled to a variance of one."""
    assert data.features is not None
    characters, variants = (each[: data.classes] for each in split_classes(source, data))
    total = source.counts[characters].sum()
    mean = sum(each.sum(axis=0) for each in _drawings(source, characters, variants)) / total
    covariance = np.zeros((mean.size, mean.size))
    for block in np.array_split(np.arange(data.classes), 1 + data.classes // 256):
        centred = np.concatenate([*_drawings(source, characters[block], variants[block])]) - mean
        covariance += centred.T @ centred / total
    variances, axes = (part[..., ::-1][..., : data.features] for part in np.linalg.eigh(covariance))
    # LAPACK builds differ in the signs that they return.
    axes = axes * np.sign(np.sin(np.arange(1, len(axes) + 1)) @ axes)
    # Axes along which the training classes do not vary must not be blown up.
    return mean, axes / np.sqrt(np.maximum(variances, 1e-8 * variances[0] or 1))


def _pixel_noise(source: Images | Vectors, whiten: np.ndarray) -> np.ndarray:
    """What unit noise on the inputs becomes."""
    from_pixels, features = whiten.T, whiten.shape[1]
    if isinstance(source, Images):
        shrink = shrinking_matrix()
        filters = np.moveaxis(whiten.T.reshape(features, *source.thumbnails.shape[1:]), -1, 1)
        from_pixels = (shrink.T @ filters @ shrink).reshape(features, -1)
    return np.linalg.cholesky(from_pixels @ from_pixels.T).T
