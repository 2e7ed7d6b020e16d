"""Reading a user's folder that has a subfolder of images for each class."""

import unicodedata
from pathlib import Path

import numpy as np

from search_spaces.errors import InputError
from trainers.tasks.few_shot.sources.omniglot import is_clutter
from trainers.tasks.few_shot.sources.pictures import SUFFIXES, decode_images
from trainers.tasks.few_shot.sources.source import SPLITS, pooling_note

_LAYOUT = "Give --data a folder with one subfolder of images for each class, or Omniglot's."


def decode(folder: Path) -> tuple[np.ndarray, np.ndarray, list[str]]:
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
    pixels, notes = decode_images([file for files in members for file in files])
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
