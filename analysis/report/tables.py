"""Results as CSV files. Sweeps of one task have the same columns, whatever they vary."""

import csv
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from analysis.stats.scored_runs import ScoredRun, all_runs, cells_of
from analysis.stats.summaries import condition_summary, curve_table, run_summary, sweep_columns
from analysis.stats.thresholds import threshold_rows
from analysis.stats.verdicts import verdicts
from analysis.store.results import Results
from search_spaces.settings.sweep import CONDITION

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
# Other columns tell these.
_UNSAID = ("by_seed", "caveats", "limits", "remedy", "run_ids", "why_at_chance")
_Row = Mapping[str, Any]


def export_tables(results: Results, folder: Path) -> list[Path]:
    source, keys = sweep_columns(results), _keys(results)
    runs = zip(all_runs(results), run_summary(results).to_pylist(), strict=True)
    cells = zip(cells_of(results), condition_summary(results).to_pylist(), strict=True)
    curves = curve_table(results).to_batches(max_chunksize=4096)
    tables: dict[str, Iterable[_Row]] = {
        "runs.csv": (
            source | {key: run.row[key] for key in ["run_id", *keys, "draw", "steps"]} | row
            for run, row in runs
        ),
        "conditions.csv": (source | _shared_settings(cell.runs, keys) | row for cell, row in cells),
        "verdicts.csv": (source | row for row in _comparisons(results)),
        "thresholds.csv": (source | row for row in _thresholds(results)),
        "metrics.csv": (row for batch in curves for row in batch.to_pylist()),
    }
    folder.mkdir(parents=True, exist_ok=True)
    return [folder / name for name, rows in tables.items() if write_csv(folder / name, rows)]


def _keys(results: Results) -> list[str]:
    return [CONDITION, *results.manifest.sweep.setting_keys()]


def _shared_settings(runs: Sequence[ScoredRun], keys: Sequence[str]) -> dict[str, Any]:
    """Empty where the runs differ, as in what a search draws."""
    values = {key: {run.row[key] for run in runs} for key in keys if key != "seed"}
    return {key: each.pop() if len(each) == 1 else None for key, each in values.items()}


def _comparisons(results: Results) -> list[dict[str, Any]]:
    return [
        {"claim": verdict.says, "verdict": verdict.outcome, "provisional": verdict.provisional}
        | {key: each for key, each in dataclasses.asdict(comparison).items() if key not in _UNSAID}
        | {key: " ".join(getattr(comparison, key)) for key in ("runs", "reference_runs")}
        | {"notes": " ".join(filter(None, [*comparison.notes, verdict.scope]))}
        | {"command": verdict.command}
        for verdict in verdicts(results)
        for comparison in verdict.comparisons
    ]


def _thresholds(results: Results) -> Iterator[dict[str, Any]]:
    """With the settings that the runs behind each one share."""
    keys = _keys(results)
    for row in threshold_rows(results):
        given = {key: row[key] for key in keys if key in row}.items()
        runs = [run for run in all_runs(results) if given <= run.row.items()]
        yield _shared_settings(runs, keys) | row


def write_csv(path: Path, rows: Iterable[_Row]) -> bool:
    """Without rows there is no file, not even that of an earlier export."""
    rows = iter(rows)
    if (first := next(rows, None)) is None:
        path.unlink(missing_ok=True)
        return False
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerows([first, map(_escape_formula, first.values())])
        writer.writerows(map(_escape_formula, row.values()) for row in rows)
    return True


def _escape_formula(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{value}" if risky else value
