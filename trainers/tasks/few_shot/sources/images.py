"""From image files or arrays of any size and bit depth to the model's squares of bytes."""

import contextlib
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from search_spaces.errors import InputError
from search_spaces.settings.run import IMAGE_SIDE
from trainers.tasks.few_shot.sources.files import File
from trainers.tasks.few_shot.sources.notes import Notes, counted
from trainers.tasks.few_shot.sources.source import Pixels

SUFFIXES = (
    *(".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"),
    *(".pbm", ".pgm", ".pnm", ".ppm", ".pfm"),
    *(".apng", ".avif", ".dib", ".j2k", ".jfif", ".jif", ".jp2", ".jpe", ".jpf", ".jpx"),
    *(".pcx", ".pjp", ".pjpeg", ".qoi", ".tga"),
)

_DEEP_MODES = {"I;16": "16-bit", "I": "integer", "F": "float"}  # Pillow would clip these at 255
_BITS = (1, 8, 10, 12, 14, 16, 20, 24, 28, 31)
_DIMMEST = 1 / 16  # of white: if the brightest pixel is darker, the scale is some other one

Peak = tuple[float, str]  # the brightest value, and where it is

SECONDS_BETWEEN_LINES = 5.0

Item = TypeVar("Item")


def decode_images(files: Sequence[File], notes: Notes, *, always_on_white: bool = False) -> Pixels:
    """There are three channels if any image is in colour, else one.

    A file does not say how many of its bits are in use. So white is the least usual maximum
    that holds all files of a kind, which keeps a dark image darker than a bright one.
    """
    squares = _Squares(len(files), always_on_white)
    deep: dict[int, str] = {}
    peaks: dict[str, Peak] = {}
    cut: list[int] = []
    for index, file in enumerate(with_progress(files)):
        image, lost_low_bits, frames = _open(file)
        notes.skip(frames - 1, "frame", "after the first of a file")
        if kind := _DEEP_MODES.get(image.mode[:4]):
            deep[index] = kind
            peak = _brightest(np.asarray(image), file.place), file.place
            peaks[kind] = max(peaks.get(kind, peak), peak)
        else:
            squares.put(index, image)
            cut += [index] * lost_low_bits
    if cut and max(squares.pixels[index].max() for index in cut) < 256 * _DIMMEST:
        raise InputError(
            f"{files[cut[0]].place}: these colour images use at most 12 of their 16 bits, and only "
            "the top 8 can be read, which leaves them black. Save them with 8 bits, or in grey."
        )
    whites = {kind: _white(kind, peak, notes) for kind, peak in peaks.items()}
    for index in with_progress(list(deep)):
        squares.put(index, _in_bytes(np.asarray(_open(files[index])[0]), whites[deep[index]]))
    return squares.finished(notes)


def from_array(pictures: np.ndarray, notes: Notes) -> Pixels:
    """Of (pictures, height, width, channels). They become what their files would."""
    white = 255
    if pictures.dtype != np.uint8 or pictures.max() == 1:
        where = "the array"
        white = _white(str(pictures.dtype), (_brightest(pictures, where), where), notes)
    squares = _Squares(len(pictures))
    for index in with_progress(range(len(pictures))):
        picture = pictures[index]
        squares.put(index, _in_bytes(picture[..., 0] if picture.shape[-1] == 1 else picture, white))
    return squares.finished(notes)


class _Squares:
    def __init__(self, count: int, always_on_white: bool = False) -> None:
        self.pixels = np.empty((count, IMAGE_SIDE, IMAGE_SIDE, 3), np.uint8)
        self._always_on_white, self._on_black = always_on_white, 0

    def put(self, index: int, image: Image.Image) -> None:
        if image.has_transparency_data:
            image = image.convert("RGBA")
            on_black = not self._always_on_white and _vanishes_on_white(image)
            self._on_black += on_black
            image = _on("black" if on_black else "white", image)
        square = image.convert("RGB").resize((IMAGE_SIDE,) * 2, Image.Resampling.BILINEAR)
        self.pixels[index] = np.asarray(square)

    def finished(self, notes: Notes) -> Pixels:
        if self._on_black:
            notes.add(f"{counted(self._on_black, 'light, transparent image')} put on black")
        is_grey = all((image == image[..., :1]).all() for image in self.pixels)
        return self.pixels[..., :1].copy() if is_grey else self.pixels


def _on(ground: str, image: Image.Image) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", image.size, ground), image)


def _vanishes_on_white(image: Image.Image) -> bool:
    """Whether it has a transparent ground, and even its darkest stroke is far clearer on black."""
    if np.mean(np.asarray(image)[..., 3] < 128) < 0.1:
        return False
    on_white, on_black = (np.asarray(_on(ground, image))[..., :3] for ground in ("white", "black"))
    return 3 * (255 - int(on_white.min())) < int(on_black.max())


def _open(file: File) -> tuple[Image.Image, bool, int]:
    """The image, upright, whether Pillow has kept only the top byte of its values, and how many
    frames the file has. A camera's JPEG may hold a preview, which is not one."""
    with _refusing(file), file.open() as content, Image.open(content) as opened:
        sixteen_bits = any(";16" in str(tile.args) for tile in opened.tile)
        image, frames = ImageOps.exif_transpose(opened), 1
        if opened.format != "MPO":
            with contextlib.suppress(Exception):  # the first is sound, whatever follows it
                frames = getattr(opened, "n_frames", 1)
        return image, sixteen_bits, frames


@contextlib.contextmanager
def _refusing(file: File) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            yield
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise InputError(
            f"{file.place}: the image is larger than the limit of {limit:,} pixels. Shrink it: "
            f"the model sees at most {IMAGE_SIDE} × {IMAGE_SIDE}."
        ) from None
    except InputError:
        raise
    except (OSError, RuntimeError, SyntaxError, ValueError) as error:
        cause = "is damaged. Remove it"
        if isinstance(error, OSError) and error.strerror:
            cause = f"cannot be read ({error.strerror}). Restore or remove it"
        elif isinstance(error, UnidentifiedImageError) and "tif" in file.suffix:
            cause = "is damaged, or a TIFF of 64 bits or of floats in colour. Save it as a PNG"
        raise InputError(f"{file.place}: the image {cause}.") from None


def _brightest(values: np.ndarray, file: str) -> float:
    if not np.isfinite(values).all() or values.min() < 0:
        raise InputError(
            f"{file}: holds values from {values.min():g} to {values.max():g}, so it is not clear "
            "what is black. Scale the images to run from 0 to 1, or from 0 to 255."
        )
    return float(values.max())


def _white(kind: str, peak: Peak, notes: Notes) -> int:
    brightest, file = peak
    white = next((2**bits - 1 for bits in _BITS if brightest < 2**bits - 0.999), 0)
    if not white or brightest < white * _DIMMEST:
        raise InputError(
            f"{file}: holds the brightest value of the {kind} images, {brightest:g}, so it is not "
            "clear what is white. Scale the images to run from 0 to 1, or from 0 to 255."
        )
    notes.add(f"white is {white:,} in {kind} images")
    return int(white)


def _in_bytes(values: np.ndarray, white: int) -> Image.Image:
    if values.dtype.kind == "f" or white == 1:
        return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    return Image.fromarray((values >> (white.bit_length() - 8)).astype(np.uint8))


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
