"""The report: one HTML file that needs no network."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup, escape
from plotly.offline import get_plotlyjs

from analysis.figures.drawing.arrangement import shared_task
from analysis.figures.drawing.plot import Frame, Plot
from analysis.figures.outcomes import by_condition
from analysis.figures.training import overlay
from analysis.report import overview
from analysis.report.contents import Split, main_section, sections
from analysis.stats.confirmation import is_complete
from analysis.stats.scored_runs import all_runs, cells_of
from analysis.stats.thresholds import threshold_line, threshold_rows
from analysis.stats.verdicts import POINTS, verdicts
from analysis.stats.wording import counted, decimals, progress
from analysis.store.files import Store, from_command
from analysis.store.layout import REPORT
from analysis.store.results import Results, load
from analysis.store.status import Status
from search_spaces.settings.task_description import NO_IWL, TRAIN_LOSS

# Besides at its own width, a figure is laid out for a sheet of paper and for a phone.
_NARROWER = (690, 320)
_MOST_THRESHOLDS = 8  # in the terminal


def write_report(store: Store) -> list[str]:
    """Write the store's report.html, and return its findings, a line for each."""
    results = load(store.location)
    store.write(REPORT, render_report(results))
    return findings(results)


def findings(results: Results) -> list[str]:
    """The verdicts, and the thresholds: first those with a number."""
    rows = sorted(threshold_rows(results), key=lambda row: row["estimate"] is None)
    lines = [threshold_line(results.manifest.sweep, row) for row in rows[:_MOST_THRESHOLDS]]
    if rest := rows[_MOST_THRESHOLDS:]:
        lines.append(f"The report has {counted(len(rest), 'more row')} on thresholds.")
    return [*map(str, verdicts(results)), *lines]


def render_report(results: Results) -> bytes:
    main, *details = sections(results, Split())
    about, runs = _sweep_overview(results), all_runs(results)
    judged = [verdict for _, verdict in about["verdicts"]]
    return _render(
        "report.html",
        **about,
        main=main,
        maps=[each for each in details if each.leads],
        details=[each for each in details if not each.leads],
        columns=overview.run_columns(results),
        picked=overview.picked_runs(judged, about["cells"]) if about["searched"] else set(),
        diverged=any(run.diverged for run in runs),
        failures=[run.row for run in runs if run.row["status"] == Status.FAILED],
        sequences=overview.sequences(results),
        settings=overview.settings_held(results),
        fingerprint=results.manifest.data_fingerprint,
        trained_with=overview.trained_with(results),
        now=datetime.now(UTC),
    )


def render_comparison(sweeps: Sequence[Results]) -> bytes:
    overviews: list[dict[str, Any]] = [
        _sweep_overview(each) | {"main": main_section(each, Split())[0]} for each in sweeps
    ]
    claims: dict[str, dict[int, Any]] = {}
    for index, about in enumerate(overviews):
        for _, verdict in about["verdicts"]:
            claims.setdefault(verdict.says, {})[index] = verdict
    return _render(
        "comparison.html",
        overviews=overviews,
        claims=claims,
        differences=overview.differences(sweeps),
        together=comparison_figures(sweeps),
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
        "progress": progress(results),
        "unfinished": not is_complete(sweep, cells_of(results)),
        "verdicts": list(zip(rules, verdicts(results), strict=True)),
        "thresholds": overview.threshold_table(results),
        "cells": overview.cell_rows(results),
        "command": from_command(results.location or "STORE", "--out", "NEW"),
    }


def _render(template: str, **values: Any) -> bytes:
    page = TEMPLATES.get_template(template).render(plotly_js=get_plotlyjs(), **values)
    return page.encode(errors="replace")


def _for_page(plot: Plot) -> Markup:
    """The traces once, and a layout for each width."""
    widths = [plot.width, *(width for width in _NARROWER if width < plot.width)]
    figure = {"data": plot.data, "layouts": [plot.layout(Frame(width)) for width in widths]}
    # The page reads it as JavaScript, which has NaN. No text in it may close the element.
    text = json.dumps(figure, separators=(",", ":"), default=_as_json)
    return Markup(text.replace("<", "\\u003c"))


def _as_json(values: Any) -> Any:
    """Six digits are more than a screen shows, and halve the file."""
    array = np.asarray(values)
    if array.dtype.kind != "f" or array.ndim != 1:
        return array.tolist()
    return [float(f"{each:.6g}") if abs(each) < 1e5 else each for each in array.tolist()]


def _with_code(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("analysis.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {"for_page": _for_page, "with_code": _with_code}
TEMPLATES.globals |= {"footnotes": overview.footnotes, "decimals": decimals, "POINTS": POINTS}
TEMPLATES.globals["NO_IWL"] = NO_IWL
