"""The console, and the words and tables that the commands share."""

import collections
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from analysis.stats.wording import counted
from analysis.store.layout import RunRow
from analysis.store.status import Status, has_ended
from orchestrator.worker.job import Assignment
from search_spaces.printing import printable
from search_spaces.settings.sweep import CONDITION, Sweep, as_typed


class _Console(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        """Every string comes this way, in a table's cell too."""
        return super().render_str(printable(text), **options)

    def on_broken_pipe(self) -> None:
        self.quiet = True  # a reader that went away is no reason to stop training


def make_console(*, plain: bool = False) -> Console:
    """Users' names and paths are printed as they are, on one line. A `plain` one is never taken for
    a terminal, as Jupyter's output would be for asking for colour."""
    console = _Console(
        file=sys.stdout,  # the present one, since a user's prints may be intercepted later
        force_terminal=False if plain else None,
        force_jupyter=False,
        markup=False,
        emoji=False,
        highlight=False,
        soft_wrap=True,
    )
    if not console.is_terminal:
        console.width = 1000
    return console


def field(name: str, value: object) -> str:
    return f"{name:<10} {printable(value)}"


def cell_label(sweep: Sweep, row: RunRow) -> str:
    swept = [key for key, values in sweep.grid.items() if len(values) > 1]
    unused = [key for key in swept if sweep.trains_once(row["model.arch"], key)]
    others = [key for key in swept if key not in ("model.arch", *unused)]
    words = [f"{key.rpartition('.')[2]} {as_typed(row.get(key))}" for key in others]
    names = [row[CONDITION]] if row.get(CONDITION) else []
    names += [row["model.arch"]] if "model.arch" in swept or not names else []
    return ", ".join([*names, *words])


def run_label(sweep: Sweep, row: RunRow) -> str:
    draw = "" if row["draw"] is None else f", draw {row['draw']}"
    return f"{cell_label(sweep, row)}{draw}, seed {row['seed']}"


def confirmation_plan(sweep: Sweep, to_confirm: Sequence[Assignment]) -> str:
    seeds = counted(len(sweep.confirming_seeds), "fresh seed")
    steps = sum(steps - run.first_step for run, steps in to_confirm)
    return (
        f"the best hyperparameters train again on {seeds}: up to "
        f"{counted(len(to_confirm), 'more run')}, of {steps:,} steps in all"
    )


def cells_table(
    sweep: Sweep, rows: Iterable[RunRow], icl: Mapping[str, float | None], running: str = "running"
) -> Table:
    """A line for each grid cell, with the best of its runs' latest ICL scores."""
    task, by_label = sweep.task, collections.defaultdict[str, list[RunRow]](list)
    for row in rows:
        by_label[cell_label(sweep, row)].append(row)
    metric = task.metrics[task.icl.metric]
    best_is = "highest" if metric.better == "higher" else "lowest"
    table = numbers_table([""], ["done", running, "diverged", "failed", f"{best_is} score"])
    table.caption = f"{task.probes[task.icl.probe].title}: {metric.title or task.icl.metric}"
    for label, members in by_label.items():
        count = collections.Counter(row["status"] for row in members)
        unended = count[Status.RUNNING] + count[Status.INTERRUPTED]
        counts = (str(n or "") for n in (unended, count[Status.DIVERGED], count[Status.FAILED]))
        scores = (icl.get(row["run_id"]) for row in members if row["status"] != Status.DIVERGED)
        best = max((each for each in scores if each is not None), key=metric.oriented, default=None)
        done = f"{count_done(members)}/{len(members)}"
        table.add_row(label, done, *counts, "" if best is None else f"{best:.3f}")
    return table


def numbers_table(labels: Sequence[str], numbers: Sequence[str]) -> Table:
    """With these headings, for columns of words and then of numbers."""
    table = Table(
        *labels, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, caption_justify="right"
    )
    for heading in numbers:
        table.add_column(heading, justify="right")
    return table


def count_done(rows: Iterable[RunRow]) -> int:
    return sum(map(has_ended, rows))


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"
