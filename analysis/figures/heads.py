"""Attention heads in training: the run that shows them, and a row of panels for each layer."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow.compute as pc

from analysis.figures.captions import marks
from analysis.figures.drawing.arrangement import caption
from analysis.figures.drawing.axes import step_axis
from analysis.figures.drawing.canvas import Canvas, run_ids
from analysis.figures.drawing.marks import Line, mark_interventions
from analysis.figures.drawing.plot import Plot
from analysis.figures.drawing.theme import INK, distinct_colours
from analysis.stats.evidence import how_to_score
from analysis.stats.picking import budgets, pick
from analysis.stats.scored_runs import ScoredRun, cells_of
from analysis.stats.wording import cell_name
from analysis.store.results import Results
from search_spaces.errors import InputError
from search_spaces.settings.task_description import HEAD_COLUMNS, HEADS

SCORES = {"previous_token": "Previous-token score", "induction": "Induction score"}
MOST_LAYERS = 4  # of a run, and of a report's figure: more would not be readable on a sheet
LAYERS_PER_SCORE = 2  # that a deeper model shows unless others are asked for
_STANDS_OUT = 0.1  # the share of attention by which a head has to lead the model's median head

_Rows = list[dict[str, Any]]  # of the heads table, by rising step


class Layer(NamedTuple):
    run: ScoredRun
    title: str
    heads: dict[int, _Rows]
    note: str  # why this layer is shown and others are not


class Model(NamedTuple):
    """The run that stands for a cell."""

    run: ScoredRun
    name: str
    rows: _Rows

    @property
    def depth(self) -> int:
        return 1 + max(int(row["layer"]) for row in self.rows)

    def layers(self, numbers: Iterable[int], note: str = "") -> list[Layer]:
        found: dict[int, dict[int, _Rows]] = defaultdict(lambda: defaultdict(list))
        for row in self.rows:
            found[row["layer"]][row["head"]].append(row)
        shown = sorted(found.keys() & numbers)
        return [Layer(self.run, f"layer {each}: {self.name}", found[each], note) for each in shown]


def attention_heads(results: Results, layers: Iterable[int] | None = None) -> Plot:
    """Each head's previous-token and induction score, in one run of each cell.

    Heads do not line up between runs, so it is the first seed's best draw. A deep model shows
    layers in which a head stands out, unless `layers` names others.
    """
    shown = models(results, HEADS)
    return scores_plot(results, scored_layers(shown) if layers is None else asked(shown, layers))


def scores_plot(results: Results, layers: Sequence[Layer]) -> Plot:
    y = {"title": "share of attention"}
    plot = layers_plot(results, head_panels(layers, SCORES), layers, "Attention heads", y)
    return plot.explained(
        "Each line is one attention head during training, and each panel one layer of one run.",
        "Near 1, the head puts all of its attention where that score looks for it.",
        marks(results, plot),
    )


def layers_plot(
    results: Results, canvas: Canvas, layers: Sequence[Layer], title: str, y: Mapping[str, Any]
) -> Plot:
    x, columns = step_axis(results), canvas.columns
    lines = (
        Line(panel, INK, [layers[panel // columns].run]) for panel in range(len(canvas.panels))
    )
    captions = [caption(results), *dict.fromkeys(layer.note for layer in layers if layer.note)]
    return canvas.plot(title, captions, x, mark_interventions(canvas, lines, x, y))


def models(results: Results, probe: str) -> list[Model]:
    """For each cell, one run that has the scores of `heads`, or of `ablations`."""
    sweep, scored = results.manifest.sweep, runs_with_heads(results, probe)
    task, found = sweep.task, []
    for cell, budget in budgets(sweep, cells_of(results)).items():
        runs = [run for run in budget.runs(cell) if run.row["run_id"] in scored]
        picked = [each.run for each in pick(task, runs, task.icl, "peak", budget.steps)]
        for run in (picked or runs)[:1]:
            own = results.heads.filter(pc.field("run_id") == run.row["run_id"])
            keys = filter(None, [sweep.threshold_key, "seed"])
            name = cell_name(task, cell.settings | {key: run.row[key] for key in keys})
            found.append(Model(run, name, own.sort_by("step").to_pylist()))
    if not found:
        advice = how_to_score(task, probe, "peak") or "This task does not score them."
        raise InputError(f"No head scores are stored. {advice}")
    return found


def asked(shown: Sequence[Model], layers: Iterable[int]) -> list[Layer]:
    numbers = set(layers)
    if found := [layer for model in shown for layer in model.layers(numbers)]:
        return found
    raise InputError(f"layers: give numbers from 0 to {max(each.depth for each in shown) - 1}.")


def scored_layers(shown: Sequence[Model]) -> list[Layer]:
    return [layer for model in shown for layer in _scored_layers(model)]


def _scored_layers(model: Model) -> list[Layer]:
    if model.depth <= MOST_LAYERS:
        return model.layers(range(model.depth))
    kept: list[int] = []
    for column in SCORES:
        peaks: dict[tuple[int, int], float] = {}
        for row in (row for row in model.rows if row[column] is not None):
            head = row["layer"], row["head"]
            peaks[head] = max(float(row[column]), peaks.get(head, -math.inf))
        least = statistics.median(peaks.values()) + _STANDS_OUT
        leading = sorted((head for head in peaks if peaks[head] > least), key=lambda h: -peaks[h])
        kept += list(dict.fromkeys(layer for layer, _ in leading))[:LAYERS_PER_SCORE]
    lead = f"{_STANDS_OUT} above the model's median head"
    if kept:
        note = f"Of {model.depth} layers, it shows some in which a head scores more than {lead}."
        return model.layers(kept, note)
    note = f"{model.name}: no head of its {model.depth} layers stands out, by scoring {lead}."
    return model.layers([0, model.depth - 1], f"{note} The first and last layers are shown.")


def in_sheets(layers: Sequence[Layer]) -> list[list[Layer]]:
    """In groups that each fit a sheet of paper, with a run's layers together."""
    by_run: dict[ScoredRun, list[Layer]] = defaultdict(list)
    for layer in layers:
        by_run[layer.run].append(layer)
    sheets: list[list[Layer]] = []
    for own in by_run.values():
        if not sheets or len(sheets[-1]) + len(own) > MOST_LAYERS:
            sheets.append([])
        sheets[-1] += own
    return sheets


def runs_with_heads(results: Results, probe: str) -> set[str]:
    """The ids of those that have the scores of `heads`, or of `ablations`."""
    filled = results.heads.filter(pc.field(HEAD_COLUMNS[probe]).is_valid())
    return set(filled["run_id"].unique().to_pylist())


def head_panels(layers: Sequence[Layer], columns: Mapping[str, str]) -> Canvas:
    """A row for each layer, a panel for each titled column of the heads table, a colour a head."""
    titles = [f"{title}, {layer.title}" for layer in layers for title in columns.values()]
    canvas = Canvas(titles, len(columns))
    colours = distinct_colours(1 + max(head for layer in layers for head in layer.heads))
    for index, layer in enumerate(layers):
        for head, rows in sorted(layer.heads.items()):
            name, line = f"head {head}", {"color": colours[head], "width": 1.8}
            canvas.legend_entry(name, mode="lines", line=line)
            for offset, column in enumerate(columns):
                stored = [row for row in rows if row[column] is not None]
                canvas.add(
                    index * len(columns) + offset,
                    x=[row["step"] for row in stored],
                    y=[row[column] for row in stored],
                    mode="lines" if len(stored) > 1 else "markers",
                    line=line,
                    legendgroup=name,
                    meta=run_ids([layer.run]),
                    hovertemplate=f"{name}: %{{y:.3f}} at step %{{x:,}}<extra></extra>",
                )
    return canvas
