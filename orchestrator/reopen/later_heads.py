"""Putting later scores of a run's heads among those that it has."""

from collections.abc import Sequence
from typing import Any

from analysis.store import layout
from analysis.store.run_tables import files_of, read_as
from analysis.store.writer import Writer
from search_spaces.settings.task_description import ABLATIONS, HEAD_COLUMNS

_HeadFields = dict[str, Any]


class StoredHeads:
    """A head has one row for a step, so ablations join the row that `heads` has made."""

    def __init__(self, writer: Writer, run_id: str, scored_in_training: bool) -> None:
        self._writer, store = writer, writer.store
        self._files: dict[str, list[_HeadFields]] = {
            name: read_as(store, name, layout.HEADS_SCHEMA).to_pylist()
            for name in files_of(store, layout.HEADS, run_id)
        }
        # Training counts on its own files to hold its steps alone, in order.
        self._for_new_steps = layout.heads_file(run_id, ABLATIONS if scored_in_training else None)

    def steps(self, probe: str) -> set[int]:
        rows = (row for rows in self._files.values() for row in rows)
        return {row["step"] for row in rows if row[HEAD_COLUMNS[probe]] is not None}

    def put(self, step: int, rows: Sequence[_HeadFields]) -> None:
        holders = (name for name, old in self._files.items() if any(r["step"] == step for r in old))
        name = next(holders, self._for_new_steps)
        by_head = {_place(row): row for row in self._files.get(name, [])}
        for row in rows:
            stored = by_head.get(_place(row), {})
            by_head[_place(row)] = row | {k: v for k, v in stored.items() if v is not None}
        self._files[name] = list(by_head.values())
        self._writer.write_rows(name, self._files[name], layout.HEADS_SCHEMA)


def _place(row: _HeadFields) -> tuple[int, int, int]:
    return row["step"], row["layer"], row["head"]
