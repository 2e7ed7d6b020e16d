"""Reading feature vectors or pictures from a .npy, .npz or .safetensors file: one array of
classes, an array for each class, or rows with a label for each, such as X and y."""

import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from search_spaces.errors import InputError
from trainers.tasks.few_shot.sources.exemplars import (
    Exemplars,
    Splits,
    by_label,
    groupings_of,
    is_padding,
    splits_of,
)
from trainers.tasks.few_shot.sources.images import from_array
from trainers.tasks.few_shot.sources.likeness import look_like_pictures
from trainers.tasks.few_shot.sources.names import (
    LABEL_WORDS,
    PATH_WORDS,
    SPLITS,
    as_name,
    holds_splits,
    names_no_class,
)
from trainers.tasks.few_shot.sources.notes import Notes, listed

_LAYOUT = (
    "Save one array of (classes, exemplars, features), or an .npz with an array of "
    "(exemplars, features) for each class, or one with X of (rows, features) and labels y."
)
_FIX = "Save X, of (rows, features), and y, with a number or a name for each row."
_CHANNELS = (1, 3, 4)
_LEAST_SIDE = 5  # so that no side of a picture can be taken for its channels

Arrays = Mapping[str, np.ndarray]


def read_arrays(path: Path, notes: Notes) -> Exemplars:
    arrays = load(path, notes)
    found = _by_label(arrays, notes) if has_labels(arrays) else _by_array(arrays, notes)
    return found if found.items.ndim == 2 else found._replace(items=from_array(found.items, notes))


def load(path: Path, notes: Notes) -> Arrays:
    arrays = _load_tensors(path) if path.suffix.lower() == ".safetensors" else _load_numpy(path)
    # NumPy saves bfloat16 as two bytes of no type. They are the top half of a float32.
    halves = [n for n, a in arrays.items() if a.dtype.str[1:] == "V2" and not a.dtype.names]
    for name in halves:
        arrays[name] = (arrays[name].view("<u2").astype("<u4") << 16).view("<f4")
    if halves:
        notes.add("values are bfloat16")
    return arrays


def _load_numpy(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"the array": loaded}
            return {name: np.asarray(loaded[name]) for name in loaded}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            "is damaged, or holds Python objects, which we never load. Save names as text, with "
            f".astype(str). {_LAYOUT}"
        ) from None


def _load_tensors(path: Path) -> dict[str, np.ndarray]:
    """In the order of their names. The library's own reader for NumPy lacks bfloat16."""
    import safetensors

    try:
        tensors = dict(safetensors.deserialize(path.read_bytes()))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise InputError(f"is damaged ({error}). Save it again.") from None
    types = {f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "fiu" for size in (2, 4, 8)}
    types |= {"BF16": "V2", "BOOL": "?", "I8": "i1", "U8": "u1"}
    arrays = {}
    for name, tensor in sorted(tensors.items()):
        if tensor["dtype"] not in types:
            raise InputError(f"{name} holds {tensor['dtype']}. Save it as float32.")
        arrays[name] = np.frombuffer(tensor["data"], types[tensor["dtype"]]).reshape(
            tensor["shape"]
        )
    return arrays


def _by_array(arrays: Arrays, notes: Notes) -> Exemplars:
    if 1 < len(arrays) <= 3 and all(_words(name).intersection(SPLITS) for name in arrays):
        raise InputError(f"{listed(arrays)} are splits, and have no labels. {_FIX}")
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf" or array.ndim < (3 if len(arrays) == 1 else 2):
            raise InputError(f"{name} holds {array.dtype} of {array.shape}. {_LAYOUT}")
    if len(arrays) == 1:
        [(name, whole)] = arrays.items()
        _refuse_pictures_without_classes(name, whole)
        arrays = {str(index): rows for index, rows in enumerate(whole)}
    elif len({a.shape for a in arrays.values()}) == 1 and next(iter(arrays.values())).ndim == 2:
        some = list(arrays.values())[:256]
        _refuse_pictures_without_classes("the file", np.stack(some), len(arrays))
    notes.skip(sum(len(arrays[n]) for n in arrays if names_no_class(n)), "row", "without a label")
    arrays = {name: rows for name, rows in arrays.items() if not names_no_class(name)}
    if len({rows.shape[1:] for rows in arrays.values()}) != 1:
        raise InputError(f"the classes are missing or differ in features. {_LAYOUT}")
    items = np.concatenate(list(arrays.values()))
    kept = ~is_padding(items, notes)
    classes = np.repeat(np.arange(len(arrays)), list(map(len, arrays.values())))
    counts, names = np.bincount(classes[kept], minlength=len(arrays)), list(arrays)
    if not counts.all():
        raise InputError(f"class {names[counts.argmin()]} has no exemplars. Leave it out.")
    return Exemplars(_rows_or_pictures(items if kept.all() else items[kept]), counts, names)


def _refuse_pictures_without_classes(name: str, whole: np.ndarray, count: int = 0) -> None:
    if whole.ndim == 3:
        is_stack = look_like_pictures(whole)
    else:
        is_stack = whole.ndim == 4 and _channels_last(whole) is not None
    if is_stack:
        raise InputError(
            f"{name} holds {count or len(whole):,} pictures of {whole.shape[1:]}, and no classes. "
            "Save (classes, exemplars, height, width, channels), or an .npz with the pictures as "
            "X and their labels as y. If they are feature vectors, save those as X with labels y."
        )


def _rows_or_pictures(items: np.ndarray) -> np.ndarray:
    """(rows, features), or (rows, height, width, channels)."""
    if items.ndim == 2:
        return items
    if items.ndim == 3 and look_like_pictures(items):
        return items[..., None]
    if items.ndim == 4 and (pictures := _channels_last(items)) is not None:
        return pictures
    raise InputError(
        f"an exemplar has the shape {items.shape[1:]}, and does not look like a picture. Save "
        "(rows, features), as X.reshape(len(X), -1) gives, or (rows, height, width, channels)."
    )


def _channels_last(items: np.ndarray) -> np.ndarray | None:
    for pictures in (items, np.moveaxis(items, 1, -1)):
        if pictures.shape[-1] in _CHANNELS and min(pictures.shape[1:3]) >= _LEAST_SIDE:
            return pictures
    return None


def has_labels(arrays: Arrays) -> bool:
    """Whether it cannot be an array for each class, and has what may be labels."""
    if len(arrays) > 1 and any(array.ndim == 1 for array in arrays.values()):
        return True
    shapes = {array.shape[1:] for array in arrays.values()}
    return len(shapes) > 1 and any(_words(name) & LABEL_WORDS for name in arrays)


def _by_label(arrays: Arrays, notes: Notes) -> Exemplars:
    pairs = paired(arrays)
    notes.add(f"labels are {' and '.join(pairs.values())}")
    items, labels = joined(arrays, pairs)
    of_item = np.repeat(np.arange(len(pairs)), [len(arrays[name]) for name in pairs])
    splits = Splits(list(pairs), of_item)
    unused = [name for name in arrays if name not in {*pairs, *pairs.values()}]
    for name in unused if len(pairs) == 1 else []:
        is_of_rows = arrays[name].shape == labels.shape
        if is_of_rows and holds_splits(name, list(map(as_name, np.unique(arrays[name])))):
            splits = splits_of(name, arrays[name])
            unused.remove(name)
            break
    if unused:
        notes.add(f"not used: {listed(unused)}")
    for name in pairs.values():
        if _words(name) & PATH_WORDS and len(np.unique(labels)) == len(labels):
            raise InputError(
                f"{name} is different in every row, so it looks like ids and not class labels. "
                f"{_FIX}"
            )
    of_rows = ((n, arrays[n]) for n in unused if arrays[n].shape == labels.shape)
    found = by_label(items, labels, splits, groupings_of(of_rows), notes)
    return found._replace(items=_rows_or_pictures(found.items))


def paired(arrays: Arrays) -> dict[str, str]:
    """The name of each split's features, and that of its labels."""
    lists = [n for n, a in arrays.items() if a.ndim == 1 or (a.ndim and _words(n) & LABEL_WORDS)]
    tables = [name for name, array in arrays.items() if array.ndim > 1 and name not in lists]
    tables.sort(key=lambda name: [split not in _words(name) for split in SPLITS])
    if not tables:
        raise InputError(f"has no array of (rows, features). {_FIX}")
    for name in tables:
        if (table := arrays[name]).dtype.kind not in "biuf":
            raise InputError(f"{name} holds {table.dtype} of {table.shape}. Save numbers.")
    pairs = {name: _labels_of(name, lists, arrays) for name in tables}
    if len(set(pairs.values())) < len(tables) or len({arrays[n].shape[1:] for n in tables}) > 1:
        raise InputError(f"{' and '.join(tables)} could each be the features. Save only one.")
    return pairs


def joined(arrays: Arrays, pairs: Mapping[str, str]) -> tuple[np.ndarray, np.ndarray]:
    """All splits' features, and their labels."""
    labels = [checked_labels(name, arrays[name]) for name in pairs.values()]
    items = [arrays[name] for name in pairs]
    return (np.concatenate(items) if len(items) > 1 else items[0]), np.concatenate(labels)


def _labels_of(table: str, lists: list[str], arrays: Arrays) -> str:
    """By name, so that ids or paths of the same length are never taken for labels."""
    found = [name for name in lists if _words(name) & LABEL_WORDS] or lists
    split = _words(table).intersection(SPLITS)
    found = [name for name in found if _words(name).intersection(SPLITS) == split] or found
    fitting = [name for name in found if len(arrays[name]) == len(arrays[table])]
    if len(fitting) > 1:
        raise InputError(f"{' and '.join(fitting)} could each be the labels. Save only one, as y.")
    if not fitting:
        sizes = "".join(f", and {name} has {len(arrays[name]):,}" for name in found)
        raise InputError(f"{table} has {len(arrays[table]):,} rows{sizes}. {_FIX}")
    return fitting[0]


def checked_labels(name: str, labels: np.ndarray) -> np.ndarray:
    """One for each row. A one-hot row of zeros has none."""
    if labels.ndim == 2 and labels.shape[1] > 1 and _is_one_hot(labels):
        labels = np.where(labels.any(axis=1), labels.argmax(axis=1), -1)
    if labels.size != len(labels):
        raise InputError(f"{name} has the shape {labels.shape}, so several labels a row. {_FIX}")
    if labels.dtype.kind not in "biufSUO":
        raise InputError(f"{name} holds {labels.dtype}, which names no class. {_FIX}")
    if labels.dtype.kind == "f":
        given = labels[~np.isnan(labels)]
        for odd in given[np.isinf(given) | (given != np.round(given))][:1]:
            raise InputError(f"{name} holds {odd:g}, which names no class. {_FIX}")
    return labels.ravel()


def _is_one_hot(labels: np.ndarray) -> bool:
    return bool(np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) <= 1).all())


def _words(name: str) -> set[str]:
    """Those of y_train, trainY or ytrain alike."""
    spaced = re.sub(f"({'|'.join(sorted(SPLITS, key=len, reverse=True))})", r" \1 ", name.lower())
    return set(re.findall("[a-z]+", spaced))
