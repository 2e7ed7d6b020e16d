"""Runs by grid cell, and durations, in the words that the display and `status` share."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from analysis.stats.wording import counted
from analysis.store.layout import RunRow
from analysis.store.status import Status, has_ended
from orchestrator.worker.job import Assignment
from search_spaces.settings.run import is_option
from search_spaces.settings.sweep import Sweep, as_typed


class Group(NamedTuple):
    """The runs of one grid cell."""

    label: str
    runs: int
    done: int
    running: int
    diverged: int
    failed: int
    best_icl: float | None


def cell_label(sweep: Sweep, row: RunRow) -> str:
    swept = [key for key, values in sweep.grid.items() if len(values) > 1]
    unused = [key for key in swept if is_option(key) and row.get(key) is None]
    others = [key for key in swept if key not in ("model.arch", *unused)]
    words = [f"{key.rpartition('.')[2]} {as_typed(row.get(key))}" for key in others]
    return ", ".join([row["model.arch"], *words])


def run_label(sweep: Sweep, row: RunRow) -> str:
    draw = "" if row["draw"] is None else f", draw {row['draw']}"
    return f"{cell_label(sweep, row)}{draw}, seed {row['seed']}"


def confirmation_plan(sweep: Sweep, to_confirm: Sequence[Assignment]) -> str:
    seeds = counted(len(sweep.confirming_seeds), "fresh seed")
    steps = sum(steps - run.first_step for run, steps in to_confirm)
    return (
        f"each picked draw trains again on {seeds}: "
        f"up to {counted(len(to_confirm), 'more run')}, of {steps:,} steps in all"
    )


def group_runs(
    sweep: Sweep, rows: Iterable[RunRow], icl: Mapping[str, float | None]
) -> list[Group]:
    by_label: dict[str, list[RunRow]] = collections.defaultdict(list)
    for row in rows:
        by_label[cell_label(sweep, row)].append(row)
    groups, rank = [], sweep.task.metrics[sweep.task.icl.metric].oriented
    for label, members in by_label.items():
        count = collections.Counter(row["status"] for row in members)
        scores = (icl.get(row["run_id"]) for row in members if row["status"] != Status.DIVERGED)
        groups.append(
            Group(
                label,
                runs=len(members),
                done=count_done(members),
                running=count[Status.RUNNING] + count[Status.INTERRUPTED],
                diverged=count[Status.DIVERGED],
                failed=count[Status.FAILED],
                best_icl=max((each for each in scores if each is not None), key=rank, default=None),
            )
        )
    return groups


def count_done(rows: Iterable[RunRow]) -> int:
    return sum(map(has_ended, rows))


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"
