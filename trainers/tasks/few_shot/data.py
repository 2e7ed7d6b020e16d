"""The few-shot task's classes as the driver sees them, and whether a sweep's settings fit them."""

import dataclasses
from collections.abc import Collection, Iterable
from typing import Self

from search_spaces.errors import InputError, errors_from
from search_spaces.settings.run import (
    GAUSSIAN,
    IMAGE_SIDE,
    VARIANTS,
    DataSettings,
    Past,
    RunSettings,
    Stage,
)
from search_spaces.settings.sweep import Sweep, as_typed
from search_spaces.tasks.few_shot import THUMBNAIL_SIDE
from trainers.task_data import TaskData
from trainers.tasks.few_shot.sources import omniglot
from trainers.tasks.few_shot.sources.loading import describe, needs_download, open_as_stored
from trainers.tasks.few_shot.sources.source import Gaussian, Images, Source, Vectors
from trainers.tasks.few_shot.split import Inherited, inherit

_COST_OF_DENSE, _COST_OF_RESNET = 0.2, 1000.0

_CLASSES, _HELD_OUT = "data.classes", "data.holdout_classes"


@dataclasses.dataclass(frozen=True, eq=False)
class FewShotData(TaskData):
    source: Source | None  # None is Omniglot, in a dry run that would have had to download it
    place: str = GAUSSIAN
    dry_run: bool = False
    # What stored weights trained on besides, by fingerprint. Each is opened when first needed.
    earlier: dict[str, Source] = dataclasses.field(default_factory=dict)
    if_read_anew: str | None = None  # where it was read as an earlier release read it

    size_settings = ("data.classes", "data.features")

    @classmethod
    def open(cls, source: str, *, dry_run: bool = False, stored: str | None = None) -> Self:
        if dry_run and needs_download(source):
            return cls(None, source, dry_run)
        opened, if_read_anew = open_as_stored(source, stored, write_cache=not dry_run)
        return cls(opened, source, dry_run, if_read_anew=if_read_anew)

    @staticmethod
    def relative_cost(run: RunSettings, backbone: float) -> float:
        resnet = _COST_OF_RESNET * (run.data.image_size / IMAGE_SIDE) ** 2
        encoder = _COST_OF_DENSE if run.data.features else resnet
        return (backbone + encoder) * run.data.context

    @property
    def fingerprint(self) -> str | None:
        return self.source.fingerprint if self.source else None

    @property
    def holds_images(self) -> bool:
        return isinstance(self.source, Images)

    @property
    def outdated(self) -> str | None:
        return self.if_read_anew and (
            f"{self.place}: is read by the rules of earlier releases of icl-sweep, so that it is "
            "the same data that the stored runs trained on. Their scores may mislead. "
            f"{self.if_read_anew}"
        )

    @property
    def skipped(self) -> str | None:
        said = isinstance(self.source, Images | Vectors) and self.source.skipped
        return f"{self.place}: {said}." if said else None

    @property
    def nbytes(self) -> int:
        return sum(getattr(part, "nbytes", 0) for part in vars(self.source or self).values())

    def bytes_on_device(self, run: RunSettings) -> int:
        data = run.data
        return 4 * (data.classes + data.holdout_classes) * (data.features or 0)

    def complete(self, sweep: Sweep) -> Sweep:
        return with_all_classes(sweep, self.source)

    def check(self, runs: Collection[RunSettings], origin: str) -> None:
        check_capacity(self.source, {run.data for run in runs}, origin)
        for data, past in dict.fromkeys((run.data, run.past) for run in runs if run.past):
            places = [self.place, *(s.source for s in past if s.fingerprint != self.fingerprint)]
            if self.dry_run and any(map(needs_download, places)):
                continue
            with errors_from(origin):
                self.inherited(data, past)

    def inherited(self, data: DataSettings, past: Past) -> Inherited:
        assert self.source is not None
        return inherit(self.source, data, past, self._source_of)

    def beside(self, earlier: Self) -> Self:
        assert earlier.source is not None
        known = earlier.earlier | {earlier.source.fingerprint: earlier.source}
        return dataclasses.replace(self, earlier=known)

    def for_training(self, runs: Collection[RunSettings]) -> Self:
        for stage in {stage for run in runs for stage in run.past}:
            self._source_of(stage)  # so that it travels to the workers
        whole = any(run.data.features is None for run in runs)
        if not (whole and isinstance(self.source, Images) and self.source.pixels is None):
            return self
        source, _ = open_as_stored(
            self.place, self.fingerprint, pixels=True, write_cache=not self.dry_run
        )
        if source.fingerprint != self.fingerprint:
            raise InputError(
                f"{self.place}: has changed since it was opened. Put it back as it was."
            )
        return dataclasses.replace(self, source=source)

    def summary(self, sweep: Sweep) -> str | None:
        if self.source is None:
            return "Omniglot will be downloaded"
        if isinstance(self.source, Gaussian):
            return None
        used = [
            f"{key}={','.join(map(as_typed, sweep.values_of(key)))}"
            for key in ("data.classes", "data.variation", "data.features")
        ]
        return f"{describe(self.source)}, used with {' '.join(used)}"

    def _source_of(self, stage: Stage) -> Source:
        if self.source and stage.fingerprint == self.fingerprint:
            return self.source
        if stage.fingerprint not in self.earlier:
            try:
                found, _ = open_as_stored(
                    stage.source, stage.fingerprint, write_cache=not self.dry_run
                )
            except InputError:
                found = None
            if found is None or found.fingerprint != stage.fingerprint:
                raise InputError(
                    f"{stage.source} no longer holds the data that the stored weights first "
                    "trained on. That data is needed to know which classes they have seen, and "
                    "how their inputs were prepared. Put it back there."
                )
            self.earlier[stage.fingerprint] = found
        return self.earlier[stage.fingerprint]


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
        with errors_from(origin):
            _check_kind(source, data)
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


def _check_kind(source: Source | None, data: DataSettings) -> None:
    """Only once a file of arrays is read is it known whether it holds pictures."""
    if isinstance(source, Vectors) and (data.augment or data.image_size != IMAGE_SIDE):
        key = "data.augment" if data.augment else "data.image_size"
        raise InputError(f"{key} is for images, and the data holds feature vectors. Leave it out.")
    if isinstance(source, Images) and (data.features or 0) > THUMBNAIL_SIDE**2:
        raise InputError(
            f"data.features is {data.features}, but images give at most {THUMBNAIL_SIDE**2}. "
            "Lower it, or set null for whole images."
        )
