"""A sweep's summary, verdicts and picked draws as tables for a paper."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from analysis.figures.drawing.arrangement import caption
from analysis.report import latex
from analysis.report.latex import Entry, Row, Table, number
from analysis.report.overview import cell_rows, rule
from analysis.stats.clamps import clamp_notes, clamps_behind
from analysis.stats.comparisons import Comparison
from analysis.stats.confirmation import is_complete
from analysis.stats.evidence import NoEvidenceError, gather_evidence
from analysis.stats.intervals import ALPHA, difference
from analysis.stats.picked import Picked, all_picked, is_confirmed
from analysis.stats.picking import Budget
from analysis.stats.scored_runs import Cell, ScoredRun, cells_of
from analysis.stats.verdicts import POINTS, Verdict, verdicts
from analysis.stats.wording import (
    cell_name,
    counted,
    decimals,
    score_name,
    setting_name,
    summary_scores,
)
from analysis.store.results import Results
from search_spaces.settings.claims import Side
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import Score, TaskDescription

_NONE = "–"
_INTERVALS = "Brackets hold 95% intervals, which cover the seeds and the test sequences."
_ONE_SEED = "With one seed, an interval covers the test sequences alone."


def export_latex(results: Results, folder: Path) -> list[Path]:
    """A table without rows has no file, not even that of an earlier export."""
    tables = {"summary": _summary, "verdicts": _verdicts, "picked_draws": _picked_draws}
    sweep, written = results.manifest.sweep, []
    complete = is_complete(sweep, cells_of(results))
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in tables.items():
        path, table = folder / f"{name}.tex", make(results)
        if not table.rows:
            path.unlink(missing_ok=True)
            continue
        state = "" if complete else "Provisional: not all runs have ended. "
        table = table._replace(
            name=f"{sweep.name} {sweep.scale} {name}",
            caption=state + table.caption,
            notes=[*table.notes, f"Sweep: {caption(results)}."],
        )
        path.write_text(latex.render(table), encoding="utf-8")
        written.append(path)
    return written


def _summary(results: Results) -> Table:
    sweep, cells = results.manifest.sweep, cell_rows(results)
    task, pooled = sweep.task, bool(sweep.threshold_key)
    scores = summary_scores(task, picks_draws=sweep.picks_draws)
    diverged = any(row["diverged"] for row in cells)
    rows: list[Row] = []
    for cell, row in zip(cells_of(results), cells, strict=True):
        size = row["size"] and f"{row['size']} parameters"
        onset = "" if row["median_onset_step"] is None else f"at {row['median_onset_step']:,.0f}"
        late = [f"{row['late']} only at the last evaluation."] if row["late"] else []
        rows.append(
            [
                Entry(row["name"], size, [row["notes"]] if row["notes"] else []),
                str(len(row["picked_runs"].split())),
                f"{row['final_step']:,}",
                *[f"{row['diverged']} of {row['runs']}"] * diverged,
                Entry(f"{row['emerged']} of {row['counted']}", onset, late),
                *(_summary_score(sweep, cell, row, name) for name in scores),
            ]
        )
    notes = [
        *(f"{role.upper()} is {_described(task, each)}." for role, each in task.learning.items()),
        f"Best ICL is read at the step where “{score_name(task, task.picking)}” is best.",
        "Emerged counts the runs whose ICL got halfway from chance to the best that can be had, "
        "and gives the median step.",
        *_search_notes(results, cells),
    ]
    if not pooled:
        notes += [_INTERVALS, *[_ONE_SEED] * any(row[1] == "1" for row in rows)]
    headings: list[str | Entry] = ["Settings", "Seeds", "Steps", *["Diverged"] * diverged]
    parts = (name.partition(", ") for name in scores.values())  # two lines keep a column narrow
    headings += ["Emerged", *(Entry(first, second) for first, _, second in parts)]
    iwl = " and in-weights learning (IWL)" if task.iwl else ""
    about = f"In-context learning (ICL){iwl}, as means over seeds."
    return Table("", about, headings, rows, notes)


def _summary_score(sweep: Sweep, cell: Cell, row: dict[str, Any], name: str) -> Entry:
    task, steps = sweep.task, row["final_step"]
    score = task.iwl if task.iwl and name.endswith("iwl") else task.icl
    side = _side(score, "peak" if name == "peak_icl" else "final")
    if name == "best_iwl":  # it picks among all the draws itself
        return _score(task, side, Budget(row["draws"], steps).runs(cell), steps, row[name])
    runs = [] if sweep.threshold_key else _named_runs(cell, row["picked_runs"].split())
    return _score(task, side, runs, steps, row[name], row["draws"] if sweep.picks_draws else 1)


def _search_notes(results: Results, cells: Sequence[dict[str, Any]]) -> Iterator[str]:
    sweep = results.manifest.sweep
    if sweep.threshold_key:
        yield "The runs lie on both sides of a boundary, so their mean has no interval."
    elif sweep.picks_draws and cells:
        draws = counted(cells[0]["draws"], "draw")
        yield f"A seed's scores are those of its best at ICL among {draws} of the hyperparameters."
        if sweep.task.iwl:
            yield "Only the last column is of the draw that ends best at IWL."
        if is_confirmed(results):
            yield "These are the search's own seeds, and not the fresh ones that confirm it."


def _verdicts(results: Results) -> Table:
    sweep = results.manifest.sweep
    judged, rows = verdicts(results), list[Row]()
    for claim, verdict in zip(sweep.claims, judged, strict=True):
        measured = f"Measured: {rule(sweep.task, claim)}."
        scope = [verdict.scope] * bool(verdict.scope)
        rows.append([Entry(f"{_state(verdict)}: {verdict.says}", measured, scope, bold=True)])
        rows += [_comparison(each, verdict.provisional) for each in verdict.comparisons]
    notes = ["The effect is the first score less the second.", _INTERVALS]
    compared = [each for verdict in judged for each in verdict.comparisons]
    if any(each.seeds == 1 for each in compared):
        notes.append(_ONE_SEED)
    if any(each.outcome == "unreplicated" for each in compared):
        notes.append("Unreplicated: it rests on one seed, which cannot decide it.")
    if any((each.draws or 1) > 1 for each in compared):
        notes.append("Each side has the best of so many draws of the hyperparameters.")
    if any(each.confirmed for each in compared):
        notes.append("Fresh seeds had no part in picking the hyperparameters.")
    about = "Verdicts on the claims. A claim is as strong as its weakest comparison."
    headings = ["Comparison", "Outcome", "Scores", "Effect", "Seeds", "Steps"]
    return Table("", about, headings, rows, notes)


def _state(verdict: Verdict) -> str:
    limits = ["provisional"] * verdict.provisional
    limits += [f"one seed {POINTS[verdict.direction]}"] if verdict.direction else []
    return verdict.outcome.capitalize() + (f" ({'; '.join(limits)})" if limits else "")


def _comparison(each: Comparison, provisional: bool) -> Row:
    named = Entry(each.label, notes=each.notes), Entry(each.outcome, "provisional" * provisional)
    if each.value is None or each.reference is None or each.effect is None:
        return [*named, *[_NONE] * 4]
    places = decimals(each.value, each.reference)
    interval = _interval(each.low, each.high, places, signed=True)
    draws = f"{each.draws:,} draws" if each.draws and each.draws > 1 else ""
    return [
        *named,
        Entry(number(each.value, places), f"vs {number(each.reference, places)}"),
        Entry(number(each.effect, places, signed=True), interval),
        Entry(f"{each.seeds}{' fresh' * each.confirmed}", draws),
        f"{each.steps:,}",
    ]


def _picked_draws(results: Results) -> Table:
    sweep, order = results.manifest.sweep, cells_of(results)
    task, groups = sweep.task, dict[str, list[Picked]]()
    for each in all_picked(results) if is_confirmed(results) else ():
        when = "at its best step" if each.side.at == "peak" else "at the last step"
        heading = f"Score: {_described(task, each.side.score)}, {when}. "
        groups.setdefault(f"{heading}Draws are {each.criterion(task)}.", []).append(each)
    rows: list[Row] = []
    for heading, group in groups.items():
        group.sort(key=lambda each: order.index(each.cell))
        rows += [[heading], *(_picked_row(results, each) for each in group)]
    headings = ["Settings", "Picked draw", "Seeds", "Steps", "Score"]
    about = "The hyperparameters that the search picked, and their mean score on fresh seeds."
    notes = ["Fresh seeds had no part in the pick.", _INTERVALS]
    notes += [_ONE_SEED] * any(len(each.picks) == 1 for group in groups.values() for each in group)
    return Table("", about, headings, rows, notes, text_columns=2)


def _picked_row(results: Results, picked: Picked) -> Row:
    sweep, (_, side, _, steps, deciding, picks) = results.manifest.sweep, picked
    task, row, notes = sweep.task, picks[0].run.row, list[str]()
    drawn = ", ".join(
        f"{setting_name(task, key)} {_rounded(value)}"
        for key in sweep.searched_keys
        if (value := row[key]) is not None
    )
    if len({each.run.row["draw"] for each in picks}) > 1:
        drawn = "each seed has its own"
    if not picked.confirmed:
        notes.append("Not confirmed: these are the search's own seeds, each with its best draw.")
    if count := sum(each.run.diverged_by(steps) for each in picks):
        notes.append(f"{count} of {counted(len(picks), 'seed')} diverged, and end at chance.")
    clamps = (entry for each in picks for entry in clamps_behind(each.run, side.score, each.step))
    return [
        Entry(cell_name(task, picked.cell.settings), notes=[*notes, *clamp_notes(clamps)]),
        drawn,
        f"{len(picks)} fresh" if picked.confirmed else Entry(str(len(picks)), "unconfirmed"),
        f"{steps:,}",
        _score(task, side, deciding, steps),
    ]


def _rounded(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _side(score: Score, at: str) -> Side:
    return Side(probe=score.probe, metric=score.metric, at=at, where={})


def _named_runs(cell: Cell, ids: Sequence[str]) -> list[ScoredRun]:
    return [run for run in cell.runs if run.row["run_id"] in ids]


def _described(task: TaskDescription, score: Score) -> str:
    about, metric = task.probes[score.probe], task.metrics[score.metric]
    return f"“{about.title}” ({score.metric.replace('_', ' ')}; {metric.better} is better)"


def _score(
    task: TaskDescription,
    side: Side,
    runs: Sequence[ScoredRun],
    steps: int,
    otherwise: float | None = None,
    draws: int = 1,
) -> Entry:
    """With the interval that a verdict would give it. Failing that, `otherwise` stands alone.

    Each of `runs` is the best of so many `draws`.
    """
    try:
        sample = gather_evidence(task, side, runs, steps, "").sample
    except NoEvidenceError:
        return Entry(_NONE if otherwise is None else number(otherwise, decimals(otherwise)))
    if side.probe == task.picking.probe:  # and so it was picked on these very sequences
        sample = sample._replace(candidates=sample.candidates * draws)
    found, places = difference(sample, 0.0, False, ALPHA), decimals(sample.mean)
    interval = _interval(found.low, found.high, places) if found.has_width else ""
    return Entry(number(sample.mean, places), interval)


def _interval(low: float | None, high: float | None, places: int, signed: bool = False) -> str:
    if low is None or high is None:
        return ""
    return f"[{number(low, places, signed=signed)}, {number(high, places, signed=signed)}]"
