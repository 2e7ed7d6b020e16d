"""Results as tables: a row for each run, for each cell, or for each run and step."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from analysis.stats.clamps import clamp_notes, clamps_behind, ever_clamped
from analysis.stats.emergence import IN_A_ROW, THRESHOLD, Emergence, emergence, kept_by_each
from analysis.stats.following import followed_by_most, predictors_of
from analysis.stats.picking import Budget, budgets, final_of, last_scored, peak_of, peak_step, pick
from analysis.stats.scored_runs import Cell, ScoredRun, all_runs, cells_of, finite
from analysis.store.results import Results
from analysis.store.status import has_ended
from search_spaces.errors import InputError
from search_spaces.settings.sweep import CONDITION, as_typed
from search_spaces.settings.task_description import TRAIN_LOSS, Score, TaskDescription

_RUN_COLUMNS = {
    "emergence": pa.string(),
    **dict.fromkeys(["onset_step", "peak_step"], pa.int64()),
    **dict.fromkeys(["peak_icl", "final_icl", "icl_fall", "final_iwl"], pa.float64()),
    "final_step": pa.int64(),
    **dict.fromkeys(["peak_picking", "final_picking"], pa.float64()),
    "clamped": pa.bool_(),
}
_SCORES = ("peak_icl", "final_icl", "final_iwl", "best_iwl")
_CELL_COLUMNS = {
    **dict.fromkeys(["n_params", "runs", "counted", "diverged", "emerged", "late"], pa.int64()),
    **dict.fromkeys(["emerged_share", "median_onset_step"], pa.float64()),
    **{name + end: pa.float64() for name in _SCORES for end in ("", "_sd")},
    **dict.fromkeys(["draws", "final_step"], pa.int64()),
    **dict.fromkeys(["picked_on", "picked_runs", "best_iwl_runs", "notes"], pa.string()),
    "clamped": pa.bool_(),
}

_OF_THE_RUN = ("run_id", CONDITION, "draw", "confirms", "status")


def run_summary(
    results: Results, *, threshold: float = THRESHOLD, in_a_row: int = IN_A_ROW
) -> pa.Table:
    """Each run's ICL onset, peak, final value and fall from the peak, and its final IWL.

    Onset is the first of `in_a_row` evaluations at least `threshold` of the way from chance to
    perfect. The peak is ICL at the step where the task's picking score is best. IWL is null in a
    task that has none.
    """
    sweep = results.manifest.sweep
    task, rows = sweep.task, []
    for run in all_runs(results):
        state, onset = emergence(task, run, threshold, in_a_row)
        peak, final = peak_of(task, run), final_of(task, run)
        scores = {
            "emergence": state,
            "onset_step": onset,
            "peak_step": peak_step(task, run),
            "peak_icl": peak.value(task.icl),
            "final_icl": final.value(task.icl),
            "icl_fall": task.oriented(task.icl, peak.value(task.icl) - final.value(task.icl)),
            "final_iwl": final.value(task.iwl) if task.iwl else None,
            "final_step": final.step or None,
            "peak_picking": peak.value(task.picking),
            "final_picking": final.value(task.picking),
            "clamped": bool(ever_clamped(run, task.icl)),
        }
        rows.append(run.row | scores)
    settings = [*sweep.varied_keys, *sweep.searched_keys, *(["draw"] if sweep.search else [])]
    stored = ["run_id", *settings, "seed", "confirms", "status", "last_step"]
    return as_table(results, rows, stored, _RUN_COLUMNS)


def condition_summary(
    results: Results, *, threshold: float = THRESHOLD, in_a_row: int = IN_A_ROW
) -> pa.Table:
    """Each grid cell's divergences, share of runs with an ICL onset, and scores, on one budget.

    Scores are means over seeds of one run each, named in `picked_runs`. Only `best_iwl` has runs
    of its own. Where the task measures distances to predictors, `follows` names the one that most
    seeds follow in the end, if any.
    """
    sweep = results.manifest.sweep
    task, rows = sweep.task, []
    for cell, budget in budgets(sweep, cells_of(results)).items():
        counted = [run for run in budget.runs(cell) if has_ended(run.row) or last_scored(task, run)]
        found = [emergence(task, run, threshold, in_a_row, budget.steps) for run in counted]
        onsets = [each.onset_step for each in found if each.onset_step is not None]
        counts = {
            "n_params": max(filter(None, (run.row["n_params"] for run in cell.runs)), default=None),
            "runs": len(cell.runs),
            "counted": len(counted),
            "diverged": sum(run.diverged for run in cell.runs),
            "emerged": len(onsets),
            "late": sum(each.state == "late" for each in found),
            "emerged_share": len(onsets) / len(counted) if counted else None,
            "median_onset_step": statistics.median(onsets) if onsets else None,
        }
        finals = pick(task, budget.runs(cell), task.icl, "final", budget.steps)
        follows = {"follows": followed_by_most(task, finals)}
        scores = _picked_scores(task, cell, budget, [*budget.notes, *_inherited_note(found)])
        rows.append(cell.settings | counts | scores | follows)
    more = {"follows": pa.string()} if predictors_of(task, task.icl.probe) else {}
    return as_table(results, rows, sweep.varied_keys, _CELL_COLUMNS | more)


def _inherited_note(found: Sequence[Emergence]) -> list[str]:
    kept = kept_by_each(found)
    note = f"ICL has no onset in a run that began with it. Of those, {sum(kept)} of {len(kept)}"
    return [f"{note} kept it."] * bool(kept)


def _picked_scores(
    task: TaskDescription, cell: Cell, budget: Budget, notes: Sequence[str]
) -> dict[str, Any]:
    runs, end, notes = budget.runs(cell), budget.steps, list(notes)
    # The row's run has to have final scores, so a seed that has such runs picks among those.
    whole = [run for run in runs if last_scored(task, run) >= end]
    finals = pick(task, runs, task.iwl or task.icl, "final", end)
    diverged = {each.run.row["seed"] for each in finals if not each.measured}
    peaks = pick(
        task, whole + [run for run in runs if run.row["seed"] in diverged], task.icl, "peak", end
    )
    if any(each not in peaks for each in pick(task, runs, task.icl, "peak", end)):
        notes.append("A run that stopped early had the best peak, and is not shown.")
    if diverged:
        notes.append(f"{len(diverged)} of {len(peaks)} picked runs diverged, and end at chance.")
    clamps = [entry for run in runs for entry in ever_clamped(run, task.icl)]
    notes += clamp_notes(clamps)
    values = {
        "peak_icl": [each.value(task.icl) for each in peaks],
        "final_icl": [each.run.value(task.icl, end) for each in peaks],
        "final_iwl": [each.run.value(task.iwl, end) for each in peaks if task.iwl],
        "best_iwl": [each.value(task.iwl) for each in finals if task.iwl],
    }
    has_rivals = len(runs) > len({run.row["seed"] for run in runs})
    row: dict[str, Any] = {}
    for name, scores in ((name, finite(scores)) for name, scores in values.items()):
        row[name] = statistics.fmean(scores) if scores else math.nan
        row[f"{name}_sd"] = statistics.stdev(scores) if len(scores) > 1 else math.nan
    return row | {
        "draws": budget.draws,
        "final_step": end,
        "picked_on": f"peak {task.picking}" if has_rivals else None,
        "picked_runs": " ".join(each.run.row["run_id"] for each in peaks),
        "best_iwl_runs": " ".join(each.run.row["run_id"] for each in finals) if task.iwl else None,
        "notes": " ".join(notes),
        "clamped": bool(clamps),
    }


def as_table(
    results: Results,
    rows: Sequence[Mapping[str, Any]],
    stored: Sequence[str],
    computed: Mapping[str, pa.DataType],
) -> pa.Table:
    columns = {column.name: column.type for column in results.runs.schema}
    types = {name: columns.get(name, pa.null()) for name in stored} | dict(computed)
    return pa.table(
        {
            # from_pandas turns NaN into null.
            name: pa.array([row[name] for row in rows], kind, from_pandas=True)
            for name, kind in types.items()
        }
    )


def curve_table(*results: Results) -> pa.Table:
    """A row for each run and step, with the run's settings and a column `PROBE/METRIC` a score.

    Every score that the task describes has a column, null where it was not stored. With several
    results, a column that one of them lacks is null in its rows.
    """
    if not results or not all(isinstance(each, Results) for each in results):
        raise InputError("curve_table: give one or more results, as in curve_table(load(OUT)).")
    tables = _with_one_type(list(map(_curves_of_one, results)))
    return pa.concat_tables(tables, promote_options="permissive")


def sweep_columns(results: Results) -> dict[str, str]:
    """The columns that tell sweeps apart once their tables are joined."""
    sweep = results.manifest.sweep
    names = {"sweep": sweep.name, "scale": sweep.scale, "data": sweep.data_name}
    return names | {"store": results.location}


def score_column(score: Score) -> str:
    return f"{score.probe}/{score.metric}"


def _curves_of_one(results: Results) -> pa.Table:
    sweep, runs = results.manifest.sweep, all_runs(results)
    steps = [_scored_steps(run) for run in runs]
    order = {run_id: index for index, run_id in enumerate(results.runs["run_id"].to_pylist())}
    places = np.array([order[run.row["run_id"]] for run in runs], int)
    rows = results.runs.take(np.repeat(places, np.array(list(map(len, steps)), int)))
    columns = {
        name: pa.repeat(text, rows.num_rows) for name, text in sweep_columns(results).items()
    }
    for key in [*_OF_THE_RUN, *sweep.setting_keys()]:
        columns[key] = rows[key] if key in rows.column_names else pa.nulls(rows.num_rows)
    columns["step"] = pa.array(np.concatenate([np.empty(0, np.int64), *steps]))
    for name, score in {"clamped": sweep.task.icl, "train_clamped": TRAIN_LOSS}.items():
        each = ((run, step) for run, own in zip(runs, steps, strict=True) for step in own.tolist())
        flags = [bool(run.clamps and clamps_behind(run, score, step)) for run, step in each]
        columns[name] = pa.array(flags, pa.bool_())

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


def _scored_steps(run: ScoredRun) -> np.ndarray:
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
