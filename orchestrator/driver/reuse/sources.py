"""Whether another store has the same run, measured in the same way. That store is only read.

An id covers a run's settings, its data and its parent's weights. It does not cover the text of a
user's code, the files that this reads, or how the run is scored.
"""

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence

from analysis.store.files import Store
from analysis.store.layout import RunRow
from analysis.store.manifest import Manifest
from analysis.store.status import Status
from orchestrator.driver import own_code
from orchestrator.driver.ledger import held_runs
from orchestrator.errors import storage_errors
from orchestrator.reopen.own_data import ARRAYS, OwnData
from search_spaces.errors import InputError
from search_spaces.search.plan import Run
from search_spaces.settings.fields import Kind, fields_of
from search_spaces.settings.interventions import clamps_of
from search_spaces.settings.run import EXACT_OPTIONS, RunSettings, is_custom
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.segments import settings_after_sets
from search_spaces.settings.sweep import Sweep, as_typed
from search_spaces.settings.task_description import ABLATIONS, OF_HEADS
from search_spaces.user_code.finding import files_used, rests_on_its_package, words_among
from search_spaces.user_code.importing import UserCode
from search_spaces.user_code.own_probes import by_name
from trainers.task_data import TaskData


class NotReusable(Exception):
    """Its text says why, of any number of runs."""


class NotThere(NotReusable):
    """The least telling of reasons."""


class Source:
    """A store to copy from, as seen by the sweep that asks. Its list of runs is read once."""

    def __init__(self, store: Store, asking: Sweep, code: UserCode, data: TaskData) -> None:
        self.store, self._asking, self._code, self._data = store, asking, code, data
        with storage_errors(store):
            manifest = store.read_manifest()
            if manifest is None:
                raise InputError(
                    f"--reuse {store.location}: holds no sweep's results. "
                    "Give the --out of a sweep."
                )
            self.manifest: Manifest = manifest
            self.rows = {row["run_id"]: row for row in held_runs(store, manifest)}
        self._checked: dict[object, bool] = {}

    def row_of(self, run: Run) -> RunRow:
        """Raises `NotReusable` unless this store has the same run."""
        if (row := self.rows.get(run.run_id)) is None:
            raise self._why_not_there(run)
        for reason in self._differences(run, row):
            raise NotReusable(reason)
        return row

    def has_trained(self, run: Run, steps: int) -> bool:
        """Whether the same run got that far here, or diverged."""
        try:
            row = self.row_of(run)
        except NotReusable:
            return False
        return bool(row["status"] == Status.DIVERGED or (row["last_step"] or 0) >= steps)

    def replaced_texts(self, run: Run) -> list[dict[str, str]]:
        """What the run's files were before each edit that was accepted here."""
        used = self._files(run, self.manifest.sources)
        edits = ({k: v for k, v in each.items() if k in used} for each in self.manifest.replaced)
        return list(filter(None, edits))

    def _why_not_there(self, run: Run) -> NotReusable:
        if self._data.fingerprint is None:
            return NotReusable("the data is not downloaded yet, so it cannot be compared")
        if run.settings.run_id("", self._asking.task.options) not in self._settings_held:
            return NotThere("no run there has the same settings")
        if self.manifest.data_fingerprint != self._data.fingerprint:
            return NotReusable("it trained on other data")
        return NotReusable("its runs began from other weights (start.store)")

    @functools.cached_property
    def _settings_held(self) -> set[str]:
        options = self.manifest.sweep.task.options
        return {RunSettings.of_row(row).run_id("", options) for row in self.rows.values()}

    def _differences(self, run: Run, row: RunRow) -> Iterator[str]:
        yield from _other_measurements(self._asking.schedule, self.manifest.sweep.schedule)
        ours, theirs = (
            self._files(run, each) for each in (self._code.files, self.manifest.sources)
        )
        if edited := sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name)):
            yield f"it has a different version of {', '.join(edited)}"
        for name in ours.keys() & self._code.installed.keys():
            if rests_on_its_package(name, ours[name]):
                yield (
                    f"the installed {name} imports more of its package, which is not saved with "
                    "the results and so cannot be compared"
                )
        if row.get(EXACT_OPTIONS) != run.settings.as_row()[EXACT_OPTIONS]:
            yield "an option was written as 1 in one sweep and as 1.0 in the other"
        if _inheritance(run) != _inheritance(self.manifest.run_of(row)):
            yield "the runs that it started from had trained on other data"
        probes = by_name(self._asking.schedule.probes).values()
        for of in [*[ARRAYS] * is_custom(self._asking.task_name), *probes]:
            what = f"{self._asking.task_name}.arrays()" if of == ARRAYS else of
            if not any(each.of == of for each in self.manifest.digests):
                yield f"it has no record of what {what} returned"
            if self._has_changed(of, run.settings):
                yield f"{what} returned other values there"

    def _files(self, run: Run, sources: Mapping[str, str]) -> dict[str, str]:
        """Those of the user's files that this run depends on."""
        settings = run.settings
        clamps = filter(None, (entry.function for entry in clamps_of(settings.interventions)))
        names = settings.task.name, settings.model.arch, *self._asking.schedule.probes, *clamps
        options = (value for _, value in (*settings.task.options, *settings.model.options))
        words = words_among(options, [settings.interventions])
        return files_used(filter(is_custom, names), sources, words)

    def _has_changed(self, of: str, run: RunSettings) -> bool:
        key = of, *(each.problem for each in (run, *settings_after_sets(run)))
        if key not in self._checked:
            with own_code.running(self._code, self._asking.file):
                recorded = OwnData(self.manifest, self._data, self.store.location)
                self._checked[key] = recorded.has_changed(of, [run])
        return self._checked[key]


def open_sources(
    locations: Sequence[str], out: Store, asking: Sweep, code: UserCode, data: TaskData
) -> list[Source]:
    stores = list(dict.fromkeys(map(Store.at, locations)))
    if out in stores:
        raise InputError(
            f"--reuse {out.location}: is where this sweep's results go, and a sweep always keeps "
            "the runs that are there. Leave it out, or give another --out."
        )
    return [Source(store, asking, code, data) for store in stores]


def _other_measurements(ours: Schedule, theirs: Schedule) -> Iterator[str]:
    """More probes do no harm. More evaluations do: a `train` row averages since the last."""
    for key in sorted(fields_of(Schedule, Kind.MEASUREMENT) - {"probes"}):
        if (here := getattr(ours, key)) != (there := getattr(theirs, key)):
            yield f"it has {key}={as_typed(there)}, and this sweep has {as_typed(here)}"
    if lacking := sorted(_scored(ours.probes) - _scored(theirs.probes)):
        yield f"it did not score {', '.join(lacking)} during training"


def _scored(probes: Collection[str]) -> set[str]:
    return {*probes, *(OF_HEADS if ABLATIONS in probes else ())}


def _inheritance(run: Run) -> object:
    """An id counts the earlier stages that matter, but does not say what they were."""
    return [stage.model_copy(update={"source": ""}) for stage in run.settings.past]
