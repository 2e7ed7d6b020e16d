"""Finding the width that comes nearest to `model.parameters`, by counting the model's weights."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from analysis.store.files import Store
from orchestrator.driver import own_code
from orchestrator.driver.ledger import parameter_count
from orchestrator.errors import storage_errors
from search_spaces.errors import InputError, describe_error, errors_from
from search_spaces.search.draws import nearest_valid, rounded
from search_spaces.settings.constraints import width_unit
from search_spaces.settings.run import (
    LARGEST_SIZE,
    NARROWEST,
    PARAMETERS,
    WIDTH,
    RunSettings,
    is_custom,
)
from search_spaces.settings.sweep import Sweep, as_typed
from search_spaces.settings.widths import (
    check_parameters,
    may_change_size,
    searched_size,
    size_key,
    with_width,
)
from search_spaces.user_code.importing import UserCode
from trainers.task_data import TaskData
from trainers.tasks import task_of

TOLERANCE = 0.1
_FIRST_TRIED = 32
_NEIGHBOURS = 8
_MULTIPLES = (*range(6, 33, 2), 48, 64, 96, 128, 256)  # that a module may ask of its width

Widths = Mapping[str, int | None]


def with_widths(sweep: Sweep, known: Widths, code: UserCode, data: TaskData) -> Sweep:
    """A width that a store knows stays. `checks.py` refuses an edit that it would no longer fit."""
    cells = {size_key(sweep, cell): cell for cell in sweep.cells() if cell[PARAMETERS]}
    widths = {
        key: known[key] if key in known else _width_of(sweep, cell, code, data)
        for key, cell in cells.items()
    }
    return sweep.model_copy(update={"widths": widths})


def reused_widths(sweep: Sweep, fingerprint: str, reuse: Sequence[str]) -> Widths:
    """Those that other stores found for built-in models, which are slow to count and only copied.
    A user's code may differ there, and so may its size."""

    def has_one_size(each: Sweep) -> bool:
        return not (is_custom(each.task_name) or any(map(may_change_size, each.searched_keys)))

    cells = (c for c in sweep.cells() if c[PARAMETERS] and not is_custom(c["model.arch"]))
    keys = {size_key(sweep, cell) for cell in cells} if has_one_size(sweep) else set()
    found: dict[str, int] = {}
    for store in map(Store.at, reuse if keys else ()):
        with storage_errors(store):
            other = store.read_manifest()
        if other and other.data_fingerprint == fingerprint and has_one_size(other.sweep):
            found |= {k: width for k, width in other.sweep.widths.items() if width and k in keys}
    return found


def covering(whole: Sweep, known: Widths) -> Sweep:
    """`whole`, the sweep that covers a store, with the widths of all its cells that have runs."""
    keys = (size_key(whole, cell) for cell in whole.cells() if cell[PARAMETERS])
    whole = whole.model_copy(update={"widths": {key: known.get(key) for key in keys}})
    if whole.widths:
        with errors_from(whole.file):
            check_parameters(whole)
            _check_distinct(whole)
    return whole


def _check_distinct(sweep: Sweep) -> None:
    """Equal runs merge, so the second of two such cells would have none."""
    counts: dict[str, int | None] = {}
    for cell in filter(None, (with_width(sweep, each) for each in sweep.cells())):
        run = RunSettings.from_dotted(sweep.as_trained(cell))
        first = counts.setdefault(run.run_id(""), cell[PARAMETERS])
        if first != cell[PARAMETERS]:
            raise InputError(
                f"{PARAMETERS}: {as_typed(first)} and {as_typed(cell[PARAMETERS])} both give "
                f"{cell['model.arch']} the width {cell[WIDTH]}, so their runs would be the same. "
                "Choose counts that lie further apart."
            )


def _width_of(sweep: Sweep, cell: Mapping[str, Any], code: UserCode, data: TaskData) -> int:
    """It has to be the same at both ends of what a search may draw."""
    space, pinned = (sweep.search.space, sweep.search.pinned) if sweep.search else ({}, {})
    keys = list(filter(may_change_size, sweep.searched_keys))
    found: dict[tuple[float, ...], int] = {}
    for corner in itertools.product(*((space[key].low, space[key].high) for key in keys)):
        drawn = nearest_valid(rounded(dict(zip(keys, corner, strict=True))), sweep, [cell])
        values = sweep.as_trained({**cell, **drawn, **pinned})
        unit = width_unit(sweep, values)
        run = RunSettings.from_dotted(values)
        with own_code.running(code, sweep.file):
            data.check([run], sweep.file)
            found[corner] = _nearest_width(run, unit, data)
    for (one, width), (other, another) in itertools.combinations(found.items(), 2):
        apart = [key for key, a, b in zip(keys, one, other, strict=True) if a != b]
        if len(apart) == 1 and width != another:
            raise InputError(f"{sweep.file}: {searched_size(apart[0])}")
    return min(found.values())


def _nearest_width(run: RunSettings, unit: int, data: TaskData) -> int:
    model, refusals = run.model, dict[int, Exception]()
    assert model.parameters is not None
    target = model.parameters
    task_of(run, data)  # whose errors are not about a width

    def count(width: int) -> int | None:
        sized = run.model_copy(update={"model": model.model_copy(update={"width": width})})
        try:
            return parameter_count(sized, data)
        except Exception as error:
            if not (is_custom(model.arch) or is_custom(run.task.name)):
                raise
            refusals[width] = error
            return None

    allowed = range(math.ceil(NARROWEST / unit) * unit, LARGEST_SIZE + 1, unit)
    if not (nearest := either_side(count, allowed, target)):
        width, error = next(iter(refusals.items()))
        raise InputError(
            f"{PARAMETERS}: {model.arch} could not be built at any of {len(refusals)} widths from "
            f"{min(refusals)} to {max(refusals)}. At {width} it raised {describe_error(error)}"
        ) from error
    best = min(nearest, key=lambda width: abs(nearest[width] - target))
    if not is_near(nearest[best], target):
        counts = " and ".join(f"{each:,} at width {width}" for width, each in nearest.items())
        fix = f" The width has to be a multiple of {unit}; fewer model.heads allow finer steps."
        raise InputError(
            f"{PARAMETERS}: no width gives {model.arch} within {TOLERANCE:.0%} of {target:,} "
            f"parameters. The nearest it has: {counts}. Set {PARAMETERS} to such a count."
            + fix * (unit > 2)
            + f" It raised an error at {len(refusals)} other widths." * bool(refusals)
        )
    return best


def is_near(count: int, target: int) -> bool:
    return abs(count - target) <= TOLERANCE * target


def either_side(count: Callable[[int], int | None], allowed: range, target: int) -> dict[int, int]:
    """The counts next below and above `target`, by width. `count` is None where it is refused."""
    counts: dict[int, int] = {}
    left, guess = set(allowed), float(_FIRST_TRIED)
    while True:
        for width in _worth_trying(left, guess):
            left.remove(width)
            if (found := count(width)) is not None:
                break
        else:
            break
        counts[width] = found
        left = {each for each in left if (each > width) == (found < target)}
        guess = _next_guess(list(counts.items())[-2:], target)
    below = sorted(width for width in counts if counts[width] < target)
    return {width: counts[width] for width in below[-1:] + sorted(counts.keys() - below)[:1]}


def _worth_trying(widths: set[int], guess: float) -> list[int]:
    """The nearest first. Each try traces the model, so further out only round ones are tried."""
    near = sorted(widths, key=lambda each: (abs(each - guess), each))
    rounder = {next((each for each in near if each % unit == 0), None) for unit in _MULTIPLES}
    return near[:_NEIGHBOURS] + [each for each in near[_NEIGHBOURS:] if each in rounder]


def _next_guess(latest: list[tuple[int, int]], target: int) -> float:
    """The root of a count is nearly a straight line in the width."""
    (before, earlier), (width, count) = [(0, 0), *latest][-2:]
    slope = (count**0.5 - earlier**0.5) / (width - before)
    return float(width + (target**0.5 - count**0.5) / max(slope, 0.01))
