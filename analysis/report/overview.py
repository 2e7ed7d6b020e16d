"""What a report says of a sweep in words and numbers: its claims, runs, settings and origin."""

import base64
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from analysis.stats.comparisons import BOTH_AT
from analysis.stats.outcomes import needed_in_words
from analysis.stats.pairs import CLAMPED
from analysis.stats.phases import panel_title
from analysis.stats.scored_runs import Cell, all_runs, cells_of, in_order
from analysis.stats.summaries import condition_summary, run_summary
from analysis.stats.thresholds import interval_in_words, threshold_rows
from analysis.stats.verdicts import Verdict
from analysis.stats.wording import (
    cell_name,
    decimals,
    predictor_name,
    progress,
    score_name,
    setting_name,
    summary_scores,
    value_name,
)
from analysis.store.results import Results
from analysis.store.status import has_ended
from search_spaces.printing import CONFIRM
from search_spaces.settings.claims import Claim, Side
from search_spaces.settings.run import is_problem_setting
from search_spaces.settings.sweep import CONDITIONS, as_typed
from search_spaces.settings.task_description import TaskDescription


class Column(NamedTuple):
    heading: str
    cells: list[str]


def subtitle(results: Results) -> str:
    """The sweep's caption for under its name. The opening tells of the fresh seeds."""
    sweep = results.manifest.sweep
    flags = [f"`{each}`" for each in sweep.override_flags() if not each.startswith(CONFIRM)]
    changed = [f"changed from its file: {', '.join(flags)}"] * bool(flags)
    return " · ".join([*sweep.scope(results.clamped), *changed, progress(results)])


def names_a_predictor(task: TaskDescription, verdicts: Iterable[Verdict]) -> bool:
    """Whether the claims name a reference predictor, which the reader then has to know."""
    text = " ".join(f"{each.says} {each.weakest.label}" for each in verdicts)
    return any(name in text for name in task.predictors.values())


def rule(task: TaskDescription, claim: Claim) -> str:
    """What was measured, and what the difference has to be."""

    def score(side: Side) -> str:
        name = f"“{score_name(task, side.score)}”"
        if side.predictor:
            return f"{name} of {predictor_name(task, side.predictor)}"
        when = "best step" if side.at == "peak" else "last step"
        how = "" if side.clamped is None else f" {CLAMPED[side.clamped]}"
        return f"{name}{how} at the {when}{f' up to {claim.step:,}' if claim.step else ''}"

    scores = " against ".join(dict.fromkeys(map(score, claim.sides)))
    return f"{scores}; needs a difference {needed_in_words(claim)}"


def footnotes(verdicts: Iterable[Verdict]) -> list[str]:
    """The notes that several comparisons share. Why one is undecided is said in place."""
    compared = [each for verdict in verdicts for each in verdict.comparisons]
    notes = Counter(note for each in compared for note in each.notes if note not in each.reason)
    in_place = {*BOTH_AT.values(), *(n for e in compared for n in e.notes if n in e.reason)}
    return [note for note, count in notes.items() if count > 1 and note not in in_place]


def cell_rows(results: Results) -> list[dict[str, Any]]:
    """Those of `condition_summary`, with a name, a size and the ids of their runs."""
    task, rows = results.manifest.sweep.task, condition_summary(results).to_pylist()
    return [
        row
        | {"name": cell_name(task, cell.settings), "size": _size(cell, row["picked_runs"].split())}
        | {"run_ids": [run.row["run_id"] for run in cell.all_runs]}
        for cell, row in zip(cells_of(results), rows, strict=True)
    ]


def _size(cell: Cell, picked: Sequence[str]) -> str:
    """The parameters of the runs whose scores are shown. A search may have tried larger ones."""
    rows = (run.row for run in cell.runs if run.row["run_id"] in picked or not picked)
    counts = sorted(filter(None, {row["n_params"] for row in rows}))
    return " to ".join(f"{count:,}" for count in dict.fromkeys(counts[:1] + counts[-1:]))


def threshold_table(results: Results) -> list[dict[str, Any]]:
    """The rows of `thresholds`, with names for the setting and the cell."""
    sweep = results.manifest.sweep
    return [
        row
        | {"setting": setting_name(sweep.task, row["key"])}
        | {"name": panel_title(sweep, row, [row["key"]]) or "All runs"}
        | {"interval": "" if row["estimate"] is None else interval_in_words(row)}
        for row in threshold_rows(results)
    ]


def picked_runs(verdicts: Iterable[Verdict], rows: Iterable[dict[str, Any]]) -> set[str]:
    """The ids of the runs that a verdict or a row of the summary rests on."""
    named = (run for verdict in verdicts for each in verdict.comparisons for run in each.run_ids)
    return {*named, *(run for row in rows for run in row["picked_runs"].split())}


def run_columns(results: Results) -> list[Column]:
    sweep, table = results.manifest.sweep, run_summary(results)
    task = sweep.task
    settings = [*sweep.varied_keys, *sweep.searched_keys]
    headings = {
        "run_id": "Run",
        **{key: setting_name(task, key) for key in settings},
        "seed": "Seed",
        "status": "Status",
        "last_step": "Last step",
        "onset_step": "Onset",
        "peak_step": "Best step",
        "peak_picking": "Best validation score",
        "final_picking": "Final validation score",
        **summary_scores(task),
        **({"clamped": "Scored with a clamp"} if sweep.has_clamps else {}),
    }

    def cell(name: str, row: dict[str, Any]) -> str:
        value = row[name]
        if value is None:
            return "–"
        if name == "onset_step" and row["emergence"] == "late":
            return f"{value:,} (late)"
        if name == "seed" and row["confirms"]:
            return f"{value} (fresh)"
        if name == "clamped":
            return "yes" if value else "no"
        if name in settings:
            return f"{value:.4g}" if isinstance(value, float) else value_name(name, value)
        if isinstance(value, float):
            return f"{value:.{decimals(value)}f}" if abs(value) < 1e6 else f"{value:.3g}"
        return f"{value:,}" if name.endswith("_step") else str(value)

    rows = table.to_pylist()
    return [Column(text, [cell(name, row) for row in rows]) for name, text in headings.items()]


def settings_held(results: Results) -> dict[str, str]:
    """Every setting, read from the runs: a store can hold fewer than its sweep file lists."""
    sweep, rows = results.manifest.sweep, [run.row for run in all_runs(results)]
    settings: dict[str, Any] = sweep.schedule.model_dump()
    if rows:
        settings |= {
            key: _one_or_all(row[key] for row in rows) for key in ["steps", *sweep.setting_keys()]
        }
    settings |= {f"{CONDITIONS}.{name}": each for name, each in sweep.conditions.items()}
    reached = [row["last_step"] or 0 for row in rows if not has_ended(row)]
    if reached:
        ends = dict.fromkeys([min(reached), max(reached)])
        short = f"{len(reached):,} unfinished at {' to '.join(map(str, ends))}"
        settings["steps"] = f"{as_typed(settings['steps'])} ({short})"
    if sweep.start and rows:
        settings["start.store"] = sweep.start.store
        settings["start.step"] = _one_or_all(row["start_step"] for row in rows)
    if search := sweep.search:
        settings |= search.space | search.pinned
        shown = set(type(search).model_fields) if search.adaptive else {"sampler", "confirm"}
        rules = search.model_dump(include=shown - {"space", "pinned"})
        given = (count for cell in cells_of(results) for count in cell.draws.values())
        rules["draws"] = search.draws if search.adaptive or not rows else _one_or_all(given)
        settings |= {f"search.{key}": value for key, value in rules.items()}
    return {key: as_typed(value) for key, value in settings.items()}


def _one_or_all(values: Iterable[Any]) -> Any:
    distinct = in_order(list(dict.fromkeys(values)))
    return distinct if len(distinct) > 1 else distinct[0]


def differences(sweeps: Sequence[Results]) -> dict[str, list[str]]:
    """Each setting on which the sweeps differ, with what each one has."""
    held = [
        {"scale": each.manifest.sweep.scale, "data": each.manifest.sweep.data_name}
        | {"data fingerprint": each.manifest.data_fingerprint}
        | settings_held(each)
        for each in sweeps
    ]
    keys = dict.fromkeys(key for each in held for key in each)
    rows = {key: [each.get(key, "–") for each in held] for key in keys}
    if len(set(rows["data"])) == len(sweeps):  # then their names tell the data apart
        del rows["data fingerprint"]
    return {key: values for key, values in rows.items() if len(set(values)) > 1}


def trained_with(results: Results) -> dict[str, str]:
    """The devices and the package versions of every stretch of training."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for row in results.stretches.select(["device", "versions"]).to_pylist():
        for name, value in [("device", row["device"] or "not known"), *(row["versions"] or ())]:
            found[name][value] = None
    return {
        name: " and ".join(map(str, each)) for name, each in found.items()
    } or results.manifest.versions


def sequences(results: Results) -> list[tuple[str, list[dict[str, Any]]]]:
    """Each sampled sequence's probe's title, and its items with the query last, or tokens."""
    rows = results.samples.to_pylist()
    probes = list(dict.fromkeys(row["probe"] for row in rows))
    rows.sort(key=lambda row: (probes.index(row["probe"]), row["sequence"], row["position"]))
    for row in rows:
        row["png"] = row["png"] and base64.b64encode(row["png"]).decode()
    grouped = itertools.groupby(rows, lambda row: (row["probe"], row["sequence"]))
    titles = {name: each.title for name, each in results.manifest.sweep.task.probes.items()}
    return [(titles.get(probe, probe), list(items)) for (probe, _), items in grouped]


def sampled_from(results: Results) -> str:
    """Whose data the sampled sequences are."""
    sweep, ids = results.manifest.sweep, set(results.samples["run_id"].to_pylist())
    for cell in cells_of(results):
        for run in (run for run in cell.all_runs if run.row["run_id"] in ids):
            drawn = {key: run.row[key] for key in sweep.searched_keys if is_problem_setting(key)}
            if settings := cell.settings | drawn:
                return f"the data of “{cell_name(sweep.task, settings)}”"
            return "this sweep's data"
    return "one run's data"
