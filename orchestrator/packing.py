"""Grouping runs into packs, and the order in which packs train."""

from collections.abc import Hashable, Mapping, Sequence

from orchestrator.job import Assignment
from search_spaces.settings import RunSettings

_COST_PER_LAYER = {"transformer": 1.0, "lstm": 0.6, "rnn": 0.2}
_COST_OF_RESNET = 1000.0


def step_cost(run: RunSettings) -> float:
    """A rough relative cost, used only to order trials and to weigh progress."""
    layers = _COST_PER_LAYER[run.model.arch] * run.model.depth * (run.model.width / 32) ** 2
    encoder = 0.2 if run.data.features else _COST_OF_RESNET
    return (layers + encoder) * run.batch_size


def shape_of(run: RunSettings) -> Hashable:
    """Runs of one shape differ only in values that are traced."""
    return run.data, run.model, run.batch_size


def make_packs(
    assignments: Sequence[Assignment], reached: Mapping[str, int], size: int
) -> list[list[Assignment]]:
    """The costliest shapes first, so that workers end together; within a shape, the furthest on."""
    by_shape: dict[Hashable, list[Assignment]] = {}
    for assignment in sorted(
        assignments, key=lambda a: (-step_cost(a.run.settings), -reached[a.run.run_id])
    ):
        by_shape.setdefault(shape_of(assignment.run.settings), []).append(assignment)
    return [
        members[start : start + size]
        for members in by_shape.values()
        for start in range(0, len(members), size)
    ]
