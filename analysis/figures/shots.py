"""A trained model's score against the number of shots in its context."""

import math
import os
import shlex
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from analysis.figures import captions
from analysis.figures.drawing.arrangement import (
    Keys,
    arrange_as_asked,
    caption,
)
from analysis.figures.drawing.axes import Scale, value_range
from analysis.figures.drawing.lines import chosen_score, hover, over_seeds
from analysis.figures.drawing.plot import Plot
from analysis.figures.drawing.theme import escaped
from analysis.stats.picking import Pick, budgets, pick
from analysis.stats.scored_runs import cells_of
from analysis.stats.wording import metric_name, score_name
from analysis.store.results import Results
from search_spaces.errors import InputError

_TRAINED = "context of training"

Rows = dict[tuple[str, int, int], dict[str, Any]]  # by run, step and shots


class Variation(NamedTuple):
    probe: str
    ways: int
    data: str | None  # None is the sweep's own

    def __str__(self) -> str:
        return f"{self.ways} ways" + (f", on {PurePath(self.data).stem}" if self.data else "")


def variations(results: Results) -> list[Variation]:
    """Those that `evaluate` has stored. The sweep's own probe, ways and data come first."""
    sweep = results.manifest.sweep
    usual = Variation(sweep.task.icl.probe, sweep.schedule.eval_ways, None)
    stored = results.shots.group_by(list(Variation._fields)).aggregate([]).to_pylist()
    found = (Variation(**row) for row in stored)
    return sorted(found, key=lambda each: (each != usual, each.data or "", each.probe, each.ways))


def by_shots(
    results: Results,
    probe: str | None = None,
    metric: str | None = None,
    *,
    ways: int | None = None,
    data: str | os.PathLike[str] | None = None,
    colour: Keys = None,
    panel: Keys = None,
) -> Plot:
    """The score at the last step against shots, as `evaluate --shots` has stored it.

    `data` is the path or the name of an `--other-data`.
    """
    sweep = results.manifest.sweep
    task, score = sweep.task, chosen_score(results, probe, metric)
    variation = _chosen(results, score.probe, ways, data)
    wanted = variation._asdict() | {"metric": score.metric}
    own = (row for row in results.shots.to_pylist() if wanted.items() <= row.items())
    rows: Rows = {(row["run_id"], row["step"], row["shots"]): row for row in own}
    scale = Scale.of("shots", sorted({shots for _, _, shots in rows}))
    x = np.array(scale.coordinates(scale.places))
    chance = float(np.median([row["chance"] for row in rows.values()]))

    canvas, placed, legend = arrange_as_asked(results, colour, panel)
    given, shown, notes = budgets(sweep, cells_of(results)), [], dict[str, None]()
    for each in placed:
        budget = given[each.cell]
        picks = pick(task, budget.runs(each.cell), task.icl, "final", budget.steps)
        table = np.array([_values(rows, one, scale.values, chance) for one in picks], float)
        notes |= dict.fromkeys(budget.notes)
        canvas.reference_line(each.panel, chance)
        if not picks or np.isnan(table).any():
            notes["Some runs have no such scores at their last step, and are left out."] = None
        if not picks:
            continue
        _, mean, sd, count = over_seeds(x, table)
        spread = " ± %{customdata[1]:.2~g} over %{customdata[2]} seeds" if len(picks) > 1 else ""
        canvas.add(
            each.panel,
            x=x,
            y=mean,
            error_y={"array": sd, "thickness": 1.5, "width": 0, "visible": bool(sd.any())},
            customdata=np.column_stack([scale.values, sd, count]),
            **hover(
                f"<b>{escaped(each.name)}</b><br>%{{y:.4~g}}{spread}<br>shots %{{customdata[0]}}"
            ),
            mode="lines+markers",
            line={"color": each.colour, "width": 2.2},
            legendgroup=each.name,
            meta=[one.run.row["run_id"] for one in picks],
        )
        shown += mean.tolist()
        trained = each.cell.runs[0].row["data.context"] / variation.ways
        if scale.values[0] <= trained <= scale.values[-1]:
            [place] = scale.coordinates([scale.place(trained)])
            canvas.reference_line(each.panel, place, along="y", name=_TRAINED, dash="dash")

    what = f"final {metric_name(task, score.metric)}"
    y = {"title": what, **value_range(task.metrics[score.metric], shown, [chance])}
    across = scale.axis(task) | {"title": "shots (examples of each class in the context)"}
    title = f"{score_name(task, score)} by shots: {variation}"
    plot = canvas.plot(title, [caption(results), " ".join(notes)], across, y, legend)
    return plot.explained(
        captions.plotted(task, score, f"at the last step, with {variation.ways} classes (ways)"),
        captions.stands_for("point", captions.BAR, results),
        _TRAINED in captions.keys_of(plot)
        and "At the upright dashed line, the context is as long as in training.",
        captions.marks(results, plot),
    )


def _values(rows: Rows, one: Pick, shots: Sequence[int], chance: float) -> list[float]:
    if not one.measured:
        return [chance] * len(shots)
    found = (rows.get((one.run.row["run_id"], one.step, count), {}) for count in shots)
    return [row.get("value", math.nan) for row in found]


def _chosen(
    results: Results, probe: str, ways: int | None, data: str | os.PathLike[str] | None
) -> Variation:
    stored, name = variations(results), None if data is None else os.fspath(data)
    for each in stored:
        names = [each.data, PurePath(each.data).stem, PurePath(each.data).name] if each.data else []
        fits_data = name in names or os.path.abspath(name) in names if name else not names
        if each.probe == probe and ways in (None, each.ways) and fits_data:
            return each
    flags = f" --probe {probe}" + f" --ways {ways}" * bool(ways)
    flags += f" --other-data {shlex.quote(name)}" if name else ""
    out, has = shlex.quote(results.location or "OUT"), [f"{v.probe}, {v}" for v in stored]
    raise InputError(
        f"No such scores by shots are stored{''.join(f'; there is {each}' for each in has)}. Score "
        f"them with `icl-sweep evaluate {out} --shots 1,2,4,8{flags}`."
    )
