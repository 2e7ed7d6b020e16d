"""`--from`: the sweep that a store describes, and the runs that it holds."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Self

from analysis.store.files import Store
from analysis.store.layout import MANIFEST, RunRow, cell_values, with_condition
from analysis.store.lock import refuse_if_published
from analysis.store.manifest import Manifest
from analysis.store.status import has_ended
from orchestrator.driver.ledger import held_runs, prune_as_before
from orchestrator.errors import storage_errors
from search_spaces.errors import InputError
from search_spaces.files.keys import START_TYPES
from search_spaces.files.loading import Repeat
from search_spaces.files.writing import as_file
from search_spaces.search.adaptive import PruningThresholds
from search_spaces.search.plan import Run, plan_runs
from search_spaces.settings.run import is_run_setting
from search_spaces.settings.sweep import CONDITION, CONDITIONS, GRID, Sweep
from search_spaces.user_code.finding import find_edits, with_edits
from search_spaces.user_code.importing import (
    UserCode,
    checked_name,
    content_of,
    importable_now,
    is_whole,
)

SWEEP_FILE = "sweep.yaml"


@dataclasses.dataclass(frozen=True)
class Selection:
    """The runs of a command, where they are not simply all that its sweep plans."""

    runs: list[Run]
    steps: dict[str, int]
    pruning_thresholds: dict[str, PruningThresholds]  # where each original was pruned


@dataclasses.dataclass(frozen=True)
class Original:
    """A store that grew unevenly holds only some of its sweep's runs, and at unequal steps."""

    store: Store
    manifest: Manifest
    rows: list[RunRow]
    code: UserCode  # the text that runs, which is found before any file of the user's
    changed: frozenset[str]  # the keys of --set
    other_data: bool  # whether the data was named anew
    warnings: Sequence[str] = ()  # on which text of the user's modules is run

    @classmethod
    def open(
        cls, location: str, data: str | None, sets: Sequence[str], accept_code: bool = False
    ) -> tuple[Self, Repeat]:
        """Runs the code of the store's own task, if it has one. With `accept_code`, the user's
        edits take the place of the stored text. The code that is importable now always does, since
        it is that of the classes that `run_sweep` was handed."""
        with storage_errors(store := Store.at(location)):
            manifest = store.require_manifest()
            rows = held_runs(store, manifest)
        rows = [row for row in rows if not row["confirms"]]  # a repeat confirms its own picks
        handed = {name: text for each in importable_now() for name, text in each.local.items()}
        kept = {name: text for name, text in manifest.own_files.items() if name not in handed}
        edits = find_edits(kept, manifest.sweep.folder)
        code = with_edits(kept, edits if accept_code else {})
        with code.importable():
            draft = Repeat(manifest.sweep, store.describe(MANIFEST), data, sets)
        other_data = data is not None or "data.source" in draft.changed
        warnings = _edit_warnings(manifest, edits, handed, accept_code)
        return cls(store, manifest, rows, code, draft.changed, other_data, warnings), draft

    @property
    def widens(self) -> bool:
        """Whether `--set` asks for the whole grid, and not only for the runs that are held."""
        extents = "seeds", "search.draws", CONDITIONS
        return any(key in extents or key.startswith(GRID) for key in self.changed)

    def draws_alike(self, sweep: Sweep) -> bool:
        """Whether its draws are those that `sweep` asks for."""
        mine, theirs = self.manifest.sweep, sweep
        if not (mine.search and theirs.search):
            return False
        rules = {"draws", "confirm", "pinned"}
        same = mine.search.model_dump(exclude=rules) == theirs.search.model_dump(exclude=rules)
        return same and mine.fixed["seed"] == theirs.fixed["seed"]

    def select(self, sweep: Sweep, planned: list[Run], fingerprint: str) -> Selection | None:
        """None if more was asked for, or an adaptive search has yet to find its runs."""
        manifest, old = self.manifest, self.manifest.sweep
        covered = plan_runs(old, manifest.draws, manifest.data_fingerprint, manifest.proposals)
        if (
            self.widens
            or not self.rows
            or not self._search_is_over(sweep, planned, covered, fingerprint)
        ):
            return None
        held = {self._position(old, manifest.run_of(row)): row for row in self.rows}
        gaps = {self._position(old, run) for run in covered} - held.keys()
        runs = [run for run in planned if self._position(sweep, run) not in gaps]
        others = any(
            is_run_setting(key) or key == CONDITION or key.startswith(("start.", "search."))
            for key in self.changed - {"search.confirm"}
        )
        others |= any(old.widths.get(key, width) != width for key, width in sweep.widths.items())
        if fingerprint == manifest.data_fingerprint and not others:
            # Format 1 can hold runs that it does not plan.
            runs = list(map(manifest.run_of, self.rows))
        if not runs:
            raise InputError(f"--from {self.store.location}: holds no run with these settings.")
        places = {run.run_id: self._position(sweep, run) for run in runs}
        rows = {run_id: held[place] for run_id, place in places.items() if place in held}
        return Selection(
            runs,
            {} if "steps" in self.changed else {key: row["steps"] for key, row in rows.items()},
            prune_as_before(rows),
        )

    def _search_is_over(
        self, sweep: Sweep, planned: list[Run], covered: list[Run], fingerprint: str
    ) -> bool:
        if not (sweep.search and sweep.search.adaptive):
            return True
        same_runs = {run.settings for run in planned} <= {run.settings for run in covered}
        same_runs &= fingerprint == self.manifest.data_fingerprint
        same_runs &= self.changed.isdisjoint(START_TYPES)
        drawn = not self.manifest.runs_to_come(self.manifest.sweep)
        return same_runs and drawn and self.draws_alike(sweep) and all(map(has_ended, self.rows))

    def _position(self, sweep: Sweep, run: Run) -> Hashable:
        """Where a run of `sweep` stands in the store, whatever `--set` and `--data` make of it."""
        cell = cell_values(self.manifest.sweep, with_condition(sweep, run.settings.as_row()))
        return cell, run.draw, run.settings.seed


def write_files(location: str, folder: str) -> list[Path]:
    """A store's sweep file and modules, which are not run. Nothing is overwritten."""
    with storage_errors(store := Store.at(location)):
        manifest, target = store.require_manifest(), Path(folder).expanduser()
    with storage_errors(written := Store.at(target)):
        refuse_if_published(written, "Give --write-files a new folder.")
    files = {target / SWEEP_FILE: as_file(manifest.sweep, SWEEP_FILE).encode()}
    versions = {target / "replaced" / str(n): old for n, old in enumerate(manifest.replaced, 1)}
    for place, sources in (_modules(manifest, target) | versions).items():
        files |= {
            place / checked_name(name): content_of(name, text) for name, text in sources.items()
        }
    try:
        for path, content in files.items():
            if path.exists() and path.read_bytes() != content:
                raise InputError(f"--write-files: {path} is there and differs. Give a new folder.")
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise InputError(f"--write-files: {error.filename}: {error.strerror}.") from None
    return list(files)


def _modules(manifest: Manifest, target: Path) -> dict[Path, dict[str, str]]:
    """By folder. A probe's stand apart where they could not be imported beside the others."""
    folders = {target: manifest.own_files}
    for name, probe in manifest.sweep.task.own_probes.items():
        if probe.code not in manifest.sweep.schedule.probes:
            files = probe.sources
            fits = all(
                folders[target].get(file, text) == text and is_whole(file, files)
                for file, text in files.items()
            )
            place = target if fits else target / "probes" / name
            folders[place] = folders.get(place, {}) | files
    return folders


def _edit_warnings(
    manifest: Manifest, edits: Mapping[str, Path], handed: Mapping[str, str], accepted: bool
) -> list[str]:
    """There is the store's copy to run as well as the user's."""
    replaced = [name for name, text in manifest.own_files.items() if handed.get(name, text) != text]
    if accepted and not (edits or replaced or manifest.installed_sources):
        folders = " or ".join(filter(None, [manifest.sweep.folder, "the current folder"]))
        return [
            f"--accept-code: no module of the sweep is edited in {folders}, so there is no edit "
            "to accept."
        ]
    taken = "and is run and stored in its place."
    left = (
        "and that copy is what runs. If the edit changes no result, add --accept-code to use the "
        "edited file."
    )
    fates = dict.fromkeys(map(str, edits.values()), taken if accepted else left)
    fates |= dict.fromkeys(replaced, taken)
    return [
        f"{file} differs from the copy in the results folder, {fate}"
        for file, fate in fates.items()
    ]
