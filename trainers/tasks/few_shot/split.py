"""Which characters train and which are held out, and what stored weights bring to that: the
classes that they have seen, and their whitening. The driver reads this, so it imports no JAX."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Shaped

from search_spaces.errors import InputError
from search_spaces.settings.run import IMAGE_SIDE, VARIANTS, DataSettings, Past, Stage
from search_spaces.settings.start import has_same_classes, transforming_stage
from search_spaces.settings.sweep import as_typed
from trainers.tasks.few_shot.sources.copies import near_copies
from trainers.tasks.few_shot.sources.source import Gaussian, Images, Source, Vectors

SPLIT_STREAM = 0

_LEVELS = 3 * 255 * IMAGE_SIDE**2 // 49  # so many make a thumbnail's grey a whole number


class Inherited(NamedTuple):
    """From stored weights. New ones have neither."""

    seen: Bool[np.ndarray, " characters"] | None = None  # never to be held out
    whitening: tuple[Images | Vectors, DataSettings] | None = None  # what it is fitted to


class Split(NamedTuple):
    """A run's settings, and what `split_classes` gives for them."""

    data: DataSettings
    characters: Int[np.ndarray, " classes"]
    variants: Int[np.ndarray, " classes"]


def split_classes(
    source: Source, data: DataSettings, seen: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each class's character and variant. Plain characters rank ahead of their variants.

    A Gaussian character is a place in the seed's stream.
    """
    if isinstance(source, Gaussian):
        order = np.arange(data.holdout_classes + data.classes if seen is None else len(seen))
    else:
        order = np.random.RandomState([data.seed, SPLIT_STREAM]).permutation(len(source.counts))
    held = (order if seen is None else order[~seen[order]])[: data.holdout_classes]
    training = order[~np.isin(order, held)]
    sides = [(training, np.arange(data.classes)), (held, np.arange(len(held) * data.variants))]
    return (
        np.concatenate([side[rank % len(side)] for side, rank in sides]),
        np.concatenate([rank // len(side) for side, rank in sides]),
    )


def orient(images: Shaped[np.ndarray, "... side side channels"], variant: int) -> np.ndarray:
    """The variant's three bits flip rows, flip columns and transpose: all eight symmetries."""
    images = images[..., ::-1, :, :] if variant & 1 else images
    images = images[..., ::-1, :] if variant & 2 else images
    return images.swapaxes(-3, -2) if variant & 4 else images


class _Trained(NamedTuple):
    stage: Stage
    source: Source
    characters: np.ndarray
    held_out: np.ndarray


def inherit(
    source: Source, data: DataSettings, past: Past, source_of: Callable[[Stage], Source]
) -> Inherited:
    """`past` is from `relevant_stages`. Raises `InputError` if it rules this data out."""
    if not past:
        return Inherited()
    lost = [stage for stage in past if stage.after_unknown]
    if not all(has_same_classes(stage, data, source.fingerprint) for stage in lost):
        raise _unknown_past()
    # There is no end to Gaussian classes, and the stages reach no further than this.
    settings = data, *(stage.data for stage in past)
    gaussian_count = sum(each.classes + each.holdout_classes for each in settings)
    history: list[_Trained] = []
    for stage in past:
        theirs = source_of(stage)
        seen = _seen(theirs, gaussian_count, () if stage.afresh else history)
        characters = split_classes(theirs, stage.data, seen)[0]
        history.append(_Trained(stage, theirs, *np.split(characters, [stage.data.classes])))
    seen = _seen(source, gaussian_count, history)
    if (unseen := np.count_nonzero(~seen)) < data.holdout_classes:
        if lost:
            raise _unknown_past()
        raise InputError(
            f"data.holdout_classes is {data.holdout_classes:,}, but the stored weights have "
            f"trained on {len(seen) - unseen:,} of this data's {len(seen):,} classes, which leaves "
            f"{unseen:,} to hold out. Lower it, or use data that they have not seen."
        )
    if isinstance(source, Gaussian):
        return Inherited(seen)
    stage = transforming_stage(past)
    return Inherited(seen, _whitening(source, data, source_of(stage), stage))


def _unknown_past() -> InputError:
    return InputError(
        "it is not known which classes the stored weights have seen: they began from a results "
        "folder that is gone, and the release that trained them kept no record of its data. Put "
        "that folder back, or keep data.source, data.seed and data.holdout_classes as they were."
    )


def _whitening(
    source: Images | Vectors, data: DataSettings, theirs: Source, stage: Stage
) -> tuple[Images | Vectors, DataSettings] | None:
    assert not isinstance(theirs, Gaussian)
    for name in ("features", "image_size"):
        if (old := getattr(stage.data, name)) != (new := getattr(data, name)):
            raise InputError(
                f"data.{name} is {as_typed(new)}, but the stored weights learned on inputs that "
                f"were prepared with {as_typed(old)}. Keep that value."
            )
    if isinstance(theirs, Vectors) and isinstance(source, Vectors):
        _refuse_other_order(theirs.columns, source.columns, stage.source)
    if data.features is None:
        return None
    if _rows(theirs).shape[1:] != _rows(source).shape[1:]:
        raise InputError(
            f"the stored weights learned with the whitening of {stage.source}, which holds "
            f"{_kind(theirs)}, and it cannot be applied to {_kind(source)}. Use data of that kind."
        )
    return theirs, stage.data


def _refuse_other_order(theirs: Sequence[str], ours: Sequence[str], place: str) -> None:
    if sorted(theirs) == sorted(ours):
        for old, new in zip(theirs, ours, strict=True):
            if old != new:
                raise InputError(
                    f"the stored weights learned on {place}, which has {old} where this table has "
                    f"{new}. Save the columns in that order."
                )


def _kind(source: Images | Vectors) -> str:
    if isinstance(source, Vectors):
        return f"vectors of {source.features.shape[1]:,} features"
    return "grey images" if source.thumbnails.shape[-1] == 1 else "colour images"


def _seen(source: Source, gaussian_count: int, history: Sequence[_Trained]) -> np.ndarray:
    """Whether each of the source's characters has, or may have, been trained on."""
    seen = np.zeros(gaussian_count if isinstance(source, Gaussian) else len(source.counts), bool)
    for stage, theirs, characters, held_out in history:
        if stage.after_unknown:
            seen |= ~np.isin(np.arange(len(seen)), held_out)
        elif theirs.fingerprint == source.fingerprint:
            seen[characters] = True
        elif type(theirs) is type(source):
            assert not isinstance(theirs, Gaussian)
            assert not isinstance(source, Gaussian)
            trained = _item_hashes(theirs)[np.isin(_class_of_each_row(theirs), characters)]
            seen[_class_of_each_row(source)[np.isin(_item_hashes(source), trained)]] = True
            seen[_copied_classes(source, theirs, characters)] = True
    return seen


def _copied_classes(
    source: Images | Vectors, theirs: Images | Vectors, characters: np.ndarray
) -> np.ndarray:
    """Those with rounded or compressed copies of half a character. One may be near by chance."""
    rows, their_rows = near_copies(_flat(source), _flat(theirs))
    pairs = np.stack([_class_of_each_row(source)[rows], _class_of_each_row(theirs)[their_rows]])
    (ours, other), copies = np.unique(pairs, axis=1, return_counts=True)
    is_copy = 2 * copies >= np.minimum(source.counts[ours], theirs.counts[other])
    return np.asarray(ours[is_copy & np.isin(other, characters)])


def _flat(source: Images | Vectors) -> np.ndarray:
    rows = source.features if isinstance(source, Vectors) else source.thumbnails.mean(axis=-1)
    return np.asarray(rows.reshape(len(rows), -1))


def _rows(source: Images | Vectors) -> np.ndarray:
    return source.features if isinstance(source, Vectors) else source.thumbnails


def _class_of_each_row(source: Images | Vectors) -> np.ndarray:
    return np.repeat(np.arange(len(source.counts)), source.counts)


def _item_hashes(source: Images | Vectors) -> np.ndarray:
    """Equal for equal items in any file, and for an image however it is turned or flipped."""
    if isinstance(source, Vectors):
        words = (source.features + np.float32(0)).astype(np.float32).view(np.uint32)  # no -0.0
        weights = [_odd_numbers(words.shape[1:])]
    else:
        words = np.rint(source.thumbnails.mean(axis=-1, dtype=np.float64) * _LEVELS)
        plain = _odd_numbers((*words.shape[1:], 1))
        weights = [orient(plain, variant).ravel() for variant in range(VARIANTS)]
    parts = np.array_split(words.reshape(len(words), -1), 1 + len(words) // 4096)
    mixer = np.column_stack(weights)
    return np.concatenate([(part.astype(np.uint64) @ mixer).min(axis=1) for part in parts])


def _odd_numbers(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.RandomState(0).randint(2**64, size=shape, dtype=np.uint64) | np.uint64(1)
