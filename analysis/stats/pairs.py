"""Which cells a claim sets against each other."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from analysis.stats.scored_runs import Cell, in_order
from analysis.stats.wording import cell_name
from analysis.store.layout import cell_of, column_value
from search_spaces.settings.claims import Claim, Side
from search_spaces.settings.run import is_custom, is_model_option
from search_spaces.settings.sweep import CONDITION, Sweep
from search_spaces.settings.task_description import TaskDescription

CLAMPED = {None: "as it trains", True: "with clamps", False: "without clamps"}

_Settings = dict[str, Any]


class Pair(NamedTuple):
    label: str
    cells: Sequence[Cell] = ()  # one for each side of the claim, unless there is an obstacle
    obstacle: str = ""


def pairs(claim: Claim, sweep: Sweep, cells: Sequence[Cell]) -> list[Pair]:
    return [_pair(claim, sweep, cells, *each) for each in paired_settings(claim, sweep)]


def paired_settings(claim: Claim, sweep: Sweep) -> list[tuple[_Settings, _Settings]]:
    """Each cell that the claim is about, with each cell that it is set against."""
    changes = claim.against.where if claim.against else {}
    choices = {key: in_order(values) for key, values in sweep.axes.items()} | claim.of.where
    found = []
    for cell, change in itertools.product(_product(choices), _product(changes)):
        if (pair := (_as_stored(sweep, cell), _as_stored(sweep, cell | change))) not in found:
            found.append(pair)
    # A key that only the second side names leaves the first to range over its other values.
    return [(a, b) for a, b in found if a != b or not _has_one_score(claim)] or found[:1]


def _scored(side: Side) -> tuple[str, ...]:
    return side.probe, side.metric, side.at, side.predictor or "the model", CLAMPED[side.clamped]


def _has_one_score(claim: Claim) -> bool:
    return claim.against is not None and _scored(claim.against) == _scored(claim.of)


def _product(choices: Mapping[str, Sequence[Any]]) -> list[_Settings]:
    stored = ([column_value(key, value) for value in values] for key, values in choices.items())
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*stored)]


def _as_stored(sweep: Sweep, settings: Mapping[str, Any]) -> _Settings:
    """A built-in architecture takes no options, so its runs stand for every value of them."""
    known = sweep.fixed | sweep.conditions.get(settings.get(CONDITION, ""), {}) | dict(settings)
    has_arch = "model.arch" in settings or "model.arch" in sweep.condition_keys
    built_in = has_arch and not is_custom(known["model.arch"])
    return {
        key: None if built_in and is_model_option(key) else value for key, value in settings.items()
    }


def _pair(
    claim: Claim, sweep: Sweep, cells: Sequence[Cell], first: _Settings, second: _Settings
) -> Pair:
    label = _label(sweep.task, claim, first, second)
    if sweep.threshold_key:
        why = "A boundary search chooses its runs by their results, so they decide no claim."
        return Pair(label, obstacle=why)
    sides = []
    for settings in (first, second)[: len(claim.sides)]:
        cell = next((each for each in cells if each.settings == cell_of(sweep, settings)), None)
        runs = [run for run in cell.runs if settings.items() <= run.row.items()] if cell else []
        if cell is None or not runs:
            return Pair(label, obstacle=f"No run has {cell_name(sweep.task, settings)}.")
        sides.append(dataclasses.replace(cell, runs=runs))
    if _has_one_score(claim) and sides[0].runs == sides[1].runs:
        return Pair(label, obstacle="Both sides are the same runs.")
    return Pair(label, sides)


def _label(task: TaskDescription, claim: Claim, first: _Settings, second: _Settings) -> str:
    ours = [cell_name(task, first)]
    if claim.against is None:
        return f"{', '.join(filter(None, [*ours, claim.of.predictor]))} vs chance"
    changed = {key: value for key, value in second.items() if first.get(key, ...) != value}
    theirs = [cell_name(task, changed)] if changed else []
    for own, other in zip(_scored(claim.of), _scored(claim.against), strict=True):
        if own != other:
            ours.append(own)
            theirs.append(other)
    return f"{', '.join(ours)} vs {', '.join(theirs)}"
