"""`model.parameters`: which widths a sweep's cells were given, and what it cannot go with.

Counting takes JAX, so the driver finds the widths, and a store keeps them.
"""

from collections.abc import Mapping
from typing import Any

from search_spaces.errors import InputError
from search_spaces.settings.run import PARAMETERS, WIDTH, RunSettings, is_problem_setting
from search_spaces.settings.sweep import Sweep

_SHAPE = ("model.depth", "model.heads", PARAMETERS, WIDTH)
NO_EFFECT = (
    f"{WIDTH}: has no effect, since {PARAMETERS} picks the width. "
    f"Remove it, or set {PARAMETERS} to null."
)


def may_change_size(key: str) -> bool:
    return key.startswith("model.") or is_problem_setting(key)


def size_key(sweep: Sweep, cell: Mapping[str, Any]) -> str:
    """Cells that share it have the same width."""
    values = {key: value for key, value in cell.items() if key not in sweep.searched_keys}
    values |= sweep.search.pinned if sweep.search else {}
    run = RunSettings.from_dotted({k: v for k, v in values.items() if may_change_size(k)})
    return run.run_id(str(run.model.parameters), sweep.task.options)


def with_width(sweep: Sweep, cell: Mapping[str, Any]) -> dict[str, Any] | None:
    """None for a cell of a grown grid that no command has asked for, and so has no runs."""
    if cell[PARAMETERS] is None:
        return dict(cell)
    width = sweep.widths[size_key(sweep, cell)]
    return None if width is None else {**cell, WIDTH: width}


def check_parameters(sweep: Sweep) -> None:
    space = sweep.search.space if sweep.search else {}
    if PARAMETERS not in space and not any(sweep.values_of(PARAMETERS)):
        return
    if WIDTH in sweep.grid or WIDTH in space:
        raise InputError(f"{WIDTH} cannot be varied while {PARAMETERS} picks it. Keep one of them.")
    for key in (key for key in _SHAPE if key in space):
        raise InputError(searched_size(key))
    for name, settings in sweep.conditions.items():
        if WIDTH in settings and any(sweep.under(name).values_of(PARAMETERS)):
            raise InputError(f"conditions.{name}: {NO_EFFECT}")
    if any(WIDTH in side.where for claim in sweep.claims for side in claim.sides):
        raise InputError(f"claims: {PARAMETERS} picks the width, so name it, and not {WIDTH}.")


def searched_size(key: str) -> str:
    return (
        f"search.space.{key}: changes the model's size, and {PARAMETERS} picks one width for all "
        "the runs that a search compares. Put it in the grid instead."
    )
