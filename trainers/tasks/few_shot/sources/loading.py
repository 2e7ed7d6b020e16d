"""Opening a sweep's data source, through a cache of decoded images."""

import dataclasses
import hashlib
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from search_spaces.errors import InputError
from search_spaces.settings.run import ARRAYS, GAUSSIAN, OMNIGLOT, source_kind
from trainers.cache import cache_folder
from trainers.tasks.few_shot.sources import omniglot
from trainers.tasks.few_shot.sources.arrays import read_vectors
from trainers.tasks.few_shot.sources.images import decode_folder
from trainers.tasks.few_shot.sources.source import (
    Gaussian,
    Images,
    Source,
    fingerprint,
    make_thumbnails,
)

_CACHE_LAYOUT = 3


def needs_download(source: str) -> bool:
    downloads = [cache_folder() / OMNIGLOT / name for name in omniglot.ARCHIVES]
    return source == OMNIGLOT and not all(path.exists() for path in downloads)


def open_source(source: str, *, pixels: bool = False, write_cache: bool = True) -> Source:
    """`source` is gaussian, omniglot or a path. Whole images are loaded only if `pixels`."""
    if source == GAUSSIAN:
        return Gaussian()
    if source_kind(source) == ARRAYS:
        return read_vectors(Path(source))
    path = cache_folder() / OMNIGLOT if source == OMNIGLOT else Path(source)
    if needs_download(source):
        omniglot.download(path)
    places = omniglot.locate(path)
    cached = cache_folder() / "decoded" / f"{_signature(places or [path])}.npz"
    images = _read_cache(cached, pixels)
    if images is None:
        counts, decoded, notes = (*omniglot.decode(places), []) if places else decode_folder(path)
        name, thumbnails = fingerprint(counts, decoded), make_thumbnails(decoded)
        images = Images(name, counts, thumbnails, decoded, bool(places), "; ".join(notes))
        if write_cache:
            _write_cache(cached, images)
    return images if pixels else dataclasses.replace(images, pixels=None)


def _signature(places: Sequence[Path]) -> str:
    """Changes whenever a file does, without reading any."""
    digest = hashlib.sha256(bytes([_CACHE_LAYOUT]))
    for place in places:
        for file in omniglot.files_under(place):
            try:
                stat = file.stat()
            except OSError as error:
                raise InputError(f"{file}: {error.strerror}. Restore or remove it.") from None
            digest.update(repr((str(file), stat.st_size, stat.st_ctime_ns)).encode())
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
            )
    except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile, zlib.error):
        return None


def _write_cache(path: Path, images: Images) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            partial = Path(scratch, path.name)
            np.savez_compressed(partial, **vars(images))
            partial.replace(path)
    except OSError as error:
        raise InputError(
            f"{path.parent}: cannot cache decoded images ({error.strerror}). "
            "Set ICL_SWEEP_CACHE to a writable folder."
        ) from None
