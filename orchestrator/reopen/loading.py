"""`load_model`: from what a user says of a run to its model."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from analysis.store.files import Store
from analysis.store.layout import RunRow, column_value
from orchestrator.reopen.stored_runs import StoredRuns, step_to_load
from orchestrator.reopen.trained_model import TrainedModel
from search_spaces.errors import InputError, suggest
from search_spaces.files.keys import check_value
from search_spaces.settings.run import is_run_setting
from search_spaces.settings.sweep import as_typed

_DRAW = "draw"
_LISTED = 8


def load_model(
    out: str | os.PathLike[str],
    run_id: str | Mapping[str, Any] | None = None,
    *,
    step: int | None = None,
    data: str | os.PathLike[str] | None = None,
) -> TrainedModel:
    """A run at one of its checkpoints, by default its last. Give `data` if that has moved.

    `run_id` may be the start of an id, or a dict of settings that fit one run. If the run has a
    user's own architecture, task or probe, this runs the store's copy of that code.
    """
    store = Store.at(out)
    manifest, rows = store.require_manifest(), store.read_runs().to_pylist()
    try:
        row = _choose_run(rows, run_id)
    except InputError as error:
        raise InputError(f"{store.location}: {error}") from None
    run_id, step = str(row["run_id"]), step_to_load(store, row, step)
    stored = StoredRuns(store, manifest, {run_id: manifest.run_of(row).settings}, data)
    with stored.code.importable():
        return stored.model(run_id, step, _what_differs(row, rows))


def _choose_run(rows: Sequence[RunRow], wanted: str | Mapping[str, Any] | None) -> RunRow:
    """The one run whose id begins so, or that has these settings."""
    if isinstance(wanted, Mapping):
        found = _with_settings(rows, wanted)
    else:
        start = "" if wanted is None else str(wanted).strip().lower()
        found = [row for row in rows if row["run_id"].startswith(start)]
    if len(found) == 1:
        return found[0]
    said = f" that fit {as_typed(wanted)}" if wanted else ""
    problem = f"has {len(found):,} runs{said}" if found else f"has no run {as_typed(wanted)}"
    among = found or rows
    listed = [f"  {row['run_id']}  {_what_differs(row, among)}" for row in among[:_LISTED]]
    more = [f"  and {len(among) - _LISTED:,} more, in runs.parquet"] * (len(among) > _LISTED)
    advice = "Give the start of one's id, or a dict of its settings:"
    raise InputError("\n".join([f"{problem}. {advice}", *listed, *more]))


def _what_differs(row: RunRow, rows: Sequence[RunRow]) -> str:
    """The settings that tell this run from the others."""
    keys = [key for key in _keys(rows) if len({other[key] for other in rows}) > 1]
    return ", ".join(f"{key}={as_typed(row[key])}" for key in keys if row[key] is not None)


def _keys(rows: Sequence[RunRow]) -> list[str]:
    return [*filter(is_run_setting, rows[0] if rows else ()), _DRAW]


def _with_settings(rows: Sequence[RunRow], wanted: Mapping[str, Any]) -> list[RunRow]:
    found = list(rows)
    for key, given in wanted.items():
        if key not in _keys(rows):
            raise InputError(f"its runs have no setting {key}. {suggest(str(key), _keys(rows))}")
        value = given if key == _DRAW else column_value(key, check_value(key, given))
        found = [row for row in found if row[key] == value]
    return found
