"""Data as earlier releases read it, mistakes and all, so that their stores' weights still load.

Nothing is checked here: a reading is used only if it has the fingerprint that a store names.
"""

import contextlib
from collections import defaultdict
from pathlib import Path

import numpy as np

from trainers.tasks.few_shot.sources import arrays, omniglot
from trainers.tasks.few_shot.sources.files import File, list_files
from trainers.tasks.few_shot.sources.images import decode_images
from trainers.tasks.few_shot.sources.names import SPLITS
from trainers.tasks.few_shot.sources.notes import Notes
from trainers.tasks.few_shot.sources.source import Images, Vectors, make_source

_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_SUFFIXES |= {".pbm", ".pgm", ".pnm", ".ppm"}


def read_as_before(path: Path) -> Images | Vectors:
    """Raises `ValueError` for some of what they refused."""
    if path.suffix.lower() in (".npy", ".npz"):
        return _vectors(arrays.load(path, Notes()))
    with contextlib.ExitStack() as open_files:
        files = list_files(path, Notes(), open_files)
        if path.is_dir():
            return _images([file for file in files if file.suffix in _SUFFIXES])
        counts, pixels = omniglot.decode(list(filter(omniglot.is_drawing, files)))
        return omniglot.as_omniglot(counts, pixels, Notes())


def _vectors(named: arrays.Arrays) -> Images | Vectors:
    """Every label is a class, and any array of three axes holds classes of vectors."""
    if arrays.has_labels(named):
        items, labels = arrays.joined(named, arrays.paired(named))
        counts = np.unique(labels, return_counts=True)[1]
        classes = np.split(items[np.argsort(labels, kind="stable")], np.cumsum(counts)[:-1])
    else:
        classes = list(named.values())
        classes = list(classes[0]) if len(classes) == 1 and classes[0].ndim == 3 else classes
    if any(np.ndim(rows) != 2 or rows.dtype.kind not in "biuf" for rows in classes):
        raise ValueError("not vectors")
    classes = [rows[~np.isnan(rows).all(axis=1)].astype("<f4") for rows in classes]
    return make_source(np.array(list(map(len, classes))), np.concatenate(classes))


def _images(files: list[File]) -> Images | Vectors:
    """Those directly in each subfolder, or in each subfolder of a split."""
    files = [file for file in files if len(file.parts) > 1]
    depth = 0
    if all(file.parts[0].lower() in SPLITS for file in files):
        depth = 1
        files.sort(key=lambda file: SPLITS.index(file.parts[0].lower()))
    classes = defaultdict(list)
    for file in files:
        if len(file.parts) == depth + 2:
            classes[file.parts[depth]].append(file)
    if not classes:
        raise ValueError("no classes")
    members = [classes[name] for name in sorted(classes)]
    pixels = decode_images([f for each in members for f in each], Notes(), always_on_white=True)
    return make_source(np.array(list(map(len, members))), pixels)
