"""Which of a folder's files are images, and which of its subfolders are the classes."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from search_spaces.errors import InputError, errors_from
from trainers.tasks.few_shot.sources.exemplars import Exemplars, Splits, as_source
from trainers.tasks.few_shot.sources.files import File, Parts
from trainers.tasks.few_shot.sources.images import SUFFIXES, decode_images
from trainers.tasks.few_shot.sources.likeness import are_parts_of_classes
from trainers.tasks.few_shot.sources.names import (
    SPLITS,
    first_number,
    is_split,
    names_no_class,
    words,
)
from trainers.tasks.few_shot.sources.notes import Notes, counted, listed
from trainers.tasks.few_shot.sources.source import Images, Vectors

_LAYOUT = "Give --data a folder with one subfolder of images for each class."
_HOW_TO_PART = "If they differ, rename the splits to group1, group2 and so on"

_HOLDERS = {"image", "images", "img", "imgs"}
_PARTS = {"batch", "cam", "camera", "day", "part", "session", "take", "video", "view"}
_EPISODES = {"episode", "fold", "run", "task", "trial"}
_MOST_PARTS = 4  # names, such as front and side, that every class has as subfolders


def read_folder(place: str, files: Sequence[File], notes: Notes) -> Images | Vectors:
    with errors_from(place):
        names, splits = _splits(_unwrapped(_images(files, notes)))
        splits = [_in_classes(each, notes) for each in splits]
        if not any(splits):
            raise InputError(f"has no subfolders with images. {_LAYOUT}")
        depth = _class_depth({file.parts[:-1] for each in splits for file in each})
    placed = [(file, index) for index, each in enumerate(splits) for file in each]
    placed.sort(key=lambda each: each[0].parts[:depth])
    images = [file for file, _ in placed]
    pixels = decode_images(images, notes)
    if depth > 1 and are_parts_of_classes(pixels, _groups(images, depth)):
        depth -= 1
    classes = Counter("/".join(file.parts[:depth]) for file in images)
    if depth > 1:
        notes.add(f"a class is a folder such as {next(iter(classes))}")
    if nested := [file for file in images if len(file.parts) > depth + 1]:
        example = "/".join(nested[0].parts[:-1])
        notes.add(f"{counted(len(nested), 'image')} from a class's subfolders, such as {example}")
    pooled = Splits(
        [name for name, each in zip(names, splits, strict=True) if each],
        np.unique([index for _, index in placed], return_inverse=True)[1],
        _HOW_TO_PART,
    )
    with errors_from(place):
        counts = np.array(list(classes.values()))
        return as_source(Exemplars(pixels, counts, list(classes), pooled), notes)


def _images(files: Sequence[File], notes: Notes) -> list[File]:
    images = [file for file in files if file.suffix in SUFFIXES]
    others = Counter(file.suffix or "no suffix" for file in files if file.suffix not in SUFFIXES)
    kinds = listed(suffix for suffix, _ in others.most_common())
    if others and not images:
        raise InputError(
            f"has no images. We read {' '.join(SUFFIXES)}, not {kinds}. For arrays or a table, "
            "give --data the file itself."
        )
    notes.skip(others.total(), "file", f"of a kind that is not read ({kinds})")
    return images


def _below(files: Sequence[File]) -> list[File]:
    """One level down. A file that stood at the top is left with no parts."""
    return [file._replace(parts=file.parts[1:]) for file in files]


def _tops(files: Sequence[File], depth: int = 1) -> set[str]:
    """The top folders that have a file at least so many folders down."""
    return {file.parts[0] for file in files if len(file.parts) > depth}


def _unwrapped(files: list[File]) -> list[File]:
    """An archive often holds one folder that holds everything."""
    while len(_tops(files)) == 1 and _tops(files, 2):
        files = _below(files)
    return files


def _splits(files: list[File]) -> tuple[list[str], list[list[File]]]:
    """Beside splits, any other folder is one too, such as `extra`."""
    tops = _tops(files)
    named = set(filter(is_split, tops))
    if 2 * len(named) < len(tops) or not named & _tops(files, 2):
        return [""], [files]
    by_top = defaultdict(list)
    for file in files:
        by_top[file.parts[0] if len(file.parts) > 1 else ""].append(file)
    names = sorted(by_top, key=lambda name: [split not in words(name) for split in SPLITS])
    splits = []
    for name in names:
        inside = _below(by_top[name])
        # As in train/train/cat. The images of test/images or test/unknown are then of no class.
        while len(only := _tops(inside)) == 1 and words(*only) & {*_HOLDERS, *SPLITS, "unknown"}:
            inside = _below(inside)
        splits.append(inside)
    return names, splits


def _in_classes(files: Sequence[File], notes: Notes) -> list[File]:
    kept = [f for f in files if len(f.parts) > 1 and not any(map(names_no_class, f.parts[:-1]))]
    notes.skip(len(files) - len(kept), "image", "in no class's folder")
    return kept


def _class_depth(folders: Collection[Parts], depth: int = 1) -> int:
    """How far down the classes are, given the folders that have images directly in them. Above
    the classes are groups of them, and all that is below a class belongs to it."""
    tops = {folder[:depth] for folder in folders}
    direct = {top for top in tops if top in folders}
    if 2 * len(direct) > len(tops):
        return depth
    if direct:
        raise InputError(
            f"{'/'.join(min(direct))} has images, but {'/'.join(min(tops - direct))} has only "
            "subfolders, so it is not clear which folders are classes. Put all at one depth."
        )
    inner = sorted({folder[: depth + 1] for folder in folders})
    names = Counter(folder[-1] for folder in inner)
    if all(is_split(name) or words(name) & {"support", "query"} for name in names):
        are_episodes = all(words(top[-1]) and words(top[-1]) <= _EPISODES for top in tops)
        if are_episodes or any(each[-1] not in {*names, *_HOLDERS} for each in folders):
            raise InputError(
                f"{'/'.join(inner[0])} and similar folders are parts of episodes or folds, and "
                f"not classes. {_LAYOUT}"
            )
        return depth
    if all(words(name) and words(name) <= _PARTS | _HOLDERS for name in names):
        return depth
    reused = {name for name, count in names.items() if count > 1}
    if first_number(reused) is not None:  # each group may count its own classes
        reused = set()
    if 2 * len(reused) > len(names):
        if len(names) <= min(_MOST_PARTS, len(tops) - 1):
            return depth
        first, second, *_ = ("/".join(each) for each in inner if each[-1] == min(reused))
        raise InputError(
            f"{first} and {second} have the same name, as most such folders do, so it is not "
            "clear which folders are classes. Give each class one folder, with a name of its own."
        )
    return _class_depth(folders, depth + 1)


def _groups(images: Sequence[File], depth: int) -> list[list[np.ndarray]]:
    """For each folder above this depth, the indices of each of its subfolders' images."""
    groups = defaultdict(list)
    for folder, rows in itertools.groupby(range(len(images)), lambda i: images[i].parts[:depth]):
        groups[folder[:-1]].append(np.array(list(rows)))
    return list(groups.values())
