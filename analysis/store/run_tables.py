"""Reading the tables that have files for each run.

A file counts only if its rows are those that its name says. Any other is a stray, such as a copy.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from analysis.store import layout
from analysis.store.files import Store, concurrently
from analysis.store.layout import EVALUATIONS_PER_PART, part_file
from search_spaces.errors import InputError
from search_spaces.settings.run import has_attention_heads
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.task_description import ABLATIONS, OF_HEADS

Steps = NDArray[np.int64]  # distinct, in rising order


class _Folder(NamedTuple):
    schema: pa.Schema
    suffix: str = ""  # a pattern for what may follow a run's id in the name of a file


_PART, _PROBE = r"-(?!0{5})(?P<part>\d{5})", r"\.(?P<probe>[^\s/]+)"
_FOLDERS = {
    layout.METRICS: _Folder(layout.METRICS_SCHEMA, f"{_PART}|{_PROBE}"),
    layout.HEADS: _Folder(layout.HEADS_SCHEMA, rf"{_PART}|\.(?P<probe>{ABLATIONS})"),
    layout.BASELINES: _Folder(layout.BASELINES_SCHEMA, _PROBE),
    layout.SHOTS: _Folder(layout.SHOTS_SCHEMA),
    layout.STRETCHES: _Folder(layout.STRETCHES_SCHEMA),
}
_HEAD = ["run_id", "step", "layer", "head"]


class _File(NamedTuple):
    """In this order, a run's files from training come first, and by their steps."""

    run_id: str
    later_probe: str
    part: int
    name: str

    @property
    def folder(self) -> str:
        return self.name.partition("/")[0]


def steps_of(table: pa.Table) -> Steps:
    return np.unique(table["step"].to_numpy())


def is_full(part: pa.Table) -> bool:
    return len(steps_of(part)) >= EVALUATIONS_PER_PART


def read_parts(store: Store, folder: str, run_id: str) -> list[pa.Table]:
    """What training wrote of one run. All parts but the last are full, and that may be empty."""
    parts: list[pa.Table] = []
    while not parts or is_full(parts[-1]):
        part = read_file(store, part_file(folder, run_id, len(parts)))
        parts.append(part if _follows(part, parts) else part.schema.empty_table())
    return parts


def read_run(store: Store, folder: str, run_id: str) -> pa.Table:
    return pa.concat_tables(read_parts(store, folder, run_id))


def read_all(store: Store, folder: str, run_ids: Collection[str]) -> pa.Table:
    """The rows of these runs, with those of probes that were added later."""
    tables = read_files(store, folder, run_ids)
    rows = pa.concat_tables([_FOLDERS[folder].schema.empty_table(), *tables.values()])
    has_later = any(name.endswith(f".{ABLATIONS}.parquet") for name in tables)
    return _each_head_once(rows) if folder == layout.HEADS and has_later else rows


def read_files(store: Store, folder: str, run_ids: Collection[str]) -> dict[str, pa.Table]:
    """These runs' files, by name."""
    return _read_without_strays(
        store, (file for file in _listed(store, folder) if file.run_id in run_ids)
    )


def stray_files(store: Store, run_ids: Collection[str]) -> list[str]:
    """A run's only file in a folder goes by its name, so that most need not be read."""
    strays = []
    for folder in _FOLDERS:
        names = store.names_from_root(folder)
        files = [file for file in map(_parsed, names) if file and file.run_id in run_ids]
        doubtful = {file.run_id for file in files if file.later_probe or file.part}
        own = {file.name for file in files if file.run_id not in doubtful}
        own.update(_read_without_strays(store, (file for file in files if file.run_id in doubtful)))
        strays += [name for name in names if name not in own]
    return strays


def later_files(store: Store, schedule: Schedule, run_ids: Collection[str]) -> list[str]:
    """Those with scores of these runs that `evaluate` wrote, and that training leaves alone."""
    of_training = {layout.METRICS, *[layout.HEADS] * (not OF_HEADS.isdisjoint(schedule.probes))}
    return [
        file.name
        for folder in (layout.METRICS, layout.HEADS, layout.SHOTS)
        for file in _listed(store, folder)
        if file.run_id in run_ids and (file.later_probe or folder not in of_training)
    ]


def files_of_runs(store: Store, run_ids: Collection[str]) -> dict[str, list[str]]:
    """Each run's own tables, the last written first. Its baselines are its problem's. A damaged
    file counts, and a copy under another probe's name does not."""
    found: dict[str, list[str]] = {run_id: [] for run_id in run_ids}
    for folder in (layout.SHOTS, layout.METRICS, layout.HEADS, layout.STRETCHES):
        for file in sorted(_listed(store, folder), reverse=True):
            if file.run_id in found and not (file.later_probe and _is_misnamed(store, file)):
                found[file.run_id].append(file.name)
    return found


def _is_misnamed(store: Store, file: _File) -> bool:
    try:
        return not _fits_its_name(file, _read(store, file.name))
    except InputError:
        return False


def runs_with_files(store: Store, folder: str) -> set[str]:
    """Those for which training has written there."""
    return {file.run_id for file in _listed(store, folder) if not file.later_probe}


def read_file(store: Store, name: str) -> pa.Table:
    """A missing or stray file is empty, and columns that are newer than a file are null."""
    table, file = _read(store, name), _parsed(name)
    return table if file and _fits_its_name(file, table) else table.schema.empty_table()


def scores_heads(schedule: Schedule, run: layout.RunRow) -> bool:
    has_heads = has_attention_heads(run["model.arch"]) or bool(run.get("own_heads"))
    return has_heads and not OF_HEADS.isdisjoint(schedule.probes)


def _parsed(name: str) -> _File | None:
    folder, _, rest = name.partition("/")
    match = re.fullmatch(rf"(?P<run_id>\w+)(?:{_FOLDERS[folder].suffix})?\.parquet", rest)
    if match is None:
        return None
    found = match.groupdict()
    return _File(match["run_id"], found.get("probe") or "", int(found.get("part") or 0), name)


def _listed(store: Store, folder: str) -> list[_File]:
    return list(filter(None, map(_parsed, store.names_from_root(folder))))


def _read_without_strays(store: Store, files: Iterable[_File]) -> dict[str, pa.Table]:
    files = sorted(files)
    tables = concurrently(lambda file: _read(store, file.name), files)
    own: dict[str, pa.Table] = {}
    earlier: dict[str, list[pa.Table]] = defaultdict(list)
    for file, table in zip(files, tables, strict=True):
        if _fits_its_name(file, table) and _is_new(file, table, earlier[file.run_id]):
            own[file.name] = table
            earlier[file.run_id].append(table)
    return own


def _read(store: Store, name: str) -> pa.Table:
    table, schema = store.read_table(name), _FOLDERS[name.partition("/")[0]].schema
    if table is None:
        return schema.empty_table()
    found = {field.name: field.type for field in table.schema}
    if "run_id" not in found or any(found.get(f.name, f.type) != f.type for f in schema):
        raise InputError(
            f"{store.describe(name)}: has other columns than a sweep writes. "
            "Delete it and run the sweep again."
        )
    columns = [table[f.name] if f.name in found else pa.nulls(len(table), f.type) for f in schema]
    return pa.table(columns, schema=schema)


def _fits_its_name(file: _File, table: pa.Table) -> bool:
    named = {"run_id": file.run_id}
    if file.later_probe and file.folder != layout.HEADS:
        named["probe"] = file.later_probe
    return all(_values(table, column) <= {value} for column, value in named.items())


def _is_new(file: _File, table: pa.Table, earlier: list[pa.Table]) -> bool:
    if file.later_probe and file.folder != layout.HEADS:
        return not any(file.later_probe in _values(each, "probe") for each in earlier)
    return not file.part or _follows(table, earlier)


def _follows(part: pa.Table, earlier: list[pa.Table]) -> bool:
    last = max((pc.max(each["step"]).as_py() for each in earlier if len(each)), default=-1)
    return not len(part) or bool(pc.min(part["step"]).as_py() > last)


def _values(table: pa.Table, column: str) -> set[str | None]:
    return set(table[column].unique().to_pylist())


def _each_head_once(heads: pa.Table) -> pa.Table:
    """Training may score a step again that `evaluate` has scored. Each has columns of its own."""
    scores = [name for name in heads.column_names if name not in _HEAD]
    merged = heads.group_by(_HEAD, use_threads=False).aggregate([(s, "first") for s in scores])
    merged = merged.rename_columns({f"{name}_first": name for name in scores})
    return merged.select(heads.column_names)
