"""The files of one run to which `evaluate` adds scores, and the steps that they have so far."""

from collections.abc import Iterable, Sequence
from typing import Any

from analysis.store import layout
from analysis.store.lock import Writer
from analysis.store.run_tables import read_file, read_files
from search_spaces.settings.task_description import ABLATIONS, HEAD_COLUMNS
from trainers.scoring.rows import BaselineRow, HeadRow, MetricRow

Fields = dict[str, Any]


class ProbeFiles:
    """A probe that is added has files of its own."""

    def __init__(self, writer: Writer, run_id: str, probe: str) -> None:
        self._writer, self._run_id = writer, run_id
        self._name = layout.metrics_file(run_id, probe)
        self._baselines = layout.baselines_file(run_id, probe)
        self._rows = read_file(writer.store, self._name).to_pylist()

    def steps(self) -> set[int]:
        return {row["step"] for row in self._rows}

    def put(self, rows: Sequence[MetricRow]) -> None:
        if rows:
            self._rows += _of_run(self._run_id, rows)
            self._writer.write_rows(self._name, self._rows, layout.METRICS_SCHEMA)

    def has_baselines(self) -> bool:
        return self._writer.store.read(self._baselines) is not None

    def put_baselines(self, rows: Iterable[BaselineRow]) -> None:
        if found := _of_run(self._run_id, rows):
            self._writer.write_rows(self._baselines, found, layout.BASELINES_SCHEMA)


class HeadFiles:
    """A head has one row for a step, so ablations join the row that `heads` has made."""

    def __init__(self, writer: Writer, run_id: str, scored_in_training: bool) -> None:
        self._writer, self._run_id = writer, run_id
        tables = read_files(writer.store, layout.HEADS, [run_id])
        self._files: dict[str, list[Fields]] = {name: t.to_pylist() for name, t in tables.items()}
        # Training counts on its own files to hold its steps alone, in order.
        self._for_new_steps = layout.heads_file(run_id, ABLATIONS if scored_in_training else None)

    def steps(self, probe: str) -> set[int]:
        rows = (row for rows in self._files.values() for row in rows)
        return {row["step"] for row in rows if row[HEAD_COLUMNS[probe]] is not None}

    def put(self, step: int, rows: Sequence[HeadRow]) -> None:
        holders = (name for name, old in self._files.items() if any(r["step"] == step for r in old))
        name = next(holders, self._for_new_steps)
        by_head = {_place(row): row for row in self._files.get(name, [])}
        for row in _of_run(self._run_id, rows):
            stored = by_head.get(_place(row), {})
            by_head[_place(row)] = row | {k: v for k, v in stored.items() if v is not None}
        self._files[name] = list(by_head.values())
        self._writer.write_rows(name, self._files[name], layout.HEADS_SCHEMA)


class ShotsFile:
    """For scores on `source`, which is None for the sweep's own data. `about` has the probe, the
    shots and the ways."""

    def __init__(
        self, writer: Writer, run_id: str, source: str | None, fingerprint: str | None
    ) -> None:
        self._writer, self._run_id, self.source = writer, run_id, source
        self._name = layout.shots_file(run_id)
        self._data = {"data": source, "data_fingerprint": fingerprint}
        stored = read_file(writer.store, self._name).to_pylist()
        self._rows = [  # less those of what was at that path before, or was prepared otherwise
            row for row in stored if row["data"] != source or row["data_fingerprint"] == fingerprint
        ]
        self.is_outdated = len(self._rows) < len(stored)

    def steps(self, about: Fields) -> set[int]:
        return {row["step"] for row in self._rows if (about | self._data).items() <= row.items()}

    def put(self, about: Fields, rows: Sequence[MetricRow]) -> None:
        if rows:
            self._rows += [row | about | self._data for row in _of_run(self._run_id, rows)]
            self._writer.write_rows(self._name, self._rows, layout.SHOTS_SCHEMA)


def _of_run(run_id: str, rows: Iterable[MetricRow | BaselineRow | HeadRow]) -> list[Fields]:
    return [{"run_id": run_id, **row._asdict()} for row in rows]


def _place(row: Fields) -> tuple[int, int, int]:
    return row["step"], row["layer"], row["head"]
