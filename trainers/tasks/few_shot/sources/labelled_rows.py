"""Classes from an .npz that has rows of features and a label for each, such as X and y."""

import re
from collections.abc import Mapping

import numpy as np

from search_spaces.errors import InputError
from trainers.tasks.few_shot.sources.source import SPLITS, pooling_note

Arrays = Mapping[str, np.ndarray]

_LABEL_WORDS = {"y", "label", "labels", "target", "targets", "class", "classes"}
_FIX = "Save X, of (rows, features), and y, with a number or a name for each row."


def has_labels(arrays: Arrays) -> bool:
    """Whether it cannot be an array for each class, and has what may be labels."""
    if all(array.ndim == 2 for array in arrays.values()):
        widths = {array.shape[1] for array in arrays.values()}
        return len(widths) > 1 and any(_words(name) & _LABEL_WORDS for name in arrays)
    return len(arrays) > 1 and any(array.ndim == 1 for array in arrays.values())


def by_class(arrays: Arrays) -> tuple[dict[str, np.ndarray], list[str]]:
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
    labels = np.concatenate([_checked(name, arrays[name]) for name in paired])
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


def _checked(name: str, labels: np.ndarray) -> np.ndarray:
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
