"""The lines that a score is read against: chance and the task's reference predictors."""

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from analysis.figures.drawing.arrangement import (
    Placed,
)
from analysis.figures.drawing.canvas import CHANCE, Canvas
from analysis.figures.drawing.theme import DASHES, MUTED, distinct_colours, nth
from analysis.stats.scored_runs import ScoredRun, finite
from analysis.stats.wording import predictor_name
from search_spaces.errors import InputError
from search_spaces.settings.task_description import Score, TaskDescription


class Reference(NamedTuple):
    name: str
    dash: str
    colour: str = MUTED


def predictor_reference(task: TaskDescription, name: str) -> Reference:
    """The same in every figure. Several get colours, but not the transformer's."""
    names = list(dict.fromkeys([*task.predictors, name]))
    index = names.index(name)
    colour = distinct_colours(len(names) + 1)[index + 1] if len(task.predictors) > 1 else MUTED
    return Reference(predictor_name(task, name), nth(DASHES[1:-1], index), colour)


def distance_scores(task: TaskDescription, probe: str) -> dict[Score, Reference]:
    targets = {metric: task.metrics[metric].distance_to for metric in task.probes[probe].metrics}
    return {Score(probe, name): predictor_reference(task, to) for name, to in targets.items() if to}


def distances_of(task: TaskDescription, probe: str | None) -> tuple[Score, dict[Score, Reference]]:
    """The probe's own score, by which runs are picked, and its distances."""
    score = task.score(probe or task.icl.probe)
    if predictors := distance_scores(task, score.probe):
        return score, predictors
    raise InputError(f"probe: {score.probe} measures no distance to a reference predictor.")


def references(
    task: TaskDescription, score: Score, runs: Iterable[ScoredRun]
) -> dict[Reference, float]:
    """Medians over `runs`, which differ only where a search draws settings of the data."""
    found: dict[Reference, list[float]] = defaultdict(list)
    for levels in (run.levels(score) for run in runs):
        found[Reference(CHANCE, "dot")].append(levels.chance)
        if levels.constant != levels.chance and not levels.set_by:  # which has its own line
            found[Reference("best constant answer", "2px,7px")].append(levels.constant)
        for name in dict.fromkeys([*task.predictors, *levels.predictors]):
            found[predictor_reference(task, name)].append(levels.predictors.get(name, math.nan))
    return {line: statistics.median(finite(each)) for line, each in found.items() if finite(each)}


def mark_references(
    canvas: Canvas,
    task: TaskDescription,
    placed: Sequence[Placed],
    score: Score,
    along: str = "x",
    but: Collection[Reference] = (),
) -> None:
    """One line in a panel whose conditions share the level, else one in each one's colour."""
    lines: dict[tuple[int, Reference], dict[float, str]] = defaultdict(dict)
    for each in placed:
        for line, level in references(task, score, each.condition.runs).items():
            if line not in but:
                lines[each.panel, line][float(f"{level:.5g}")] = each.colour
    for (panel, line), colours in lines.items():
        for level, own in colours.items():
            colour, in_legend = (own, MUTED) if len(colours) > 1 else (line.colour, line.colour)
            canvas.reference_line(panel, level, colour, along, line.name, line.dash, in_legend)
