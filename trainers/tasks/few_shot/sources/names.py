"""What the name of a folder, an array, a column or a class says about it."""

import re

import numpy as np

# A data set's own splits. They are pooled, since we hold out classes rather than exemplars.
SPLITS = ("train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing")
LABEL_WORDS = {"y", "label", "labels", "target", "targets", "class", "classes"}

_NO_CLASS = {"", "-1", "-1.0", "nan", "NaN", "unlabeled", "unlabelled"}
# A missing value, once it is made text. A folder that someone has named so is a class.
_MISSING = {"None", "<NA>", "NA", "N/A", "#N/A", "null", "NULL"}
_MOST_MARKERS = 2  # such as -1 and -100. With more, the classes' own numbers run below zero


def words(name: str) -> set[str]:
    """Those of image_id, imageID or Image Id 2 alike."""
    return set(re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def is_split(name: str) -> bool:
    return not words(name).isdisjoint(SPLITS)


def names_no_class(name: str) -> bool:
    return name.strip() in _NO_CLASS


def have_classes(labels: np.ndarray) -> np.ndarray:
    """For each row, whether its label is a class and not a way to say "none"."""
    distinct, of_row = np.unique(labels, return_inverse=True)
    return np.asarray(_are_classes(distinct)[of_row])


def _are_classes(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind in "SUOT":
        names = [as_name(label).strip() for label in labels]
        return np.array([name not in _NO_CLASS and name not in _MISSING for name in names], bool)
    markers = labels < 0
    return np.asarray(~np.isnan(labels) & ~(markers & (markers.sum() <= _MOST_MARKERS)))


def as_name(label: object) -> str:
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    return f"{label:.0f}" if isinstance(label, float | np.floating) else str(label)


def number_in(name: str) -> int | None:
    """Of a name that only counts, such as 7 or class_07."""
    match = re.fullmatch(r"\D*(\d+)", name.rpartition("/")[2])
    return int(match[1]) if match else None
