"""What a store knows of its sweep. `manifest_format` says how that is written."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import BaseModel

from analysis.store.layout import FORMAT_VERSION, MANIFEST, RunRow, column_value
from analysis.store.manifest_format import StoredManifest, migrated
from search_spaces.addresses import without_keys, without_unknown_options
from search_spaces.errors import InputError
from search_spaces.search.draws import Draw
from search_spaces.search.plan import Run, cell_key, make_run
from search_spaces.settings.run import BUILT_IN_TASKS, TASK, RunSettings
from search_spaces.settings.sweep import CONDITION, FIXED_DEFAULTS, Sweep
from search_spaces.settings.task_description import ProbeDescription
from search_spaces.tasks.lookup import describe_built_in


class Digest(BaseModel):
    """Of what a user's code returned, which may depend on files that the store does not have."""

    of: str  # "arrays", or a probe's MODULE:NAME
    settings: dict[str, Any]  # of the task and the data, by dotted key
    value: str


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION  # that it was read from
    sweep: Sweep  # covers every run, though not each of its combinations need have been asked for
    draws: list[dict[str, int | float]]
    data_fingerprint: str
    versions: dict[str, str]  # when the store was made; `stretches` says what trained each run
    # Of an adaptive search, by `cell_key`: its later draws, and how many it is to make in all.
    proposals: dict[str, list[dict[str, int | float]]] = {}
    draws_asked: dict[str, int] = {}
    sources: dict[str, str] = {}  # the text of a user's modules, by relative path
    installed_sources: list[str] = []  # those of them that belong to an installed package
    replaced: list[dict[str, str]] = []  # the earlier text of files, for each accepted edit
    digests: list[Digest] = []

    @classmethod
    def from_bytes(cls, data: bytes, where: str = MANIFEST) -> Self:
        """Reads every format so far. `where` names the file in errors."""
        try:
            fields = json.loads(data)
            version = fields["format_version"]
            if version <= FORMAT_VERSION:
                fields = migrated(fields).model_dump()
                sweep = _as_of_today(_with_usable_addresses(fields["sweep"]))
                return cls.model_validate(fields | {"sweep": sweep})
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{where}: damaged, or not from this version of icl-sweep. "
                "Restore it, upgrade, or use another folder."
            ) from None
        raise InputError(
            f"{where}: format_version is {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade icl-sweep."
        )

    def to_bytes(self) -> bytes:
        fields = self.model_dump(mode="json") | {"format_version": FORMAT_VERSION}
        return StoredManifest.model_validate(fields).model_dump_json(indent=2).encode()

    @property
    def own_files(self) -> dict[str, str]:
        """The sources that make up whole modules."""
        return {k: text for k, text in self.sources.items() if k not in self.installed_sources}

    def run_of(self, row: RunRow) -> Run:
        return make_run(self.sweep, RunSettings.of_row(row), row["draw"], self.data_fingerprint)

    def draws_of(self, cell: Mapping[str, Any]) -> list[Draw]:
        """All that have been made for one of `sweep.cells()`."""
        return [*self.draws, *self.proposals.get(cell_key(cell), ())]

    def draws_to_come(self, cell: Mapping[str, Any]) -> int:
        """How many draws an adaptive search has yet to make for a `layout.cell_of`.

        The runs cannot tell: a draw that repeats an earlier one has no run of its own.
        """
        if not (self.sweep.search and self.sweep.search.adaptive):
            return 0
        part = self.sweep.under(cell.get(CONDITION))
        arch = self.sweep.architecture_of(cell)
        keys = [key for key in part.varied_keys if not part.trains_once(arch, key)]
        return self._undrawn(
            each
            for each in part.cells()
            if all(column_value(k, each.get(k)) == column_value(k, cell[k]) for k in keys)
        )

    def runs_to_come(self, asked: Sweep) -> int:
        """At most, in the cells of `asked`."""
        adaptive = asked.search and asked.search.adaptive
        return self._undrawn(asked.cells()) * asked.seeds if adaptive else 0

    def _undrawn(self, cells: Iterable[Mapping[str, Any]]) -> int:
        assert self.sweep.search is not None
        made = {cell_key(cell): len(self.draws_of(cell)) for cell in cells}
        # Format 1 has one number for all cells.
        asked = self.draws_asked or dict.fromkeys(made, self.sweep.search.draws)
        return sum(max(0, asked.get(key, 0) - count) for key, count in made.items())


def _with_usable_addresses(sweep: dict[str, Any]) -> dict[str, Any]:
    """Earlier releases stored some addresses with keys, or with options that had no effect."""

    def usable(text: str) -> str:
        return without_unknown_options(without_keys(text))

    start = sweep["start"] and sweep["start"] | {"store": usable(sweep["start"]["store"])}
    overrides = {key: usable(text) for key, text in sweep["overrides"].items()}
    return sweep | {"start": start, "overrides": overrides}


def _as_of_today(sweep: dict[str, Any]) -> dict[str, Any]:
    """A newer setting takes its default, which is the old behaviour."""
    name, task = sweep["fixed"][TASK], sweep["task"]
    if name in BUILT_IN_TASKS:
        probes = task["probes"].items() if task else ()
        own = {key: ProbeDescription(**probe) for key, probe in probes if probe.get("code")}
        task = describe_built_in(name).with_probes(own)
        task = task.under_labels(sweep["schedule"]["eval_labels"])
    return sweep | {"task": task, "fixed": FIXED_DEFAULTS | sweep["fixed"]}
