"""Where classes come from, before any run setting is applied."""

import hashlib
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int, UInt8

from search_spaces.settings.run import IMAGE_SIDE, DataSettings
from search_spaces.tasks.few_shot import THUMBNAIL_SIDE

Pixels = UInt8[np.ndarray, "drawings height width channels"]


@dataclass(frozen=True)
class Gaussian:
    fingerprint: str = "gaussian"


@dataclass(frozen=True)
class Images:
    """Drawings, class after class. White is 255 in `pixels` and 1 in `thumbnails`."""

    fingerprint: str
    counts: Int[np.ndarray, " classes"]
    thumbnails: Float[np.ndarray, "drawings side side channels"]
    pixels: Pixels | None  # loaded only when needed
    is_omniglot: bool = False
    notes: str = ""  # what the reader had to decide, and what it skipped
    skipped: str = ""  # the latter alone


@dataclass(frozen=True)
class Vectors:
    """A user's feature vectors, class after class."""

    fingerprint: str
    counts: Int[np.ndarray, " classes"]
    features: Float[np.ndarray, "exemplars features"]
    notes: str = ""
    skipped: str = ""
    columns: tuple[str, ...] = ()  # of a table


Source = Gaussian | Images | Vectors


def make_source(
    counts: np.ndarray,
    items: np.ndarray,
    notes: str = "",
    skipped: str = "",
    columns: tuple[str, ...] = (),
) -> Images | Vectors:
    name = fingerprint(counts, items)
    if items.ndim == 2:
        return Vectors(name, counts, items, notes, skipped, columns)
    return Images(name, counts, make_thumbnails(items), items, notes=notes, skipped=skipped)


def fingerprint(counts: np.ndarray, content: np.ndarray) -> str:
    digest = hashlib.sha256(counts.astype("<i8").tobytes())
    digest.update(np.ascontiguousarray(content).data)
    return digest.hexdigest()


def item_shape(source: Source | None, data: DataSettings) -> tuple[int, ...]:
    """What the model gets of one item. Without a source, it is Omniglot's."""
    if data.features:
        return (data.features,)
    if isinstance(source, Vectors):
        return source.features.shape[1:]
    colours = source.thumbnails.shape[-1] if isinstance(source, Images) else 1
    return data.image_size, data.image_size, colours


def shrinking_matrix(side: int = THUMBNAIL_SIDE) -> Float[np.ndarray, "side image"]:
    """Averages pixels by area along one axis. It is symmetric, so it commutes with flips."""
    subpixels = np.eye(IMAGE_SIDE).repeat(side, axis=0)
    return np.asarray(subpixels.reshape(side, IMAGE_SIDE, IMAGE_SIDE).mean(axis=1))


def make_thumbnails(pixels: Pixels) -> np.ndarray:
    shrink = shrinking_matrix()
    small = np.concatenate([shrink @ (chunk / 255) @ shrink.T for chunk in _planes(pixels)])
    return np.moveaxis(small, 1, -1).astype(np.float32)


def resized(pixels: Pixels, side: int) -> Pixels:
    """Averaged by area. The sums are whole numbers, so every processor rounds them alike."""
    if side == IMAGE_SIDE:
        return pixels
    overlap = np.rint(shrinking_matrix(side) * IMAGE_SIDE).astype(np.float32)
    sums = (overlap @ chunk @ overlap.T for chunk in _planes(pixels))
    small = [(part.astype(np.int32) + IMAGE_SIDE**2 // 2) // IMAGE_SIDE**2 for part in sums]
    return np.moveaxis(np.concatenate(small, dtype=np.uint8, casting="unsafe"), 1, -1)


def _planes(pixels: Pixels) -> list[UInt8[np.ndarray, "few channels height width"]]:
    return np.array_split(np.moveaxis(pixels, -1, 1), 1 + len(pixels) // 256)
