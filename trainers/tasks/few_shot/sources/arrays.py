"""Reading a user's feature vectors from a .npy or .npz file: an array for each class, or rows
with a label for each, such as X and y."""

import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from search_spaces.errors import InputError, errors_from
from trainers.tasks.few_shot.sources.source import SPLITS, Vectors, fingerprint, pooling_note

_LAYOUT = (
    "Save one array of (classes, exemplars, features), or an .npz with an array of "
    "(exemplars, features) for each class, or one with X of (rows, features) and labels y."
)

Arrays = Mapping[str, np.ndarray]

_LABEL_WORDS = {"y", "label", "labels", "target", "targets", "class", "classes"}
_FIX = "Save X, of (rows, features), and y, with a number or a name for each row."


def read_vectors(path: Path) -> Vectors:
    """An exemplar that is all NaN is padding, which lets one array hold unequal classes."""
    arrays = _read_arrays(path)
    with errors_from(path):
        arrays, notes = _by_class(arrays) if _has_labels(arrays) else (_classes(arrays), [])
    if len({rows.shape[1] for rows in arrays.values()}) != 1:
        raise InputError(f"{path}: the classes are missing or differ in features. {_LAYOUT}")

    classes = []
    for name, rows in arrays.items():
        with np.errstate(over="ignore"):
            rows = rows[~np.isnan(rows).all(axis=1)].astype("<f4")
        if not len(rows):
            raise InputError(f"{path}: {name} has no exemplars. Leave it out.")
        if not np.isfinite(rows).all():
            raise InputError(f"{path}: {name} holds NaN or infinity. Pad with whole rows of NaN.")
        classes.append(rows)
    counts, features = np.array([len(rows) for rows in classes]), np.concatenate(classes)
    return Vectors(fingerprint(counts, features), counts, features, "; ".join(notes))


def _classes(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf" or array.ndim != (3 if len(arrays) == 1 else 2):
            raise InputError(f"{name} holds {array.dtype} of {array.shape}. {_LAYOUT}")
    if len(arrays) != 1:
        return arrays
    [whole] = arrays.values()
    return {f"class {index}": rows for index, rows in enumerate(whole)}


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"the array": loaded}
            return {name: np.asarray(loaded[name]) for name in loaded}
    except OSError as error:
        raise InputError(f"--data {path}: {error.strerror or error}. Check the path.") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path}: is damaged, or holds Python objects, which we never load. Save names as "
            f"text, with .astype(str). {_LAYOUT}"
        ) from None


def _has_labels(arrays: Arrays) -> bool:
    """Whether it cannot be an array for each class, and has what may be labels."""
    if all(array.ndim == 2 for array in arrays.values()):
        widths = {array.shape[1] for array in arrays.values()}
        return len(widths) > 1 and any(_words(name) & _LABEL_WORDS for name in arrays)
    return len(arrays) > 1 and any(array.ndim == 1 for array in arrays.values())


def _by_class(arrays: Arrays) -> tuple[dict[str, np.ndarray], list[str]]:
    """Each class's rows, in the order of the labels, and notes on what was read."""
    listed = [n for n, a in arrays.items() if a.ndim == 1 or (a.ndim and _words(n) & _LABEL_WORDS)]
    tables = [name for name, array in arrays.items() if array.ndim > 1 and name not in listed]
    tables.sort(key=lambda name: [split not in _words(name) for split in SPLITS])
    if not tables:
        raise InputError(f"has no array of (rows, features). {_FIX}")
    for name in tables:
        if (table := arrays[name]).ndim != 2 or table.dtype.kind not in "biuf":
            flatten = f", as {name}.reshape(len({name}), -1) gives" if table.ndim > 2 else ""
            raise InputError(
                f"{name} holds {table.dtype} of {table.shape}. Save numbers of (rows, features)"
                f"{flatten}."
            )
    paired = [_labels_of(name, listed, arrays) for name in tables]
    if len(set(paired)) < len(tables) or len({arrays[name].shape[1] for name in tables}) > 1:
        raise InputError(f"{' and '.join(tables)} could each be the features. Save only one.")
    labels = np.concatenate([_checked_labels(name, arrays[name]) for name in paired])
    rows = np.concatenate([arrays[name] for name in tables])
    names, counts = np.unique(labels, return_counts=True)
    classes = np.split(rows[np.argsort(labels, kind="stable")], np.cumsum(counts)[:-1])
    notes = [f"labels are {' and '.join(paired)}", *pooling_note(tables)]
    return {f"class {name}": part for name, part in zip(names, classes, strict=False)}, notes


def _labels_of(table: str, listed: list[str], arrays: Arrays) -> str:
    """By name, so that ids or paths of the same length are never taken for labels."""
    found = [name for name in listed if _words(name) & _LABEL_WORDS] or listed
    split = _words(table).intersection(SPLITS)
    found = [name for name in found if _words(name).intersection(SPLITS) == split] or found
    fitting = [name for name in found if len(arrays[name]) == len(arrays[table])]
    if len(fitting) > 1:
        raise InputError(f"{' and '.join(fitting)} could each be the labels. Save only one, as y.")
    if not fitting:
        sizes = "".join(f", and {name} has {len(arrays[name]):,}" for name in found)
        raise InputError(f"{table} has {len(arrays[table]):,} rows{sizes}. {_FIX}")
    return fitting[0]


def _checked_labels(name: str, labels: np.ndarray) -> np.ndarray:
    if labels.ndim == 2 and labels.shape[1] > 1 and _is_one_hot(labels):
        labels = labels.argmax(axis=1)
    if labels.size != len(labels):
        raise InputError(f"{name} has the shape {labels.shape}, so several labels a row. {_FIX}")
    if labels.dtype.kind == "f":
        for odd in labels[~np.isfinite(labels) | (labels != np.round(labels))][:1]:
            raise InputError(f"{name} holds {odd:g}, which names no class. {_FIX}")
    return labels.ravel()


def _is_one_hot(labels: np.ndarray) -> bool:
    return bool(np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all())


def _words(name: str) -> set[str]:
    """Those of y_train, trainY or ytrain alike."""
    spaced = re.sub(f"({'|'.join(sorted(SPLITS, key=len, reverse=True))})", r" \1 ", name.lower())
    return set(re.findall("[a-z]+", spaced))
