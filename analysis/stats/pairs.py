"""Which cells a claim sets against each other."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from analysis.stats.scored_runs import Cell, in_order
from analysis.stats.wording import (
    cell_name,
    listed,
    metric_name,
    predictor_name,
    setting_name,
    value_name,
)
from analysis.store.layout import cell_of, column_value, condition_of
from search_spaces.settings.claims import Claim, Side
from search_spaces.settings.coverage import (
    Values,
    chosen_ranges,
    chosen_values,
    imposed_values,
    left_out,
    pinned_values,
)
from search_spaces.settings.run import RunSettings, settings_in
from search_spaces.settings.sweep import CONDITION, GRID, Sweep
from search_spaces.settings.task_description import TaskDescription

CLAMPED = {None: "as it trains", True: "with clamps", False: "without clamps"}

_Settings = dict[str, Any]


class Pair(NamedTuple):
    label: str
    cells: Sequence[Cell] = ()  # one for each side of the claim, unless there is an obstacle
    obstacle: str = ""
    absent: Mapping[str, Any] | None = None  # the settings of a side that has no runs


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
    """An architecture's runs stand for every value of a setting that it never reads, and so for
    every condition that differs only in those."""
    arch = sweep.architecture_of(settings)
    stored = {key: None if sweep.trains_once(arch, key) else each for key, each in settings.items()}
    name = settings.get(CONDITION)
    if name in sweep.conditions and any(sweep.trains_once(arch, k) for k in sweep.condition_keys):
        stored[CONDITION] = condition_of(sweep, _run_with(sweep, settings).as_row()) or name
    return stored


def values_stood_for(sweep: Sweep, cell: Cell, key: str) -> list[Any]:
    """Where a figure along a setting shows the cell. That is at several values if its
    architecture was trained once for them all."""
    row = cell.runs[0].row
    keys = sweep.condition_keys if key == CONDITION else [key]
    if key not in sweep.axes or not any(sweep.trains_once(row["model.arch"], k) for k in keys):
        return [row.get(key)]
    choices = {name: in_order(values) for name, values in sweep.axes.items()}
    found = (each[key] for each in _product(choices) if _as_stored(sweep, each) == cell.settings)
    return list(dict.fromkeys(found)) or [row.get(key)]


def _run_with(sweep: Sweep, settings: Mapping[str, Any]) -> RunSettings:
    """One that has these settings, some of which are as their columns hold them."""
    part = sweep.under(settings.get(CONDITION))
    grid = {
        key: [each for each in values if column_value(key, each) == settings.get(key)] or values
        for key, values in part.grid.items()
    }
    first = {key: values[:1] for key, values in grid.items()}
    return RunSettings.from_dotted(part.model_copy(update={"grid": first}).cells()[0])


def _are_copies(sides: Sequence[Cell], unread: Sequence[str]) -> bool:
    """A store of an earlier release may hold a run again for each value of an unread setting."""

    def trained(cell: Cell) -> set[RunSettings]:
        held = (settings_in(run.row).items() for run in cell.runs)
        return {RunSettings.from_dotted({k: v for k, v in e if k not in unread}) for e in held}

    return not trained(sides[0]).isdisjoint(trained(sides[1]))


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
        arch = sweep.architecture_of(settings)
        read = {key: each for key, each in settings.items() if not sweep.trains_once(arch, key)}
        runs = [run for run in cell.runs if read.items() <= run.row.items()] if cell else []
        if cell is None or not runs:
            return Pair(label, obstacle=_why_absent(sweep, claim, settings), absent=settings)
        sides.append(dataclasses.replace(cell, runs=runs))
    if _has_one_score(claim) and sides[0].runs == sides[1].runs:
        return Pair(label, obstacle="Both sides are the same runs.")
    arch, keys = sweep.architecture_of(first), [*sweep.grid, *sweep.condition_keys]
    unread = [k for k in keys if sweep.never_reads(arch, k) and not sweep.trains_once(arch, k)]
    if _has_one_score(claim) and unread and _are_copies(sides, unread):
        why = f"Both sides trained the same model, since {arch} never reads {' or '.join(unread)}."
        return Pair(label, obstacle=why)
    return Pair(label, sides)


def scope_note(sweep: Sweep, claim: Claim) -> str:
    """A claim's words are about its file's sweep, which `--set` can narrow or overrule."""

    def in_words(found: Values) -> str:
        return "; ".join(
            f"{setting_name(sweep.task, key)} {listed([value_name(key, each) for each in values])}"
            for key, values in found.items()
        )

    notes = []
    if chosen := chosen_values(sweep, claim) | pinned_values(sweep):
        notes.append(f"It covers only what `--set` chose: {in_words(chosen)}.")
    if ranges := [setting_name(sweep.task, key) for key in chosen_ranges(sweep)]:
        notes.append(f"`--set` chose where to search for the {listed(ranges)}.")
    if imposed := imposed_values(sweep):
        notes.append(f"`--set` gave every condition {in_words(imposed)}.")
    return " ".join(notes)


def _why_absent(sweep: Sweep, claim: Claim, settings: _Settings) -> str:
    lacking = [
        key
        for key, values in left_out(sweep, claim).items()
        if settings.get(key) in [column_value(key, each) for each in values]
    ]
    flags = [
        f"`--set {key}={typed}`"
        for key, typed in sweep.overrides.items()
        if key.removeprefix(GRID) in lacking or (lacking and key == CONDITION)
    ]
    why = f", because {' and '.join(flags)} left it out" if flags else ""
    why = why or f", because the sweep leaves it out at {sweep.scale} scale" * bool(lacking)
    return f"No run has {cell_name(sweep.task, settings)}{why}."


def _in_words(task: TaskDescription, side: Side) -> tuple[str, ...]:
    """The parts of `_scored`."""
    return (
        task.probes[side.probe].title,
        metric_name(task, side.metric),
        {"peak": "best step", "final": "last step"}[side.at],
        predictor_name(task, side.predictor) if side.predictor else "the model",
        CLAMPED[side.clamped],
    )


def _label(task: TaskDescription, claim: Claim, first: _Settings, second: _Settings) -> str:
    ours = [cell_name(task, first)]
    if claim.against is None:
        ours += [predictor_name(task, claim.of.predictor)] if claim.of.predictor else []
        return f"{', '.join(ours)} vs chance"
    changed = {key: value for key, value in second.items() if first.get(key, ...) != value}
    theirs = [cell_name(task, changed)] if changed else []
    for own, other in zip(_in_words(task, claim.of), _in_words(task, claim.against), strict=True):
        if own != other:
            ours.append(own)
            theirs.append(other)
    return f"{', '.join(ours)} vs {', '.join(theirs)}"
