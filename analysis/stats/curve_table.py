"""Every score of every run in one wide table, for a spreadsheet or a data frame."""

import numpy as np
import pyarrow as pa

from analysis.stats.scored_runs import ScoredRun, all_runs
from analysis.store.results import Results
from search_spaces.errors import InputError
from search_spaces.settings.sweep import as_typed
from search_spaces.settings.task_description import Score

_OF_THE_RUN = ("run_id", "draw", "confirms", "status")


def curve_table(*results: Results) -> pa.Table:
    """A row for each run and step, with the run's settings and a column `PROBE/METRIC` a score.

    Every score that the task describes has a column, null where it was not stored. With several
    results, a column that one of them lacks is null in its rows.
    """
    if not results or not all(isinstance(each, Results) for each in results):
        raise InputError("curve_table: give one or more results, as in curve_table(load(OUT)).")
    tables = _with_one_type(list(map(_table, results)))
    return pa.concat_tables(tables, promote_options="permissive")


def origin(results: Results) -> dict[str, str]:
    """The columns that tell sweeps apart once their tables are joined."""
    sweep = results.manifest.sweep
    return {"sweep": sweep.name, "scale": sweep.scale, "data": sweep.data_name} | {
        "store": results.location
    }


def score_column(score: Score) -> str:
    return f"{score.probe}/{score.metric}"


def _table(results: Results) -> pa.Table:
    sweep, runs = results.manifest.sweep, all_runs(results)
    steps = [_steps(run) for run in runs]
    order = {run_id: index for index, run_id in enumerate(results.runs["run_id"].to_pylist())}
    places = np.array([order[run.row["run_id"]] for run in runs], int)
    rows = results.runs.take(np.repeat(places, np.array(list(map(len, steps)), int)))
    columns = {name: pa.repeat(text, rows.num_rows) for name, text in origin(results).items()}
    for key in [*_OF_THE_RUN, *sweep.setting_keys()]:
        columns[key] = rows[key] if key in rows.column_names else pa.nulls(rows.num_rows)
    columns["step"] = pa.array(np.concatenate([np.empty(0, np.int64), *steps]))

    probes = sweep.task.probes.items()
    described = [Score(name, metric) for name, probe in probes for metric in probe.metrics]
    for score in dict.fromkeys([*described, *(score for run in runs for score in run.curves)]):
        values, missing, start = np.zeros(rows.num_rows), np.ones(rows.num_rows, bool), 0
        for run, own in zip(runs, steps, strict=True):
            curve = run.curve(score)
            at = start + np.searchsorted(own, curve.steps)
            values[at], missing[at] = curve.values, False
            start += len(own)
        columns[score_column(score)] = pa.array(values, mask=missing)
    return pa.table(columns)


def _steps(run: ScoredRun) -> np.ndarray:
    each = (curve.steps for curve in run.curves.values())
    return np.unique(np.concatenate([np.empty(0, np.int64), *each]))


def _with_one_type(tables: list[pa.Table]) -> list[pa.Table]:
    """An option that is a number in one sweep and a word in another becomes text in both."""
    kinds: dict[str, set[str]] = {}
    for field in (field for table in tables for field in table.schema if field.type != pa.null()):
        numeric = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
        kinds.setdefault(field.name, set()).add("number" if numeric else str(field.type))
    for name in (name for name, found in kinds.items() if len(found) > 1):
        for index, table in enumerate(tables):
            if name in table.column_names:
                texts = [
                    None if each is None else as_typed(each) for each in table[name].to_pylist()
                ]
                place = table.column_names.index(name)
                tables[index] = table.set_column(place, name, pa.array(texts, pa.string()))
    return tables
