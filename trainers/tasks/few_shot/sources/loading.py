"""Opening a sweep's data source, through a cache of decoded images."""

import contextlib
import dataclasses
import hashlib
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np

from search_spaces.errors import InputError, errors_from
from search_spaces.settings.run import ARRAY_SUFFIXES, GAUSSIAN, OMNIGLOT, TABLE_SUFFIXES
from trainers import cache
from trainers.tasks.few_shot.sources import omniglot
from trainers.tasks.few_shot.sources.arrays import read_arrays
from trainers.tasks.few_shot.sources.earlier import read_as_before
from trainers.tasks.few_shot.sources.exemplars import as_source
from trainers.tasks.few_shot.sources.files import is_hidden, list_files, walk
from trainers.tasks.few_shot.sources.folders import read_folder
from trainers.tasks.few_shot.sources.notes import Notes
from trainers.tasks.few_shot.sources.source import Gaussian, Images, Source, Vectors

_CACHE_LAYOUT = 6  # raise it whenever the same files would be read differently

Read = TypeVar("Read", bound=Images | Vectors | None)


def needs_download(source: str) -> bool:
    return source == OMNIGLOT and not omniglot.downloaded()


def open_source(source: str, *, pixels: bool = False, write_cache: bool = True) -> Source:
    """`source` is gaussian, omniglot or a path. Whole images are loaded only if `pixels`."""
    if source == GAUSSIAN:
        return Gaussian()
    path = (omniglot.downloaded() or omniglot.download()) if source == OMNIGLOT else Path(source)
    with _file_errors(path):
        return _open(path, pixels, write_cache)


def open_as_stored(
    source: str, fingerprint: str | None, *, pixels: bool = False, write_cache: bool = True
) -> tuple[Source, str | None]:
    """As `open_source`, unless only an earlier release's reading has a store's fingerprint. Then
    it is that reading, with what a new sweep would make of the data."""

    def as_before() -> Source | None:
        if fingerprint and source not in (GAUSSIAN, OMNIGLOT):
            with contextlib.suppress(OSError, ValueError):
                path = Path(source)
                found = _through_cache(read_as_before, path, [path], pixels, write_cache)
                return found if found.fingerprint == fingerprint else None
        return None

    try:
        now = open_source(source, pixels=pixels, write_cache=write_cache)
    except InputError as error:
        if before := as_before():
            return before, f"A new sweep refuses it: {str(error).removeprefix(f'{source}: ')}"
        raise
    if now.fingerprint != fingerprint and (before := as_before()):
        assert not isinstance(now, Gaussian)
        return before, f"A sweep with a new --out reads {describe(now)}."
    return now, None


def describe(source: Images | Vectors) -> str:
    sizes = " to ".join(map(str, sorted({source.counts.min(), source.counts.max()})))
    notes = f" ({source.notes})" if source.notes else ""
    return f"{len(source.counts):,} classes of {sizes} exemplars{notes}"


def _read(path: Path) -> Images | Vectors:
    suffix, notes = path.suffix.lower(), Notes()
    if suffix in TABLE_SUFFIXES:
        from trainers.tasks.few_shot.sources.tables import read_table  # slow to import

        with errors_from(path):
            return as_source(read_table(path, notes), notes)
    if suffix in ARRAY_SUFFIXES:
        with errors_from(path):
            return as_source(read_arrays(path, notes), notes)
    if suffix != ".zip" and not path.is_dir():
        raise InputError(
            f"--data {path}: is not a kind of file that we read. Give a folder of images, or a "
            f"file that ends in one of .zip {' '.join(ARRAY_SUFFIXES + TABLE_SUFFIXES)}."
        )
    if not path.is_dir() and (found := omniglot.read(path)):
        return found
    with contextlib.ExitStack() as open_files:
        return read_folder(str(path), list_files(path, notes, open_files), notes)


def _open(path: Path, pixels: bool, write_cache: bool) -> Images | Vectors:
    # Omniglot may lie in a folder of many other things, which are not looked at.
    halves = omniglot.locate(path) if path.is_dir() else []
    found = halves and _through_cache(omniglot.read, path, halves, pixels, write_cache)
    return found or _through_cache(_read, path, [path], pixels, write_cache)


@contextlib.contextmanager
def _file_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not os.path.lexists(path) and isinstance(error, FileNotFoundError):
            raise InputError(
                f"--data {path}: no such folder or file. Give gaussian, omniglot or a path."
            ) from None
        raise InputError(
            f"{error.filename or path}: {error.strerror}. Restore it, or make it readable."
        ) from None


def _through_cache(
    read: Callable[[Path], Read], path: Path, places: list[Path], pixels: bool, write_cache: bool
) -> Read | Images:
    """`places` hold all the files that `read` reads."""
    name = f"decoded/{read.__name__}-{_signature(places)}.npz"
    cached = (_read_cache(place, pixels) for place in cache.places(name))
    if images := next(filter(None, cached), None):
        return images
    source = read(path)
    if not isinstance(source, Images):
        return source
    if write_cache:
        cache.keep(name, lambda file: np.savez_compressed(file, **vars(source)))
    return source if pixels else dataclasses.replace(source, pixels=None)


def _signature(places: list[Path]) -> str:
    """Changes whenever a file does, without reading any."""
    digest = hashlib.sha256(repr((_CACHE_LAYOUT, list(map(str, places)))).encode())
    for place in places:
        for file in walk(place) if place.is_dir() else [place]:
            stat = None if file != place and is_hidden(file.name) else file.stat()
            digest.update(repr((str(file), stat and (stat.st_size, stat.st_ctime_ns))).encode())
    return digest.hexdigest()[:32]


def _read_cache(path: Path, pixels: bool) -> Images | None:
    try:
        with path.open("rb") as file, np.load(file) as saved:
            return Images(
                str(saved["fingerprint"]),
                saved["counts"],
                saved["thumbnails"],
                saved["pixels"] if pixels else None,
                bool(saved["is_omniglot"]),
                str(saved["notes"]),
                str(saved["skipped"]),
            )
    except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile, zlib.error):
        return None
