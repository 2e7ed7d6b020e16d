"""Cutting runs of one shape into packs whose members share their batches.

They do where a pack is made of equally long rows of one seed each: see `runs_to_a_batch`. So the
runs are laid out in such rows, and cut only between the rows, or across all of them.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from orchestrator.worker.job import Assignment

T = TypeVar("T")

_BATCHES_WORTH_A_PACK = 4  # a guess at what a further pack costs, in launches and compiling


def seed_of(member: Assignment) -> int:
    return member.run.settings.seed


def cut_to_fit(members: Sequence[T], at_most: int, seed: Callable[[T], int]) -> list[list[T]]:
    """A row stays whole if it can. Then a pack takes as many rows as fit."""
    packs = []
    for rows in _rectangles(members, seed):
        across = math.ceil(len(rows[0]) / at_most)
        rows_that_fit = at_most // math.ceil(len(rows[0]) / across)
        packs += _tiles(rows, math.ceil(len(rows) / rows_that_fit), across)
    return packs


def cut_for_devices(members: Sequence[T], about: int, seed: Callable[[T], int]) -> list[list[T]]:
    """Into no more packs than that size asks for, of which the largest ends soonest."""
    packs = []
    for rows in _rectangles(members, seed):
        height, width = len(rows), len(rows[0])
        count = math.ceil(height * width / about)
        _, across, between = min(
            # A row's batch is taken to cost as much as one of its runs.
            (math.ceil(height / between) * (math.ceil(width / across) + 1), across, between)
            for between in range(1, min(height, count) + 1)
            for across in range(1, min(width, count // between) + 1)
        )
        packs += _tiles(rows, between, across)
    return packs


def _rectangles(members: Sequence[T], seed: Callable[[T], int]) -> list[list[Sequence[T]]]:
    """Rows of unequal lengths stay together, unless that takes too many batches."""
    rows = [list(row) for _, row in itertools.groupby(members, seed)]
    by_length: dict[int, list[Sequence[T]]] = {}
    for row in rows:
        by_length.setdefault(len(row), []).append(row)
    batches = len(members) // math.gcd(*by_length)
    if batches > len(rows) + _BATCHES_WORTH_A_PACK * (len(by_length) - 1):
        return list(by_length.values())
    return [_split_evenly(members, batches)]


def _tiles(rows: Sequence[Sequence[T]], between: int, across: int) -> list[list[T]]:
    return [
        list(itertools.chain(*pieces))
        for band in _split_evenly(rows, between)
        for pieces in zip(*(_split_evenly(row, across) for row in band), strict=True)
    ]


def _split_evenly(items: Sequence[T], count: int) -> list[Sequence[T]]:
    total = len(items)
    return [items[part * total // count : (part + 1) * total // count] for part in range(count)]
