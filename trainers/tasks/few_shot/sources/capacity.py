"""Fitting a sweep's data settings to what its source holds."""

from collections.abc import Iterable

from search_spaces.errors import InputError
from search_spaces.settings.run import VARIANTS, DataSettings
from search_spaces.settings.sweep import Sweep
from trainers.tasks.few_shot.sources import omniglot
from trainers.tasks.few_shot.sources.source import Gaussian, Images, Source, Vectors

_CLASSES, _HELD_OUT = "data.classes", "data.holdout_classes"


def with_all_classes(sweep: Sweep, source: Source | None) -> Sweep:
    """Unless a sweep says how many, it trains on all of a user's classes that are not held out."""
    own = isinstance(source, Vectors) or (isinstance(source, Images) and not source.is_omniglot)
    given = {*sweep.fixed, *sweep.grid, *(sweep.search.space if sweep.search else ())}
    if not own or _CLASSES in given:
        return sweep
    assert isinstance(source, Vectors | Images)
    left = len(source.counts) - max(sweep.values_of(_HELD_OUT))
    if left < 2:
        raise InputError(
            f"{sweep.file}: {_HELD_OUT} leaves fewer than two of the data's {len(source.counts)} "
            "classes to train on. Lower it."
        )
    variants = VARIANTS if all(sweep.values_of("data.augment")) else 1
    return sweep.model_copy(update={"fixed": sweep.fixed | {_CLASSES: left * variants}})


def check_capacity(source: Source | None, settings: Iterable[DataSettings], origin: str) -> None:
    """Refuse more classes or features than the source holds. None is Omniglot, not yet fetched."""
    if isinstance(source, Gaussian):
        return
    classes = len(source.counts) if source else omniglot.CHARACTERS
    for data in settings:
        available = max(0, classes - data.holdout_classes) * data.variants
        if data.classes > available:
            can_turn = not (data.augment or isinstance(source, Vectors))
            more = ", or set data.augment=true for eight times as many" if can_turn else ""
            raise InputError(
                f"{origin}: {_CLASSES} is {data.classes:,}, but the data holds {available:,} "
                f"besides the {data.holdout_classes} held out. Lower it{more}."
            )
        if isinstance(source, Vectors) and (data.features or 0) > source.features.shape[1]:
            raise InputError(
                f"{origin}: data.features is {data.features}, but the data has "
                f"{source.features.shape[1]}. Lower it, or set null to use them as they are."
            )
