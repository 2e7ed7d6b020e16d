"""Which of a table's columns is the label, and which are the features."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from search_spaces.errors import InputError
from trainers.tasks.few_shot.sources.arrays import checked_labels
from trainers.tasks.few_shot.sources.exemplars import Exemplars, by_label, groupings_of, splits_of
from trainers.tasks.few_shot.sources.names import (
    LABEL_WORDS,
    PATH_WORDS,
    have_classes,
    holds_splits,
    words,
)
from trainers.tasks.few_shot.sources.notes import Notes, listed
from trainers.tasks.few_shot.sources.table_files import HEADER, NUMBER, load_table

_ID_WORDS = {"id", "ids", "idx", "index", "uid", "uuid", "rowid", "unnamed"}
_ID_WORDS |= {*PATH_WORDS, "fold", "kfold"}
_ID_NAMES = {*_ID_WORDS, "", "key", "row", "file", "name"}
_FEWEST_COUNTED = 8  # rows. In fewer, a feature's values may all differ by chance
_FEWEST_NUMBERED = 3  # columns. Two may be the levels of an index


class _Column(NamedTuple):
    name: str
    values: pa.ChunkedArray

    @property
    def is_text(self) -> bool:
        return bool(pa.types.is_string(self.values.type))

    @property
    def is_number(self) -> bool:
        return _is_number(self.values.type)

    @property
    def is_list(self) -> bool:
        inner = getattr(self.values.type, "value_type", None)
        return inner is not None and _is_number(inner)

    @property
    def is_whole(self) -> bool:
        if not pa.types.is_floating(self.values.type):
            return self.is_number
        numbers = self.values.to_numpy()
        return bool((np.isnan(numbers) | (numbers == np.round(numbers))).all())

    @property
    def distinct(self) -> int:
        return len(self.values.drop_null().unique())


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_())


def read_table(path: Path, notes: Notes) -> Exemplars:
    table = load_table(path)
    filled = np.zeros(len(table), bool)
    for values in table.columns:
        filled |= values.is_valid().to_numpy()
    notes.skip(np.count_nonzero(~filled), "row", "with no values")
    if not filled.any():
        raise InputError("has no rows. Save a row for each exemplar, below the columns' names.")
    table = table if filled.all() else table.filter(filled)
    columns = []
    for name, values in zip(table.column_names, table.columns, strict=True):
        if values.null_count < len(values):
            columns.append(_plain(name, values))
        elif name.strip().lower() in LABEL_WORDS:
            raise InputError(f"{name} is empty. Give each row its class, or remove the column.")

    split = next(filter(_is_split, columns), None)
    label = _label([column for column in columns if column is not split])
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    others = [c for c in columns if c.name not in index and not _among(c, [split, label])]
    features = _features(others, label)
    notes.add(f"labels are {label.name}")
    stems = Counter(map(_stem, features))
    odd_first = sorted(features, key=lambda column: stems[_stem(column)] >= _FEWEST_NUMBERED)
    notes.add(f"features are {listed(column.name for column in odd_first)}")
    whole = [column.name for column in features if column.is_whole and column.distinct > 1]
    if whole and not all(column.is_whole for column in features):
        notes.add(f"features of whole numbers (check that they are not ids): {listed(whole)}")
    if unused := [c.name for c in columns if not _among(c, [split, label, *features])]:
        notes.add(f"not used: {listed(name or 'a column with no name' for name in unused)}")

    labelled = label.values.is_valid().to_numpy()
    notes.skip(np.count_nonzero(~labelled), "row", "without a label")
    items = _matrix(features)
    items = items if labelled.all() else items[labelled]
    labels = checked_labels(label.name, _as_array(label.values.drop_null()))
    _refuse_gaps(items, labels, features, np.flatnonzero(filled)[labelled])
    splits = split and splits_of(split.name, _names(split)[labelled])
    numbered = {c.name for c in features if stems[_stem(c)] >= _FEWEST_NUMBERED}
    groupings = groupings_of(
        (column.name, _names(column)[labelled])
        for column in columns
        if column.name not in numbered and _may_group(column, label) and column is not split
    )
    found = by_label(items, labels, splits, groupings, notes)
    return found._replace(columns=tuple(column.name for column in features))


def _may_group(column: _Column, label: _Column) -> bool:
    is_discrete = (column.is_text or column.is_whole) and column.distinct <= len(label.values) / 2
    return is_discrete and not _follows_from(label, column)


def _stem(column: _Column) -> str:
    """The same for f0, f1 and f2."""
    return re.sub(r"\d+", "0", column.name)


def _refuse_gaps(
    items: np.ndarray, labels: np.ndarray, features: list[_Column], rows: np.ndarray
) -> None:
    missing = np.isnan(items)
    for at in np.flatnonzero(missing.any(axis=1) & ~missing.all(axis=1) & have_classes(labels))[:1]:
        name = features[missing[at].argmax() if len(features) > 1 else 0].name
        raise InputError(
            f"{name} lacks a value in row {rows[at] + 1:,}. Fill it in, or remove the row."
        )


def _plain(name: str, values: pa.ChunkedArray) -> _Column:
    """One type for each kind of value."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_decimal(values.type) or values.type == pa.float16():
        values = values.cast(pa.float64())
    if values.type in (pa.string(), pa.large_string(), pa.string_view()):
        values = pc.utf8_trim_whitespace(values.cast(pa.string()))
    return _Column(name.strip(), values)


def _among(column: _Column, others: list[_Column] | list[_Column | None]) -> bool:
    return any(column is other for other in others)


def _names(column: _Column) -> np.ndarray:
    return _as_array(column.values.fill_null("") if column.is_text else column.values)


def _as_array(values: pa.ChunkedArray) -> np.ndarray:
    array = np.asarray(values.to_numpy())
    return array.astype(str) if array.dtype == object else array


def _is_split(column: _Column) -> bool:
    if not (column.is_text or column.is_whole):
        return False
    return holds_splits(column.name, list(map(str, column.values.drop_null().unique().to_pylist())))


def _label(columns: list[_Column]) -> _Column:
    """Other columns may say it again, as class_name does beside class_id."""
    # Beside x or x1, y or y1 is a coordinate.
    across = [c.name.lower() for c in columns if "x" in words(c.name) and c.is_number]
    places = {name.replace("x", "y") for name in across}
    named = [c for c in columns if words(c.name) & LABEL_WORDS and (c.is_text or c.is_whole)]
    named = [column for column in named if column.name.lower() not in places]
    is_certain = any(words(c.name) <= LABEL_WORDS | {"id", "idx", "index", "name"} for c in named)
    if not named:
        for column in columns:
            if column.name.lower() in LABEL_WORDS - {"y"}:
                _refuse_label(column)
    # A name such as y_min or class_size may be a feature's.
    others = [] if is_certain else [c for c in columns if not _among(c, named)]
    found = named + [c for c in others if _may_be_labels(c) and (c.is_text or not named)]
    if not found:
        raise InputError(
            f"has no column of labels among {listed(column.name for column in columns)}. Add one "
            "named label, with a whole number or a name for each row."
        )
    label = found[0]
    if not all(_says_the_same(label, other) for other in found[1:]):
        fix = "Keep only one" if is_certain else "Name the right one label"
        raise InputError(f"{listed(c.name for c in found)} could each be the labels. {fix}.")
    return label


def _may_be_labels(column: _Column) -> bool:
    has_names = column.is_text and _numbers_in(column).mean() <= 0.5
    return bool(has_names or column.is_whole) and 1 < column.distinct <= len(column.values) / 2


def _refuse_label(column: _Column) -> None:
    raise InputError(
        f"{column.name} holds values such as {column.values.drop_null()[0].as_py()!r:.40}, which "
        "cannot be class labels. Give each row one whole number or one name."
    )


def _says_the_same(label: _Column, other: _Column) -> bool:
    is_label = other.is_text or other.is_whole
    return is_label and other.distinct == label.distinct and _follows_from(label, other)


def _follows_from(label: _Column, other: _Column) -> bool:
    """Whether each class has one value of it, in all of its several rows."""
    pairs = pa.table({"a": label.values, "b": other.values}).drop_null()
    groups = pairs.group_by(["a", "b"], use_threads=False).aggregate([])
    return bool(len(groups) == len(pairs["a"].unique()) < len(pairs))


def _features(columns: list[_Column], label: _Column) -> list[_Column]:
    """One column of lists, or else those of numbers."""
    columns = [c for c in columns if not (_is_named_as_id(c) or _says_the_same(label, c))]
    fractions = [column for column in columns if column.is_number and not column.is_whole]
    if lists := [column for column in columns if column.is_list]:
        width = pc.max(pc.list_value_length(lists[0].values)).as_py()
        if rivals := lists[1:] + fractions * (len(fractions) > width):
            names = listed(column.name for column in [lists[0], *rivals])
            raise InputError(f"{names} could each be the features. Save only one kind.")
        return lists
    for column in columns:
        if column.is_text:
            _refuse_spoilt_numbers(column)
    numbers = _measurements([column for column in columns if column.is_number], label)
    if not numbers:
        raise InputError(
            "has no features. Give each a column of numbers or, in Parquet, give all one column "
            "of lists. Pictures go in a folder or an array."
        )
    return numbers


def _measurements(numbers: list[_Column], label: _Column) -> list[_Column]:
    """Less the columns of whole numbers that only say something about a row, under any name."""
    stems = list(map(_stem, numbers))
    series = {stem for stem, count in Counter(stems).items() if count >= _FEWEST_NUMBERED}
    are_numbered = 2 * sum(stem in series for stem in stems) > len(stems)  # as f0, f1 and f2 are
    of_fractions = {stem for c, stem in zip(numbers, stems, strict=True) if not c.is_whole}

    def is_measured(column: _Column, stem: str) -> bool:
        if are_numbered and stem not in series and _always_rises(column):  # as a timestamp does
            return False
        if stem in of_fractions:  # even if this one is all zero, as a dead unit is
            return True
        if of_fractions and _follows_from(label, column):  # a group of classes, or one-hot labels
            return False
        return stem in series or not (are_numbered or _counts_rows(column, bool(of_fractions)))

    return [c for c, stem in zip(numbers, stems, strict=True) if is_measured(c, stem)]


def _is_named_as_id(column: _Column) -> bool:
    """A column of fractions such as refractive_index is a feature."""
    if column.name.lower() in _ID_NAMES:
        return True
    return bool(words(column.name) & _ID_WORDS) and (column.is_whole or not column.is_number)


def _counts_rows(column: _Column, beside_fractions: bool) -> bool:
    """Whether it is an id under any name: whole numbers, each once, that are no measurement."""
    if not _FEWEST_COUNTED <= len(column.values) == column.distinct:
        return False
    values = column.values.to_numpy().astype(np.float64)
    return beside_fractions or np.ptp(values) < 2 * len(values) or _always_rises(column)


def _always_rises(column: _Column) -> bool:
    values = column.values.cast(pa.float64(), safe=False).to_numpy()
    return len(values) >= _FEWEST_COUNTED and bool((np.diff(values) > 0).all())


def _numbers_in(column: _Column) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(column.values.drop_null(), NUMBER).to_numpy())


def _refuse_spoilt_numbers(column: _Column) -> None:
    """One bad cell makes text of a whole column, which must not then drop out."""
    if pc.all(pc.match_substring_regex(column.values, r"^\w*\(?\[+\s*-?\d")).as_py():
        raise InputError(
            f"{column.name} holds lists as text, often cut short. Save them in a Parquet file, "
            "or give each feature a column."
        )
    are_numbers = _numbers_in(column)
    if are_numbers.mean() <= 0.5:
        return
    cells = column.values.drop_null()
    if not are_numbers.all():
        cell = cells[int(are_numbers.argmin())].as_py()
        raise InputError(
            f"{column.name} holds {cell!r} among its numbers. Fix or remove that row. {HEADER}"
        )
    with_comma = cells.filter(pc.match_substring(cells, ","))
    raise InputError(
        f"{column.name} holds numbers as text, such as {(with_comma or cells)[0].as_py()!r}. Save "
        "them as numbers, with a decimal point and no comma."
    )


def _matrix(features: list[_Column]) -> np.ndarray:
    """An empty cell is NaN."""
    name, values = features[0]
    if not features[0].is_list:
        items = np.empty((len(values), len(features)), np.float32)
        for index, column in enumerate(features):
            items[:, index] = column.values.cast(pa.float32(), safe=False).to_numpy()
        return items
    lengths = pc.list_value_length(values).fill_null(0).to_numpy()
    widths = np.unique(lengths[lengths > 0])
    if len(widths) != 1:
        found = listed(map(str, widths)) or "no"
        raise InputError(f"{name} has rows of {found} features. Give all rows equally many.")
    items = np.full((len(values), widths[0]), np.nan, np.float32)
    flat = pc.list_flatten(values).cast(pa.float32(), safe=False).to_numpy()
    items[lengths > 0] = flat.reshape(-1, widths[0])
    return items
