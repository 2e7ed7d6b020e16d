"""What the name of a folder, an array, a column or a class says about it."""

import re
import unicodedata
from collections.abc import Collection

import numpy as np

# A data set's own splits. They are pooled, since we hold out classes rather than exemplars.
SPLITS = ("train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing")
LABEL_WORDS = {"y", "label", "labels", "target", "targets", "class", "classes"}
PATH_WORDS = {"path", "paths", "filename", "filenames", "filepath", "filepaths", "url", "urls"}

_NO_CLASS = {"", "-1", "-1.0", "nan", "NaN", "unlabeled", "unlabelled", "Unlabeled", "Unlabelled"}
# A missing value, once it is made text. A folder that someone has named so is a class.
_MISSING = {"None", "<NA>", "NA", "N/A", "#N/A", "null", "NULL"}
_MOST_MARKERS = 2  # such as -1 and -100. With more, the classes' own numbers run below zero


def words(name: str) -> set[str]:
    """Those of image_id, imageID or Image Id 2 alike."""
    return set(re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def is_split(name: str) -> bool:
    return not words(name).isdisjoint(SPLITS)


def without_split(name: str) -> str:
    """The same for train/cat, test_cat and cat-val."""
    split = f"(?:{'|'.join(SPLITS)})"
    return re.sub(f"(?i)^{split}[-_ .]|[-_ .]{split}$", "", name.rpartition("/")[2])


def holds_splits(name: str, values: Collection[str]) -> bool:
    """Whether a column or an array with these distinct values says which split each row is in."""
    if not 0 < len(values) <= 2 * len(SPLITS):
        return False
    said = words(name)
    is_flag = is_split(name) and said <= {*SPLITS, "is", "in", "mask"}  # as is_valid is
    is_named = said == {"set"} or not said.isdisjoint({"split", "splits", "subset", "partition"})
    return is_flag or is_named or all(map(is_split, values))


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


def plainly(name: str) -> str:
    """The same for 7, 07 and 7.0, and for Cat and cat. In sets of letters, A and a differ."""
    name = unicodedata.normalize("NFC", name.strip())
    if number := re.fullmatch(r"0*(\d+)(\.0+)?", name):
        return number[1]
    return name.lower() if len(name) > 2 else name


def first_number(names: Collection[str]) -> int | None:
    """0 or 1, if the names only count from there. Others mean the same wherever they stand."""
    numbers = [number for name in names if (number := number_in(name)) is not None]
    return min(numbers) if len(numbers) == len(names) and min(numbers, default=2) < 2 else None


def number_in(name: str) -> int | None:
    """Of a name that only counts, such as 7 or class_07."""
    match = re.fullmatch(r"\D*(\d+)", name.rpartition("/")[2])
    return int(match[1]) if match else None
