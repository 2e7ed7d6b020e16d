"""What every reader arrives at: exemplars in classes. Here they are checked and become a source.

A class must be one thing, or it cannot be learned, and have one name, or it can be both trained
on and held out.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from search_spaces.errors import InputError
from trainers.tasks.few_shot.sources.likeness import (
    are_other_classes,
    are_same_classes,
    is_more_like_another,
)
from trainers.tasks.few_shot.sources.names import (
    as_name,
    first_number,
    have_classes,
    number_in,
    plainly,
    without_split,
)
from trainers.tasks.few_shot.sources.notes import Notes, counted, listed
from trainers.tasks.few_shot.sources.source import Images, Vectors, make_source

_NEIGHBOURS = 4  # an exemplar that is in many classes pairs each with only so many others
_MOST_GROUPINGS = 16

Members = dict[int, np.ndarray]  # the indices of each class's items


class Splits(NamedTuple):
    names: Sequence[str]
    of_item: np.ndarray  # indices into the names
    how_to_part: str = "Give each class a label of its own, as y_test + y_train.max() + 1 does"


class Exemplars(NamedTuple):
    items: np.ndarray  # rows of features or pictures, class after class
    counts: np.ndarray
    names: Sequence[str]
    splits: Splits | None = None
    groupings: Sequence[Splits] = ()  # what else the file says of each item, such as its alphabet
    columns: tuple[str, ...] = ()


def splits_of(name: str, values: np.ndarray) -> Splits:
    """From a column or an array that gives each row's split."""
    distinct, of_item = np.unique(values, return_inverse=True)
    prefix = "" if values.dtype.kind in "SU" else f"{name}="
    return Splits([prefix + as_name(each) or "no split" for each in distinct], of_item)


def groupings_of(named: Iterable[tuple[str, np.ndarray]]) -> list[Splits]:
    """From the columns or arrays that may put the rows in groups."""
    few = (each for each in named if 1 < len(np.unique(each[1])) <= len(each[1]) / 4)
    remedy = "Give each class a label of its own or, if they are the same classes, remove"
    return [
        splits_of(name, values)._replace(how_to_part=f"{remedy} {name}")
        for name, values in itertools.islice(few, _MOST_GROUPINGS)
    ]


def by_label(
    items: np.ndarray,
    labels: np.ndarray,
    splits: Splits | None,
    groupings: Sequence[Splits],
    notes: Notes,
) -> Exemplars:
    """In the order of the labels, less the rows that have no label or no features."""
    distinct, classes = np.unique(labels, return_inverse=True)
    labelled = have_classes(labels)
    notes.skip(np.count_nonzero(~labelled), "row", "without a label")
    kept = np.flatnonzero(labelled & ~is_padding(items, notes, labelled))
    if not len(kept):
        raise InputError("has no row with both a label and features. Give each row its class.")
    kept = kept[np.argsort(classes[kept], kind="stable")]
    used, counts = np.unique(classes[kept], return_counts=True)
    names = list(map(as_name, distinct[used]))
    splits = splits and splits._replace(of_item=splits.of_item[kept])
    groupings = [each._replace(of_item=each.of_item[kept]) for each in groupings]
    return Exemplars(items[kept], counts, names, splits, groupings)


def is_padding(items: np.ndarray, notes: Notes, among: np.ndarray | bool = True) -> np.ndarray:
    """An exemplar that is all NaN lets one array hold unequal classes."""
    padding = np.asarray(np.isnan(items).all(axis=tuple(range(1, items.ndim))) & among)
    notes.skip(np.count_nonzero(padding), "row", "whose features are all NaN or empty")
    return padding


def as_source(exemplars: Exemplars, notes: Notes) -> Images | Vectors:
    """Its pictures are those that the model gets."""
    items, counts, names, splits, groupings, columns = exemplars
    classes = np.repeat(np.arange(len(counts)), counts)
    if items.ndim == 2:
        with np.errstate(over="ignore"):
            items = items.astype("<f4", copy=False)
        for index in classes[~np.isfinite(items).all(axis=1)][:1]:
            raise InputError(
                f"class {names[index]} holds NaN or infinity. Pad with whole rows of NaN."
            )
    _refuse_two_spellings(names)
    _refuse_classes_in_two_groups(items, counts, names)
    _refuse_twins(items, classes, names, notes)
    if splits and len(splits.names) > 1:
        notes.add(f"{' and '.join(splits.names)} are pooled")
        _refuse_reused_numbers(items, classes, names, splits)
    for grouping in groupings:
        _refuse_numbers_within_groups(items, classes, names, grouping)
    return make_source(counts, items, str(notes), notes.skipped, columns)


def _refuse_two_spellings(names: Sequence[str]) -> None:
    first: dict[str, str] = {}
    for name in names:
        if (other := first.setdefault(plainly(name), name)) != name:
            raise InputError(
                f"{other!r} and {name!r} may be one class, written in two ways. Give them one "
                "name or, if they are two classes, names that differ more."
            )


def _refuse_classes_in_two_groups(
    items: np.ndarray, counts: np.ndarray, names: Sequence[str]
) -> None:
    """Two alphabets each have their own character01, but gallery/1 and probe/1 are one class."""
    by_last = defaultdict(list)
    for index, name in enumerate(names):
        by_last[without_split(name)].append(index)
    pairs = [each[:2] for each in by_last.values() if len(each) > 1]
    rows = np.split(np.arange(len(items)), np.cumsum(counts)[:-1])
    if are_same_classes(items, [(rows[a], rows[b]) for a, b in pairs]):
        raise InputError(
            f"{' and '.join(names[index] for index in pairs[0])} look like one class, as most "
            "pairs of such names do. It could be both trained on and held out. Give each class "
            "one name."
        )


def _refuse_twins(
    items: np.ndarray, classes: np.ndarray, names: Sequence[str], notes: Notes
) -> None:
    """Large data sets have a few exemplars in two classes by mistake, which are only counted."""
    hashes = np.fromiter((hash(item.tobytes()) for item in items), np.int64, len(items))
    if len(items) > 1 and (hashes == hashes[0]).all():
        raise InputError(
            f"all {len(items):,} exemplars are alike, so no class can be told from another. "
            "Check what was saved."
        )
    order = np.argsort(hashes, kind="stable")
    hashes, classes = hashes[order], classes[order]
    distinct = np.append(True, (hashes[1:] != hashes[:-1]) | (classes[1:] != classes[:-1]))
    hashes, classes = hashes[distinct], classes[distinct]
    shared: Counter[tuple[int, int]] = Counter()
    for gap in range(1, _NEIGHBOURS + 1):
        same = np.flatnonzero(hashes[gap:] == hashes[:-gap])
        shared.update(zip(classes[same].tolist(), classes[same + gap].tolist(), strict=True))
    sizes = np.bincount(classes)
    for (first, second), count in sorted(shared.items()):
        fewer = min(sizes[first], sizes[second])
        if count == fewer or count >= max(2, fewer / 2):
            raise InputError(
                f"the classes {names[first]} and {names[second]} have "
                f"{counted(count, 'identical exemplar')}, of {fewer:,}. One class under two names "
                "could be both trained on and held out. Join them, or remove one."
            )
    if repeated := len(np.unique(hashes[1:][hashes[1:] == hashes[:-1]])):
        notes.add(f"{counted(repeated, 'exemplar')} in more than one class")


def _refuse_reused_numbers(
    items: np.ndarray, classes: np.ndarray, names: Sequence[str], splits: Splits
) -> None:
    """MNIST's splits share their classes, but those of a few-shot set each count their own from 0.
    The latter are not simply kept apart, since they may be the same classes in another order."""
    members = [_members(classes, splits.of_item == index) for index in range(len(splits.names))]
    firsts = [first_number([names[index] for index in each]) for each in members]
    for a, b in itertools.combinations(range(len(members)), 2):
        shared = [index for index in members[a] if index in members[b]]
        if firsts[a] is None or firsts[b] is None or not shared:
            continue
        same = are_same_classes(items, [(members[a][i], members[b][i]) for i in shared])
        if not same or _counts_past_a_gap(items, names, members[a], members[b]):
            raise InputError(
                f"{splits.names[a]} and {splits.names[b]} each number their classes from "
                f"{firsts[a]}, so both have {listed(names[index] for index in shared)}. Their "
                "exemplars do not show that equal numbers mean the same class, so pooling them "
                f"could mix classes. {splits.how_to_part}. If they are the same classes, save "
                "them as one split."
            )


def _counts_past_a_gap(items: np.ndarray, names: Sequence[str], *splits: Members) -> bool:
    """A split that lacks a class, and was numbered on its own, agrees with the other only up to
    that class. Its last class is then one of those that it seems to lack."""
    numbered = ({number_in(names[i]) or 0: rows for i, rows in each.items()} for each in splits)
    short, long = sorted(numbered, key=max)
    last = max(short)
    if last == max(long) or last not in long or len(short) <= last - min(short):
        return False
    pairs = [(long[number], short[number]) for number in sorted(short) if number in long]
    return is_more_like_another(items, pairs, [long[n] for n in sorted(long) if n > last])


def _refuse_numbers_within_groups(
    items: np.ndarray, classes: np.ndarray, names: Sequence[str], grouping: Splits
) -> None:
    """Most groups, such as writers, share their classes. So here it takes evidence to refuse."""
    sizes = np.bincount(grouping.of_item, minlength=len(grouping.names))
    a, b = np.argsort(-sizes, kind="stable")[:2]
    ours, theirs = (_members(classes, grouping.of_item == index) for index in (a, b))
    first, other = (first_number([names[index] for index in each]) for each in (ours, theirs))
    pairs = [(ours[index], theirs[index]) for index in ours if index in theirs]
    if first is not None and other is not None and are_other_classes(items, pairs):
        raise InputError(
            f"{grouping.names[a]} and {grouping.names[b]} each number their classes from {first}, "
            "and their exemplars show that one number stands for several classes. "
            f"{grouping.how_to_part}."
        )


def _members(classes: np.ndarray, chosen: np.ndarray) -> Members:
    rows = np.flatnonzero(chosen)
    present, starts = np.unique(classes[rows], return_index=True)
    return dict(zip(present.tolist(), np.split(rows, starts[1:]), strict=False))
