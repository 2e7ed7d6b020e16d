"""Finding, downloading and decoding Omniglot (Lake, Salakhutdinov and Tenenbaum, 2015)."""

import contextlib
import functools
import io
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from PIL import Image

from search_spaces.errors import InputError
from search_spaces.settings.run import IMAGE_SIDE
from trainers.tasks.few_shot.sources.images import is_clutter, with_progress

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


class Drawing(NamedTuple):
    place: str
    read: Callable[[], bytes]


def download(folder: Path) -> None:
    """Fetch the archives that `folder` lacks, and verify their checksums."""
    import pooch  # slow, and seldom needed

    pooch.get_logger().setLevel("WARNING")
    for name, checksum in ARCHIVES.items():
        try:
            pooch.retrieve(URL + name, checksum, name, folder)
        except (OSError, ValueError) as error:
            reason = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
            raise InputError(
                f"--data omniglot: could not download {URL}{name} ({reason}). Fetch "
                f"{' and '.join(ARCHIVES)} another way and pass their folder as --data PATH."
            ) from None


def locate(path: Path) -> list[Path]:
    """The archives or folders at `path` that hold the two halves; none if it has neither."""
    if not path.exists():
        raise InputError(
            f"--data {path}: no such folder or file. Give gaussian, omniglot or a path."
        )
    if path.is_file():
        return [path]
    patterns = ["*/" * depth + "{}" for depth in range(_SEARCH_DEPTH)]
    found, missing = [], []
    for half in _HALVES:
        # An archive is preferred to its unpacked copy, which is slower to read.
        names = (pattern.format(name) for pattern in patterns for name in (f"{half}.zip", half))
        matches = (match for name in names for match in sorted(path.glob(name)))
        match = next((m for m in matches if not is_clutter(m.relative_to(path).parts)), None)
        if match is None:
            missing.append(half)
        else:
            found.append(match)
    if found and missing:
        raise InputError(f"--data {path}: {missing[0]} is missing. {_LAYOUT}")
    return found


def files_under(place: Path) -> list[Path]:
    if place.is_file():
        return [place]
    return sorted(
        Path(folder, name)
        for folder, _, names in os.walk(place, followlinks=True)
        for name in names
    )


def decode(places: Sequence[Path]) -> tuple[np.ndarray, np.ndarray]:
    """Drawings per character and their pixels, ordered by alphabet, character and file name."""
    characters: dict[tuple[str, ...], dict[str, Drawing]] = {}
    with contextlib.ExitStack() as open_files:
        for place in places:
            listed = [
                (parts, drawing)
                for parts, drawing in _list(place, open_files)
                if len(parts) >= 3 and parts[-1].lower().endswith(".png") and not is_clutter(parts)
            ]
            if not listed:
                raise InputError(f"{place}: holds no ALPHABET/CHARACTER/DRAWING.png. {_LAYOUT}")
            for parts, drawing in listed:
                characters.setdefault(parts[-3:-1], {})[parts[-1]] = drawing

        ordered = []
        for _, drawings in sorted(characters.items()):
            ordered += [drawings[name] for name in sorted(drawings)]
            if len(drawings) != DRAWINGS:
                raise InputError(
                    f"{os.path.dirname(ordered[-1].place)}: holds {len(drawings)} drawings, and "
                    f"an Omniglot character has {DRAWINGS}. Unpack or download it again."
                )
        pixels = np.empty((len(ordered), IMAGE_SIDE, IMAGE_SIDE, 1), np.uint8)
        for index, drawing in enumerate(with_progress(ordered)):
            pixels[index, ..., 0] = _decode_drawing(drawing)
    return np.full(len(characters), DRAWINGS), pixels


def _list(
    place: Path, open_files: contextlib.ExitStack
) -> Iterator[tuple[tuple[str, ...], Drawing]]:
    if place.is_dir():
        for file in files_under(place):
            yield file.relative_to(place).parts, Drawing(str(file), file.read_bytes)
        return
    try:
        archive = open_files.enter_context(zipfile.ZipFile(place))
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{place}: not a readable zip archive ({error}). {_LAYOUT}") from None
    for name in archive.namelist():
        read = functools.partial(archive.read, name)
        yield PurePosixPath(name.replace("\\", "/")).parts, Drawing(f"{place}/{name}", read)


def _decode_drawing(drawing: Drawing) -> np.ndarray:
    try:
        image = Image.open(io.BytesIO(drawing.read()), formats=["PNG"])
        if image.size == (IMAGE_SIDE, IMAGE_SIDE):
            return np.asarray(image.convert("L"))
        problem = f"is {image.width} × {image.height}, not {IMAGE_SIDE} × {IMAGE_SIDE}"
    except (OSError, SyntaxError, ValueError, zipfile.BadZipFile, zlib.error):
        problem = "is damaged or unreadable"
    raise InputError(f"{drawing.place}: the image {problem}. Unpack or download it again.")
