"""The report: one HTML file that needs no network."""

import json
import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np
from markupsafe import Markup, escape
from plotly.offline import get_plotlyjs

from analysis.figures.drawing.arrangement import shared_task, sweep_colours
from analysis.figures.drawing.plot import Plot
from analysis.figures.drawing.sheets import for_page
from analysis.figures.outcomes import by_condition
from analysis.figures.training import overlay
from analysis.report import overview
from analysis.report.answer import answer, findings
from analysis.report.contents import Section, Split, sections
from analysis.report.explained import explained_settings, meaning, varied_settings
from analysis.stats.commands import Commands
from analysis.stats.comparisons import both_near
from analysis.stats.scored_runs import all_runs
from analysis.stats.verdicts import POINTS, verdicts
from analysis.stats.wording import (
    decimals,
    listed,
    score_name,
    summary_scores,
    sweep_names,
)
from analysis.store.files import Store
from analysis.store.layout import REPORT
from analysis.store.results import Results, load
from analysis.store.status import Status
from search_spaces.settings.task_description import NO_IWL, TRAIN_LOSS

# How long after it was due a running sweep's page may still be waiting to be rewritten.
_GRACE, _GRACE_IF_UNKNOWN = timedelta(minutes=30), timedelta(days=1)
_LONG_FOLDER = 20  # letters


def write_report(store: Store) -> list[str]:
    """Write the store's report.html, and return its findings as lines for a terminal."""
    results = load(store.location)
    store.write(REPORT, render_report(results))
    return findings(results)


def render_report(results: Results) -> bytes:
    lead, first, details = _in_reading_order(results)
    about, now = _sweep_overview(results), datetime.now(UTC)
    judged, state = [verdict for _, verdict in about["verdicts"]], about["answer"].unfinished
    task, left = results.manifest.sweep.task, state and state.seconds_left
    return _render(
        "report.html",
        **about,
        lead=lead,
        predictors=task.explanation * overview.names_a_predictor(task, judged),
        first=first,
        details=details,
        validation=score_name(task, task.picking),
        columns=overview.run_columns(results),
        picked=overview.picked_runs(judged, about["cells"]) if about["searched"] else set(),
        failures=[run.row for run in all_runs(results) if run.row["status"] == Status.FAILED],
        sequences=overview.sequences(results),
        sampled_from=overview.sampled_from(results),
        settings=overview.settings_held(results),
        fingerprint=results.manifest.data_fingerprint,
        trained_with=overview.trained_with(results),
        now=now,
        overdue=now + (_GRACE + 2 * timedelta(seconds=left) if left else _GRACE_IF_UNKNOWN),
        folder=os.path.dirname(results.location) if os.path.isabs(results.location) else "",
        carry_on=Commands(results).carry_on(),
    )


def _in_reading_order(results: Results) -> tuple[Section, list[Section], list[Section]]:
    """The one figure of the opening, the sections before the summary, and those after it."""
    main, *details = sections(results, Split())
    lead, *first = [*(each for each in details if each.leads), main]
    (name, plot), *others = lead.figures.items()
    if others:
        title = "In-weights learning" if lead is main else lead.title
        first.insert(0, lead._replace(title=title, explanation="", figures=dict(others)))
    return lead._replace(figures={name: plot}), first, [e for e in details if not e.leads]


def render_comparison(sweeps: Sequence[Results], reports: Sequence[str] = ()) -> bytes:
    """`reports` has where each one's report is: a path from this page's folder, or a URI."""
    marks = zip(
        sweep_names(sweeps), sweep_colours(sweeps), reports or [""] * len(sweeps), strict=True
    )
    overviews: list[dict[str, Any]] = [
        _sweep_overview(each)
        | {"name": name, "colour": colour, "report": report}
        | {"link": "" if "://" in report else quote(report)}
        for each, (name, colour, report) in zip(sweeps, marks, strict=True)
    ]
    claims: dict[str, dict[int, Any]] = {}
    for index, about in enumerate(overviews):
        for _, verdict in about["verdicts"]:
            claims.setdefault(verdict.says, {})[index] = verdict
    shared, differences = comparison_figures(sweeps), overview.differences(sweeps)
    held = [each.manifest.sweep for each in sweeps]
    varied = {key for each in held for key in varied_settings(each)}  # and so already explained
    apart = {
        f"{number}-{about['stem']}": {
            role: overlay(each, probe=score.probe, metric=score.metric, among=sweeps)
            for role, score in each.manifest.sweep.task.learning.items()
        }
        for number, (each, about) in enumerate(zip(sweeps, overviews, strict=True), start=1)
        if not shared
    }
    return _render(
        "comparison.html",
        overviews=overviews,
        claims=claims,
        differences=differences,
        meanings={key: meaning(held[0], key) * (key not in varied) for key in differences},
        together=apart or {"": shared},
        apart=bool(apart),
    )


def comparison_figures(sweeps: Sequence[Results]) -> dict[str, Plot]:
    """By the name of the exported file. The scores of different tasks share no axis."""
    if len({each.manifest.sweep.task_family for each in sweeps}) > 1:
        return {}
    task = shared_task(sweeps)
    scores = task.learning | {"loss": TRAIN_LOSS}
    return {
        f"comparison_{name}": overlay(*sweeps, probe=score.probe, metric=score.metric)
        for name, score in scores.items()
    } | {"comparison": by_condition(*sweeps)}


def _sweep_overview(results: Results) -> dict[str, Any]:
    sweep = results.manifest.sweep
    rules = [overview.rule(sweep.task, claim) for claim in sweep.claims]
    stem = re.sub(r"[^\w.]+", "-", f"{sweep.name} {sweep.scale} {sweep.data_name}")
    return {
        "sweep": sweep,
        "stem": stem.strip("-."),
        "searched": sweep.picks_draws,
        "subtitle": overview.subtitle(results),
        "answer": answer(results),
        "explained": explained_settings(sweep),
        "verdicts": list(zip(rules, verdicts(results), strict=True)),
        "thresholds": overview.threshold_table(results),
        "cells": overview.cell_rows(results),
        "command": Commands(results).repeat(),
    }


def _render(template: str, **values: Any) -> bytes:
    page = TEMPLATES.get_template(template).render(plotly_js=get_plotlyjs(), **values)
    return page.encode(errors="replace")


def _for_page(plot: Plot) -> Markup:
    # The page reads it as JavaScript, which has NaN. No text in it may close the element.
    text = json.dumps(for_page(plot), separators=(",", ":"), default=_as_json)
    return Markup(text.replace("<", "\\u003c"))


def _as_json(values: Any) -> Any:
    """Six digits are more than a screen shows, and halve the file."""
    array = np.asarray(values)
    if array.dtype.kind != "f" or array.ndim != 1:
        return array.tolist()
    return [float(f"{each:.6g}") if abs(each) < 1e5 else each for each in array.tolist()]


def _with_code(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _folded(command: str, folder: str) -> Markup:
    """A long folder takes one letter's room where a path begins with it, and is still copied."""
    if len(folder) < _LONG_FOLDER:
        return escape(command)
    parts = re.split(rf"(?<=[ ']){re.escape(folder)}(?=/)", command)
    return Markup('<span class="folded">{}</span>').format(folder).join(parts)


def _with_minus(text: str) -> str:
    """A line may break after a hyphen. What is in backticks stays as it would be typed."""
    return re.sub(r"(`[^`]*`)|(?<![^\s(])-(?=\d)", lambda found: found[1] or "\N{MINUS SIGN}", text)


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("analysis.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {"for_page": _for_page, "with_code": _with_code, "with_minus": _with_minus}
TEMPLATES.filters |= {"folded": _folded}
TEMPLATES.globals |= {"footnotes": overview.footnotes, "decimals": decimals, "POINTS": POINTS}
TEMPLATES.globals |= {"NO_IWL": NO_IWL, "listed": listed, "both_near": both_near}
TEMPLATES.globals |= {"score_name": score_name, "summary_scores": summary_scores}
