"""The files of a folder or of a zip archive, which are then read alike."""

import contextlib
import functools
import io
import os
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from search_spaces.errors import InputError
from trainers.tasks.few_shot.sources.notes import Notes

Parts = tuple[str, ...]


class File(NamedTuple):
    parts: Parts  # of its path within the folder
    place: str  # for messages
    open: Callable[[], IO[bytes]]

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.parts[-1])[1].lower()


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "lost+found")


def walk(folder: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """Its files, and its hidden folders, which are not entered. Links are followed."""
    real = os.path.realpath(folder)
    if real in above:
        raise InputError(f"{folder}: links to a folder that it is in. Remove the link.")
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        entered = [not is_hidden(entry.name) and entry.is_dir() for entry in entries]
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}. Make it readable.") from None
    for entry, enter in zip(entries, entered, strict=True):
        yield from walk(Path(entry.path), (*above, real)) if enter else [Path(entry.path)]


def list_files(place: Path, notes: Notes, open_files: contextlib.ExitStack) -> list[File]:
    """Less the hidden ones, in order. An archive stays open until `open_files` is closed."""
    if not place.is_dir():
        return unzip(File((place.name,), str(place), _opener(place)), notes, open_files)
    depth = len(place.parts)
    return _visible([File(p.parts[depth:], str(p), _opener(p)) for p in walk(place)], notes)


def unzip(file: File, notes: Notes, open_files: contextlib.ExitStack) -> list[File]:
    try:
        archive = open_files.enter_context(zipfile.ZipFile(open_files.enter_context(file.open())))
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{file.place}: not a readable zip archive ({error}). Download or pack it again."
        ) from None
    files = []
    for name in archive.namelist():
        path = name.replace("\\", "/")
        if not path.endswith("/"):
            read = functools.partial(_member, archive, name)
            files.append(File(PurePosixPath(path).parts, f"{file.place}/{name}", read))
    return _visible(files, notes)


def _opener(path: Path) -> Callable[[], IO[bytes]]:
    return lambda: path.open("rb")


def _member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    try:
        return io.BytesIO(archive.read(name))
    except Exception as error:  # a password, or an error of any of zip's ways to compress
        raise InputError(
            f"{archive.filename}: cannot unpack {name} ({error}). Unpack the archive yourself, "
            "and give the folder."
        ) from None


def _visible(files: list[File], notes: Notes) -> list[File]:
    visible, hidden = {}, set()
    for file in files:
        if depths := [depth for depth, part in enumerate(file.parts, 1) if is_hidden(part)]:
            hidden.add(file.parts[: depths[0]])
            continue
        # Macs spell accents apart from their letters, which would sort the classes differently.
        parts = tuple(unicodedata.normalize("NFC", part) for part in file.parts)
        visible[parts, file.parts] = file._replace(parts=parts)
    notes.skip(len(hidden), "hidden file", "such as " + min(hidden, default=[""])[-1])
    return [visible[key] for key in sorted(visible)]
