"""The numbers behind the progress display and the status command."""

import collections
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from analysis.stats.wording import counted
from analysis.store.layout import RunRow, cell_of
from analysis.store.status import Status, awaits_training, has_ended
from orchestrator.worker.job import Assignment
from search_spaces.settings.run import is_option
from search_spaces.settings.sweep import Sweep, as_typed

_RATE_WINDOW_SECONDS = 1800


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


def complete_cells(sweep: Sweep, rows: Iterable[RunRow]) -> int:
    """How many grid cells have no run left to train."""
    waiting: dict[tuple[Any, ...], bool] = collections.defaultdict(bool)
    for row in rows:
        waiting[tuple(cell_of(sweep, row).values())] |= awaits_training(row)
    return len(waiting) - sum(waiting.values())


def count_done(rows: Iterable[RunRow]) -> int:
    return sum(map(has_ended, rows))


class Countdown:
    """Time left, from the recent rate of work."""

    def __init__(self) -> None:
        self.share_done = 0.0
        self.seconds_left: float | None = None
        self._marks: collections.deque[tuple[float, float]] = collections.deque()

    def mark(self, rows: Sequence[RunRow], costs: Mapping[str, float], to_come: float) -> None:
        """`costs` weighs each run's steps. `to_come` is the work of runs that have no row yet."""
        now, total, done, left = time.monotonic(), to_come, 0.0, to_come
        for row in rows:
            cost = costs[row["run_id"]]
            total += row["steps"] * cost
            done += row["last_step"] * cost
            left += (row["steps"] - row["last_step"]) * cost * awaits_training(row)
        if len(self._marks) == 1 and done <= self._marks[0][1]:
            self._marks.clear()  # starting up and compiling say nothing about the rate
        self._marks.append((now, done))
        while now - self._marks[0][0] > _RATE_WINDOW_SECONDS:
            self._marks.popleft()
        then, before = self._marks[0]
        has_rate = done > before and now - then >= 10
        self.share_done = 1 - left / total
        self.seconds_left = left * (now - then) / (done - before) if has_rate else None


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"
