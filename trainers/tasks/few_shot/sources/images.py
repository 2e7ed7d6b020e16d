"""Reading a user's folder that has a subfolder for each class, from image files of any size and
bit depth to the model's squares of bytes."""

import contextlib
import sys
import time
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from search_spaces.errors import InputError
from search_spaces.settings.run import IMAGE_SIDE
from trainers.tasks.few_shot.sources.source import SPLITS, pooling_note

_LAYOUT = "Give --data a folder with one subfolder of images for each class, or Omniglot's."

SUFFIXES = [".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"]
SUFFIXES += [".pbm", ".pgm", ".pnm", ".ppm"]

_DEEP_MODES = {"I;16": "16-bit", "I": "integer", "F": "float"}  # Pillow would clip these at 255
_BITS = (1, 8, 10, 12, 14, 16, 20, 24, 28, 31)
_DIMMEST = 1 / 16  # of white: if the brightest pixel is darker, the scale is some other one

Peak = tuple[float, Path]  # the brightest value, and where it is

SECONDS_BETWEEN_LINES = 5.0

Item = TypeVar("Item")


def decode_folder(folder: Path) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Images per class, their pixels by name, and notes on how they were read.

    There are three channels if any image is in colour, else one.
    """
    splits = _splits(folder)
    classes: dict[str, list[Path]] = {}
    for part in splits or [folder]:
        subfolders = _subfolders(part)
        if not subfolders:
            raise InputError(f"--data {part}: has no subfolders. {_LAYOUT}")
        for subfolder in subfolders:
            classes.setdefault(_name(subfolder), []).extend(images := _images(subfolder))
            # A rare class may well be empty in one split.
            if not images and (not splits or _listing(subfolder)):
                raise _no_images(subfolder)
    members = [classes[name] for name in sorted(classes) if classes[name]]
    if not members:
        raise _no_images(subfolders[0])
    pixels, notes = _decode_images([file for files in members for file in files])
    if all((image == image[..., :1]).all() for image in pixels):
        pixels = pixels[..., :1].copy()
    return np.array(list(map(len, members))), pixels, pooling_note(map(_name, splits)) + notes


def _splits(folder: Path) -> list[Path]:
    """Its `train`, `val` and `test` folders, if it has no others."""
    found = _subfolders(folder)
    if not all(part.name.lower() in SPLITS for part in found) or all(map(_images, found)):
        return []
    return sorted(found, key=lambda part: SPLITS.index(part.name.lower()))


def _no_images(folder: Path) -> InputError:
    others = sorted({path.suffix for path in _listing(folder) if path.is_file()} - {""})
    fix = f"We read {' '.join(SUFFIXES)}, not {' '.join(others)}." if others else _LAYOUT
    return InputError(f"{folder}: has no images directly in it. {fix}")


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in _listing(folder) if path.is_dir()]


def _images(folder: Path) -> list[Path]:
    return [path for path in _listing(folder) if path.suffix.lower() in SUFFIXES]


def _listing(folder: Path) -> list[Path]:
    try:
        return sorted((path for path in folder.iterdir() if not is_clutter([path.name])), key=_name)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Make it readable.") from None


def _name(path: Path) -> str:
    # Macs spell accents apart from their letters, which would sort the classes differently.
    return unicodedata.normalize("NFC", path.name)


def is_clutter(parts: Sequence[str]) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in parts)


def _decode_images(files: Sequence[Path]) -> tuple[np.ndarray, list[str]]:
    """Their pixels in three channels, and how values of more than 8 bits were read.

    A file does not say how many of its bits are in use. So white is the least usual maximum
    that holds all files of a kind, which keeps a dark image darker than a bright one.
    """
    pixels = np.empty((len(files), IMAGE_SIDE, IMAGE_SIDE, 3), np.uint8)
    deep: dict[int, str] = {}
    peaks: dict[str, Peak] = {}
    cut: list[int] = []
    for index, file in enumerate(with_progress(files)):
        image, lost_low_bits = _open(file)
        if kind := _DEEP_MODES.get(image.mode[:4]):
            deep[index] = kind
            peaks[kind] = max(peaks.get(kind, (0, file)), (_brightest(image, file), file))
        else:
            pixels[index] = _square(image)
            cut += [index] * lost_low_bits
    if cut and max(pixels[index].max() for index in cut) < 256 * _DIMMEST:
        raise InputError(
            f"{files[cut[0]]}: these colour images use at most 12 of their 16 bits, and only the "
            "top 8 can be read, which leaves them black. Save them with 8 bits, or in grey."
        )
    whites = {kind: _white(kind, peak) for kind, peak in peaks.items()}
    for index in with_progress(list(deep)):
        pixels[index] = _square(_in_bytes(_open(files[index])[0], whites[deep[index]]))
    return pixels, [f"white is {white:,} in {kind} images" for kind, white in whites.items()]


def _open(file: Path) -> tuple[Image.Image, bool]:
    """The image, upright, and whether Pillow has kept only the top byte of its values."""
    with _refusing(file), Image.open(file) as opened:
        sixteen_bits = any(";16" in str(tile.args) for tile in opened.tile)
        image = ImageOps.exif_transpose(opened)
        return (image if image.mode[:4] in _DEEP_MODES else _on_white(image)), sixteen_bits


@contextlib.contextmanager
def _refusing(file: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            yield
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise InputError(
            f"{file}: the image is larger than the limit of {limit:,} pixels. Shrink it: the "
            f"model sees at most {IMAGE_SIDE} × {IMAGE_SIDE}."
        ) from None
    except (OSError, SyntaxError, ValueError) as error:
        cause = "is damaged. Remove it"
        if isinstance(error, OSError) and error.strerror:
            cause = f"cannot be read ({error.strerror}). Restore or remove it"
        elif isinstance(error, UnidentifiedImageError) and "tif" in file.suffix.lower():
            cause = "is damaged, or a TIFF of 64 bits or of floats in colour. Save it as a PNG"
        raise InputError(f"{file}: the image {cause}.") from None


def _brightest(image: Image.Image, file: Path) -> float:
    values = np.asarray(image)
    if not np.isfinite(values).all() or values.min() < 0:
        raise InputError(
            f"{file}: holds values from {values.min():g} to {values.max():g}, so it is not clear "
            "what is black. Scale the images to run from 0 to 1, or from 0 to 255."
        )
    return float(values.max())


def _white(kind: str, peak: Peak) -> int:
    brightest, file = peak
    white = next((2**bits - 1 for bits in _BITS if brightest < 2**bits - 0.999), 0)
    if not white or brightest < white * _DIMMEST:
        raise InputError(
            f"{file}: holds the brightest value of the {kind} images, {brightest:g}, so it is not "
            "clear what is white. Scale the images to run from 0 to 1, or from 0 to 255."
        )
    return int(white)


def _in_bytes(image: Image.Image, white: int) -> Image.Image:
    values = np.asarray(image)
    if values.dtype.kind == "f" or white == 1:
        return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    return Image.fromarray((values >> (white.bit_length() - 8)).astype(np.uint8))


def _on_white(image: Image.Image) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def _square(image: Image.Image) -> np.ndarray:
    return np.asarray(image.convert("RGB").resize((IMAGE_SIDE,) * 2, Image.Resampling.BILINEAR))


def with_progress(images: Sequence[Item]) -> Iterator[Item]:
    """Says how far it has come, since a large folder takes minutes. On a screen one line is
    rewritten; in a log or a notebook, a line comes now and then."""
    pause, end = (0.2, "\r") if sys.stderr.isatty() else (SECONDS_BETWEEN_LINES, "\n")
    said = started = time.monotonic()

    def say(done: int, end: str) -> None:
        print(
            f"Decoding   {done:,} of {len(images):,} images", end=end, file=sys.stderr, flush=True
        )

    for done, image in enumerate(images):
        if time.monotonic() - said > pause:
            say(done, end)
            said = time.monotonic()
        yield image
    if said > started:
        say(len(images), "\n")
