"""Finding, downloading and decoding Omniglot (Lake, Salakhutdinov and Tenenbaum, 2015)."""

import contextlib
import functools
import os
import shutil
import statistics
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from search_spaces.errors import InputError
from search_spaces.settings.run import IMAGE_SIDE, OMNIGLOT
from trainers import cache
from trainers.tasks.few_shot.sources.files import File, is_hidden, list_files, unzip
from trainers.tasks.few_shot.sources.images import with_progress
from trainers.tasks.few_shot.sources.notes import Notes
from trainers.tasks.few_shot.sources.source import Images, fingerprint, make_thumbnails

URL = "https://raw.githubusercontent.com/brendenlake/omniglot/master/python/"
ARCHIVES = {
    "images_background.zip": "md5:68d2efa1b9178cc56df9314c21c6e718",
    "images_evaluation.zip": "md5:6b91aef0f799c5bb55b94e3f2daec811",
}
CHARACTERS = 1623
DRAWINGS = 20

_HALVES = [name.removesuffix(".zip") for name in ARCHIVES]
_SEARCH_DEPTH = 3
_LAYOUT = "Give --data the folder with images_background and images_evaluation, zipped or unpacked."


def downloaded() -> Path | None:
    """The folder that has both archives, if one has."""
    folders = cache.places(OMNIGLOT)
    return next((f for f in folders if all(os.access(f / n, os.R_OK) for n in ARCHIVES)), None)


def download() -> Path:
    """Fetch the archives, and verify their checksums."""
    import pooch  # slow, and seldom needed

    pooch.get_logger().setLevel("WARNING")
    fetched = cache.spare_folder() / OMNIGLOT
    for name, checksum in ARCHIVES.items():
        try:
            pooch.retrieve(URL + name, checksum, name, fetched)
        except (OSError, ValueError) as error:
            reason = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
            raise InputError(
                f"--data omniglot: could not download {URL}{name} ({reason}). Fetch "
                f"{' and '.join(ARCHIVES)} another way and pass their folder as --data PATH."
            ) from None
        # A copy, since Pooch makes a file that only its owner can read.
        cache.keep(f"{OMNIGLOT}/{name}", functools.partial(shutil.copyfile, fetched / name))
    return downloaded() or fetched


def locate(path: Path) -> list[Path]:
    """The archives or folders in a folder that are named as the two halves."""
    patterns = ["*/" * depth + "{}" for depth in range(_SEARCH_DEPTH)]
    found: list[Path] = []
    for half in _HALVES:
        # An archive is preferred to its unpacked copy, which is slower to read.
        names = (pattern.format(name) for pattern in patterns for name in (f"{half}.zip", half))
        matches = (match for name in names for match in sorted(path.glob(name)))
        visible = (m for m in matches if not any(map(is_hidden, m.relative_to(path).parts)))
        found += filter(None, [next(visible, None)])
    return found


def read(path: Path) -> Images | None:
    """None if the folder or archive holds something else."""
    notes = Notes()
    with contextlib.ExitStack() as open_files:
        drawings = _find_drawings(path, notes, open_files)
        return as_omniglot(*decode(drawings), notes) if drawings else None


def _find_drawings(path: Path, notes: Notes, open_files: contextlib.ExitStack) -> list[File]:
    """Omniglot has its two halves by name, and drawings of its size and number. One half in an
    archive is a data set like any other."""
    if path.is_dir():
        halves = [list_files(place, notes, open_files) for place in locate(path)]
    else:
        files = list_files(path, notes, open_files)
        halves = [_half(half, files, notes, open_files) for half in _HALVES]
        if not all(halves):
            return []
    drawings = [file for half in halves for file in half if is_drawing(file)]
    if not drawings or not _are_like_omniglot(drawings):
        return []
    if len(halves) < len(_HALVES):
        [missing] = set(_HALVES) - {place.stem for place in locate(path)}
        raise InputError(f"--data {path}: {missing} is missing. {_LAYOUT}")
    if not all(any(map(is_drawing, half)) for half in halves):
        raise InputError(
            f"--data {path}: images_background or images_evaluation holds no "
            f"ALPHABET/CHARACTER/DRAWING.png. {_LAYOUT}"
        )
    notes.skip(sum(map(len, halves)) - len(drawings), "file", "beside the drawings")
    return drawings


def _half(
    name: str, files: Sequence[File], notes: Notes, open_files: contextlib.ExitStack
) -> list[File]:
    if unpacked := [file for file in files if name in file.parts]:
        return unpacked
    packed = next((file for file in files if file.parts[-1] == f"{name}.zip"), None)
    return unzip(packed, notes, open_files) if packed else []


def is_drawing(file: File) -> bool:
    return len(file.parts) >= 3 and file.suffix == ".png"


def _are_like_omniglot(drawings: Sequence[File]) -> bool:
    """People copy its layout for drawings of their own. A damaged Omniglot is still like it."""
    if statistics.mode(Counter(file.parts[:-1] for file in drawings).values()) != DRAWINGS:
        return False
    with contextlib.suppress(InputError):
        return _open(drawings[len(drawings) // 2]).size == (IMAGE_SIDE, IMAGE_SIDE)
    return True


def decode(drawings: Sequence[File]) -> tuple[np.ndarray, np.ndarray]:
    """Drawings per character and their pixels, ordered by alphabet, character and file name."""
    characters: dict[tuple[str, ...], dict[str, File]] = {}
    for drawing in drawings:
        characters.setdefault(drawing.parts[-3:-1], {})[drawing.parts[-1]] = drawing
    ordered = []
    for _, named in sorted(characters.items()):
        ordered += [named[name] for name in sorted(named)]
        if len(named) != DRAWINGS:
            raise InputError(
                f"{os.path.dirname(ordered[-1].place)}: holds {len(named)} drawings, and "
                f"an Omniglot character has {DRAWINGS}. Unpack or download it again."
            )
    pixels = np.empty((len(ordered), IMAGE_SIDE, IMAGE_SIDE, 1), np.uint8)
    for index, drawing in enumerate(with_progress(ordered)):
        image = _open(drawing)
        if image.size != (IMAGE_SIDE, IMAGE_SIDE):
            size = f"is {image.width} × {image.height}, not {IMAGE_SIDE} × {IMAGE_SIDE}"
            raise _spoilt(drawing, size)
        pixels[index, ..., 0] = np.asarray(image)
    return np.full(len(characters), DRAWINGS), pixels


def as_omniglot(counts: np.ndarray, pixels: np.ndarray, notes: Notes) -> Images:
    name, thumbnails = fingerprint(counts, pixels), make_thumbnails(pixels)
    return Images(name, counts, thumbnails, pixels, True, str(notes), notes.skipped)


def _open(drawing: File) -> Image.Image:
    try:
        with drawing.open() as content:
            return Image.open(content, formats=["PNG"]).convert("L")
    except (OSError, SyntaxError, ValueError):
        raise _spoilt(drawing, "is damaged or unreadable") from None


def _spoilt(drawing: File, problem: str) -> InputError:
    return InputError(f"{drawing.place}: the image {problem}. Unpack or download it again.")
