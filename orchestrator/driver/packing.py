"""Grouping runs into packs, and their order: a first result early, and no long tail."""

import bisect
import heapq
import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

from analysis.store.layout import RunRow, cell_values
from orchestrator.worker.cutting import cut_for_devices, cut_to_fit, seed_of
from orchestrator.worker.job import Assignment
from search_spaces.settings.run import RunSettings
from search_spaces.settings.sweep import Sweep
from trainers.tasks import data_class

# A transformer's is 1.
_COST_PER_LAYER = {"lstm": 0.6, "rnn": 0.2, "gru": 0.6, "ssm": 2.0, "gla": 1.3, "deltanet": 1.6}
_LATER_BY_AT_MOST = 0.03  # than with the longest packs first


def step_cost(sweep: Sweep, run: RunSettings) -> float:
    """A rough relative cost, used only to order trials and to weigh progress."""
    model = run.model
    layers = _COST_PER_LAYER.get(model.arch, 1) * model.depth * (model.width / 32) ** 2
    return data_class(sweep.task_family).relative_cost(run, layers) * run.batch_size


def shape_of(run: RunSettings) -> Hashable:
    """Runs of one shape differ only in values that are traced."""
    precisions = run.precision, run.matmul_precision
    training = run.optimizer.shape, run.interventions
    return run.problem, run.model, run.batch_size, precisions, training


def forms_packs(asked: int | None, device: str) -> bool:
    """A CPU gains nothing from them."""
    return asked > 1 if asked else device != "cpu"


def pack_size(asked: int | None, device: str, runs: int, slots: int) -> int:
    """Unless asked, as many runs as leave no device idle."""
    return (asked or math.ceil(runs / slots)) if forms_packs(asked, device) else 1


def packs_by_shape(
    assignments: Sequence[Assignment], size: int, strict: bool = True
) -> list[list[Assignment]]:
    """Unless the size is `strict`, a pack may be a little larger, so as to share its batches."""
    by_shape: dict[Hashable, list[Assignment]] = {}
    for assignment in assignments:
        by_shape.setdefault(shape_of(assignment.run.settings), []).append(assignment)
    cut = cut_to_fit if strict else cut_for_devices
    return [pack for members in by_shape.values() for pack in cut(members, size, seed_of)]


def make_packs(
    sweep: Sweep,
    assignments: Sequence[Assignment],
    rows: Mapping[str, RunRow],
    size: int,
    slots: int,
    strict: bool = True,
    formed: Sequence[list[Assignment]] = (),
) -> list[list[Assignment]]:
    """In the order in which they train. Runs that are in packs already `formed` stay so.

    Of the others, those of one shape go together if they are equally far, and then by their seed.
    """

    def by_seed(each: Assignment) -> tuple[int, str, int, str]:
        """Whatever the order in which an adaptive search's cells came to add their runs."""
        cell = repr(cell_values(sweep, rows[each.run.run_id]))
        return seed_of(each), cell, each.run.draw or 0, each.run.run_id

    taken = {run.run_id for pack in formed for run, _ in pack}
    left = [each for each in assignments if each.run.run_id not in taken]
    if size > 1:
        left.sort(key=by_seed)
    left.sort(key=lambda each: -rows[each.run.run_id]["last_step"])
    packs = [*formed, *packs_by_shape(left, size, strict)]
    costs = [
        sum(
            step_cost(sweep, run.settings) * (steps - rows[run.run_id]["last_step"])
            for run, steps in pack
        )
        for pack in packs
    ]
    cells = [cell_values(sweep, rows[pack[0].run.run_id]) for pack in packs]
    return [packs[index] for index in training_order(costs, cells, slots)]


def training_order(costs: Sequence[float], cells: Sequence[Hashable], slots: int) -> list[int]:
    """Whole grid cells, the cheapest first, for as long as the sweep ends hardly later for it.

    The rest follow with the longest first, so that workers end together. A pack that takes over
    half of the sweep's time cannot wait for anything.
    """
    longest_first = sorted(range(len(costs)), key=lambda pack: -costs[pack])
    soonest = makespan([costs[pack] for pack in longest_first], slots)
    urgent = [pack for pack in longest_first if costs[pack] > soonest / 2][: slots - 1]
    by_cell: dict[Hashable, list[int]] = defaultdict(list)
    for pack in longest_first:
        by_cell[cells[pack]].append(pack)
    cheapest_first = sorted(by_cell.values(), key=lambda packs: sum(costs[p] for p in packs))

    def order(early_cells: int) -> list[int]:
        early = [pack for packs in cheapest_first[:early_cells] for pack in packs]
        return list(dict.fromkeys([*urgent, *early, *longest_first]))

    def is_too_late(early_cells: int) -> bool:
        end = makespan([costs[pack] for pack in order(early_cells)], slots)
        return end > soonest * (1 + _LATER_BY_AT_MOST)

    return order(bisect.bisect_left(range(1, len(by_cell) + 1), True, key=is_too_late))


def makespan(costs: Sequence[float], slots: int) -> float:
    """When the last pack ends, if each goes to the first worker that is free."""
    workers = [0.0] * min(slots, len(costs))
    for cost in costs:
        heapq.heapreplace(workers, workers[0] + cost)
    return max(workers, default=0.0)
