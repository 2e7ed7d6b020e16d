"""The few-shot task's classes, as the driver sees them."""

import dataclasses
from collections.abc import Collection
from typing import Self

from search_spaces.errors import InputError
from search_spaces.settings.run import IMAGE_SIDE, DataSettings, Past, RunSettings, Stage
from search_spaces.settings.sweep import GAUSSIAN, Sweep, as_typed
from trainers.task_data import TaskData
from trainers.tasks.few_shot.inheritance import inherit
from trainers.tasks.few_shot.sources.capacity import check_capacity, with_all_classes
from trainers.tasks.few_shot.sources.loading import needs_download, open_source
from trainers.tasks.few_shot.sources.source import Gaussian, Images, Source
from trainers.tasks.few_shot.split import Inherited

_COST_OF_DENSE, _COST_OF_RESNET = 0.2, 1000.0


@dataclasses.dataclass(frozen=True, eq=False)
class Classes(TaskData):
    source: Source | None  # None is Omniglot, in a dry run that would have had to download it
    place: str = GAUSSIAN
    dry_run: bool = False
    # What stored weights trained on besides, by fingerprint. Each is opened when first needed.
    earlier: dict[str, Source] = dataclasses.field(default_factory=dict)

    size_settings = ("data.classes", "data.features")

    @classmethod
    def open(cls, source: str, *, dry_run: bool = False) -> Self:
        absent = dry_run and needs_download(source)
        return cls(
            None if absent else open_source(source, write_cache=not dry_run), source, dry_run
        )

    @staticmethod
    def relative_cost(run: RunSettings, backbone: float) -> float:
        resnet = _COST_OF_RESNET * (run.data.image_size / IMAGE_SIDE) ** 2
        encoder = _COST_OF_DENSE if run.data.features else resnet
        return (backbone + encoder) * run.data.context

    @property
    def fingerprint(self) -> str | None:
        return self.source.fingerprint if self.source else None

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
            try:
                self.inherited(data, past)
            except InputError as error:
                raise InputError(f"{origin}: {error}") from None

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
        source = open_source(self.place, pixels=True, write_cache=not self.dry_run)
        return dataclasses.replace(self, source=source)

    def summary(self, sweep: Sweep) -> str | None:
        if self.source is None:
            return "Omniglot will be downloaded"
        if isinstance(self.source, Gaussian):
            return None
        counts = self.source.counts
        sizes = " to ".join(map(str, sorted({counts.min(), counts.max()})))
        used = [
            f"{key}={','.join(map(as_typed, sweep.values_of(key)))}"
            for key in ("data.classes", "data.variation", "data.features")
        ]
        notes = f" ({self.source.notes})" if self.source.notes else ""
        return f"{len(counts):,} classes of {sizes} exemplars{notes}, used with {' '.join(used)}"

    def _source_of(self, stage: Stage) -> Source:
        if self.source and stage.fingerprint == self.fingerprint:
            return self.source
        if stage.fingerprint not in self.earlier:
            try:
                found = open_source(stage.source, write_cache=not self.dry_run)
            except InputError:
                found = None
            if found is None or found.fingerprint != stage.fingerprint:
                raise InputError(
                    f"{stage.source} no longer holds the data that the stored weights first "
                    "trained on, which says what they have seen and how their inputs were "
                    "prepared. Put it back there."
                )
            self.earlier[stage.fingerprint] = found
        return self.earlier[stage.fingerprint]


DATA = Classes
