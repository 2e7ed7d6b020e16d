"""The list of runs that a sweep stands for, each checked as it is planned."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from search_spaces.errors import InputError
from search_spaces.search.draws import Draw, nearest_valid, rounded
from search_spaces.settings.constraints import (
    DECAY,
    HEADS,
    WARMUP,
    run_conflicts,
    width_unit,
)
from search_spaces.settings.fields import INT32_MAX
from search_spaces.settings.run import MODEL_OPTIONS, PARAMETERS, WIDTH, Past, RunSettings
from search_spaces.settings.start import Parent, relevant_stages
from search_spaces.settings.sweep import GRID, Sweep, as_typed
from search_spaces.settings.widths import with_width
from search_spaces.tasks.lookup import task_conflicts

Proposals = Mapping[str, Sequence[Draw]]  # an adaptive search's draws, by `cell_key`


@dataclass(frozen=True)
class Run:
    run_id: str
    draw: int | None
    settings: RunSettings
    parent: Parent | None = None
    confirms: bool = False  # whether it repeats a picked draw on a fresh seed

    @property
    def first_step(self) -> int:
        return self.parent.step if self.parent else 0


def plan_runs(
    sweep: Sweep, draws: Sequence[Draw], data_fingerprint: str, proposals: Proposals | None = None
) -> list[Run]:
    """Cells × draws × seeds. Runs with equal ids merge into the first."""
    runs: dict[str, Run] = {}
    for cell in sweep.cells():
        own = [*draws, *(proposals.get(cell_key(cell), ()) if proposals else ())]
        for run in runs_of_cell(sweep, cell, own, data_fingerprint):
            runs.setdefault(run.run_id, run)
    return list(runs.values())


def runs_of_cell(
    sweep: Sweep, cell: Mapping[str, Any], draws: Sequence[Draw], data_fingerprint: str
) -> list[Run]:
    if (sized := with_width(sweep, cell)) is None:
        return []
    drawn: list[tuple[int | None, Draw]] = [(None, {})]
    if search := sweep.search:
        drawn = [(index, each | search.pinned) for index, each in enumerate(draws[: search.draws])]
    runs = []
    for index, values in drawn:
        for seed in sweep.seeds_of(cell["seed"], index):
            dotted = sweep.as_trained({**sized, **values, "seed": seed})
            check_run(sweep, dotted, {})
            settings = RunSettings.from_dotted(dotted)
            runs.append(make_run(sweep, settings, index, data_fingerprint))
    return runs


def make_run(sweep: Sweep, settings: RunSettings, draw: int | None, data_fingerprint: str) -> Run:
    """A run has no parent until the driver has found it."""
    start, defaults = sweep.start, sweep.task.options
    parent = start.parents.get(start.key_of(settings, defaults)) if start else None
    return run_from(parent, sweep, settings, draw, data_fingerprint)


def run_from(
    parent: Parent | None, sweep: Sweep, settings: RunSettings, draw: int | None, fingerprint: str
) -> Run:
    """What a run inherits besides its checkpoint is in its id only where it changes the run."""
    content, past = fingerprint, Past()
    if parent:
        content += f" from {parent.digest}"
        if parent.past and sweep.task.reads_data:
            past = relevant_stages(settings.data, fingerprint, parent.past)
        if past:
            content += f" after {len(past)} stages"
        if parent.adam_steps is not None and settings.optimizer.name == "adam":
            content += f" after {parent.adam_steps} steps of Adam"
    if past != settings.past:
        settings = settings.model_copy(update={"past": past})
    confirms = settings.seed in sweep.confirming_seeds
    return Run(settings.run_id(content, sweep.task.options), draw, settings, parent, confirms)


def extreme_runs(sweep: Sweep) -> list[RunSettings]:
    """The corners of what an adaptive search may draw, checked now and not in mid-search."""
    search = sweep.search
    if search is None or not search.adaptive:
        return []
    # Only the number of heads can be wrong between two values that are right.
    decays = (WARMUP, DECAY) if DECAY in search.space else ()
    ends = {
        key: range(int(span.low), int(span.high) + 1) if key == HEADS else (span.low, span.high)
        for key, span in search.space.items()
        if key not in search.pinned
        and (key in decays or not key.startswith(("optimizer.", MODEL_OPTIONS)))
    }
    found = []
    cells = filter(None, (with_width(sweep, cell) for cell in sweep.cells()))
    for cell, corner in itertools.product(cells, itertools.product(*ends.values())):
        drawn = nearest_valid(rounded(dict(zip(ends, corner, strict=True))), sweep, [cell])
        dotted = sweep.as_trained(cell | drawn | search.pinned)
        check_run(sweep, dotted, dict.fromkeys(ends, "search.space"))
        found.append(RunSettings.from_dotted(dotted))
    return found


def cell_key(cell: Mapping[str, Any]) -> str:
    """Names a grid cell in a way that outlasts the growth of the grid."""
    return RunSettings.from_dotted(cell).run_id(str(cell.get(PARAMETERS) or ""))


def check_cells(sweep: Sweep, origins: Mapping[str, str]) -> None:
    """With stand-ins for the values that are yet to be drawn, and are checked again then."""
    space = sweep.search.space if sweep.search else {}
    for name, part in sweep.parts().items():
        own = dict.fromkeys(sweep.conditions[name], f"the condition {name}") if name else {}
        for cell in part.cells():
            stand_ins = {WIDTH: width_unit(sweep, cell), WARMUP: 0, DECAY: INT32_MAX}
            pending = {*space, *[WIDTH] * bool(cell[PARAMETERS])}
            drawn = {key: value for key, value in stand_ins.items() if key in pending}
            check_run(sweep, cell | drawn, {**origins, **own})


def check_run(sweep: Sweep, run: Mapping[str, Any], origins: Mapping[str, str]) -> None:
    """Refuse settings that cannot go together. `origins` says where each key was given."""
    run = {**vars(sweep.schedule), **run}
    for keys, problem in itertools.chain(run_conflicts(sweep, run), task_conflicts(sweep, run)):
        named = [f"{key}={as_typed(run[key])}{_origin_note(sweep, key, origins)}" for key in keys]
        raise InputError(f"{sweep.file}: {' with '.join(named)}: {problem}")


def _origin_note(sweep: Sweep, key: str, origins: Mapping[str, str]) -> str:
    pinned = key in sweep.overrides
    origin = origins.get(GRID + key if key in sweep.grid and not pinned else key, sweep.file)
    return "" if origin == sweep.file else f" (from {origin})"
