"""Which sequences of a task's probes a user's own probe was made from."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

HostInputs = tuple[np.ndarray, ...]  # a probe's inputs, on the host
Rows = Int[np.ndarray, " sequences"]
Units = Int[np.ndarray, "sequences k"]

# A sequence is a changed copy of another if the next nearest is this many times as far, squared.
_CLEARLY_NEARER = 4
_COMPARED_VALUES, _ROWS_AT_ONCE = 2048, 512  # bound the time and memory of that search


class Source(NamedTuple):
    """A probe that the user's function asked for."""

    inputs: HostInputs
    units: Units | None


class Lineage(NamedTuple):
    origin: str | None  # the source that it was made from, if just one
    rows: Rows | None  # the place there of each sequence, if all have one
    unchanged: bool  # whether each sequence equals that at its place
    units: Units
    draws: int | None  # how many independent draws it is worth, if `units` may miss some


def trace_lineage(inputs: HostInputs, sources: Mapping[str, Source]) -> Lineage:
    """By content, since a function may drop, repeat, reorder, mix and change sequences."""
    keys = _keys(inputs)
    copied = {name: _places(keys, source) for name, source in sources.items()}
    if whole := [name for name, rows in copied.items() if (rows >= 0).all()]:
        sources = {whole[0]: sources[whole[0]]}

    found: list[set[Hashable]] = [set() for _ in keys]
    traced = np.zeros(len(keys), bool)
    gave: dict[str, Rows] = {}  # the sources that something was found in
    for name, source in sources.items():
        units = _units_of(name, source)
        places, usual = copied[name], max(map(len, units))
        if (changed := places < 0).any():
            for row, items in enumerate(_units_of_items(inputs, source.inputs, units)):
                found[row].update(*items)
                if any(items):
                    gave[name] = places
                traced[row] |= len(found[row]) >= usual or (bool(items) and all(items))
            places = np.where(changed, _nearest(inputs, source.inputs), places)
            if _in_place(inputs, source.inputs):
                places = np.where(places < 0, np.arange(len(keys)), places)
        for row in np.flatnonzero(places >= 0).tolist():
            found[row] |= units[places[row]]
            traced[row] = True
        if name in gave or len(sources) == 1 or (places >= 0).any():
            gave[name] = places

    origin, rows = None, None
    if len(gave) == 1:
        [(origin, places)] = gave.items()
        rows = places if (places >= 0).all() else None

    for row in np.flatnonzero(~traced).tolist():
        found[row].add(keys[row])
    draws = None
    if sources and not traced.all():
        draws = min(len(set(keys)), *map(_draws_in, sources.values()))
    return Lineage(origin, rows, bool(whole), _numbered(found), draws)


def _key(*parts: np.ndarray) -> bytes:
    digest = hashlib.blake2b(digest_size=16)
    for part in parts:
        digest.update(np.ascontiguousarray(part).tobytes())
    return digest.digest()


def _keys(inputs: HostInputs) -> list[bytes]:
    return [_key(*parts) for parts in zip(*inputs, strict=True)]


def _places(keys: list[bytes], source: Source) -> Rows:
    """Of each sequence's equal in `source`, or -1. Several equals take turns."""
    equals: dict[bytes, deque[int]] = defaultdict(deque)
    for row, key in enumerate(_keys(source.inputs)):
        equals[key].append(row)
    places = np.full(len(keys), -1)
    for row, key in enumerate(keys):
        if key in equals:
            places[row] = equals[key][0]
            equals[key].rotate(-1)
    return places


def _in_place(inputs: HostInputs, source: HostInputs) -> bool:
    """Whether an array that tells sequences apart, such as their labels, is as it was."""
    pairs = zip(inputs, source, strict=True)
    return any(np.array_equal(ours, theirs) and (ours != ours[0]).any() for ours, theirs in pairs)


def _nearest(inputs: HostInputs, source: HostInputs) -> Rows:
    """The place of the sequence that each is clearly nearest to, or -1."""
    places = np.full(len(inputs[0]), -1)
    if [each.shape[1:] for each in inputs] != [each.shape[1:] for each in source]:
        return places
    ours, theirs = _as_points(inputs), _as_points(source)
    for start in range(0, len(ours) if len(theirs) > 1 else 0, _ROWS_AT_ONCE):
        part = ours[start : start + _ROWS_AT_ONCE]
        squared = (part**2).sum(axis=1)[:, None] - 2 * part @ theirs.T + (theirs**2).sum(axis=1)
        first, second = np.partition(squared, 1, axis=1)[:, :2].T
        clear = _CLEARLY_NEARER * np.abs(first) < second
        places[start : start + len(part)] = np.where(clear, squared.argmin(axis=1), -1)
    return places


def _as_points(inputs: HostInputs) -> Float[np.ndarray, "sequences values"]:
    flat = (each.reshape(len(each), -1) for each in inputs)
    parts = [each[:, :: 1 + each.shape[1] // _COMPARED_VALUES] for each in flat]
    return np.hstack(parts).astype(np.float64)


def _units_of(name: str, source: Source) -> list[set[Hashable]]:
    """A task's probes share their units. Without any, each sequence is one."""
    if source.units is None:
        return [{(name, row)} for row in range(len(source.inputs[0]))]
    return [set(each) for each in np.asarray(source.units).tolist()]


def _items(inputs: HostInputs) -> Iterator[list[bytes]]:
    """Each sequence's vectors or images, which are rich enough to be known again anywhere."""
    rich = [each for each in inputs if each.ndim > 2 and each.dtype.kind == "f"]
    for row in range(len(inputs[0])):
        yield [_key(item) for each in rich for item in each[row]]


def _units_of_items(
    inputs: HostInputs, source: HostInputs, units: list[set[Hashable]]
) -> Iterator[list[set[Hashable]]]:
    """An item that several sequences show rests on what they have in common, such as its class."""
    known: dict[bytes, set[Hashable]] = {}
    for own, items in zip(units, _items(source), strict=True):
        for item in items:
            known[item] = known.get(item, own) & own
    for items in _items(inputs):
        yield [known.get(item, set()) for item in items]


def _draws_in(source: Source) -> int:
    """A mean over sets of k among n units varies no more than one over n / k independent ones."""
    if source.units is None:
        return len(source.inputs[0])
    return max(1, len(np.unique(source.units)) // np.shape(source.units)[1])


def _numbered(found: list[set[Hashable]]) -> Units:
    """Shorter rows repeat a unit, which counts once."""
    numbers: dict[Hashable, int] = {}
    rows = [[numbers.setdefault(u, len(numbers)) for u in sorted(own, key=repr)] for own in found]
    width = max(map(len, rows))
    return np.array([row + row[:1] * (width - len(row)) for row in rows])
