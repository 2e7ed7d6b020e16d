"""Whether a sweep has finished, and if not, why and how it carries on."""

from typing import Literal, NamedTuple

from analysis.stats.commands import Commands
from analysis.stats.confirmation import is_complete
from analysis.stats.scored_runs import all_runs, cells_of
from analysis.stats.wording import counted
from analysis.store.files import Store
from analysis.store.live import read_live
from analysis.store.results import Results
from analysis.store.status import Status, awaits_training, has_ended


class Unfinished(NamedTuple):
    kind: Literal["running", "stopped", "failed", "unconfirmed"]
    heading: str
    text: str
    action: str  # what `command` does
    command: str
    seconds_left: float | None = None


def unfinished(results: Results) -> Unfinished | None:
    sweep, cells, commands = results.manifest.sweep, cells_of(results), Commands(results)
    if is_complete(sweep, cells):
        return None
    rows = [run.row for run in all_runs(results)]
    done = f"{sum(map(has_ended, rows)):,} of {counted(len(rows), 'run')}"
    # Not the lock, which a stopped sweep and `drop` still hold while they write the report.
    live = read_live(Store.at(results.location)) if results.location else None
    if live and live.phase != "reporting":
        action = "To see whether it is still running"
        text = f"{done} had ended, so any number can change."
        return Unfinished("running", "Running", text, action, commands.status(), live.seconds_left)

    failed = [row for row in rows if row["status"] == Status.FAILED]
    if failed and not any(map(awaits_training, rows)):
        error = (failed[0]["error"] or "").strip().rpartition("\n")[2].removesuffix(".")
        text = f"{len(failed):,} of {counted(len(rows), 'run')} failed, so any number can change."
        text += f" The first error was: {error[:300]}." * bool(error)
        action = "Mend the cause. Then, to train the failed runs again"
        return Unfinished("failed", "Failed", text, action, commands.carry_on())
    searching = any(cell.draws_to_come for cell in cells)
    if rows and all(map(has_ended, rows)) and sweep.confirming_seeds and not searching:
        text = "The search has ended, but its best draws have yet to train on fresh seeds."
        return Unfinished("unconfirmed", "Not confirmed", text, "To train them", commands.confirm())
    more = ", and the search had more to add" * searching
    text = f"The sweep is not running. {done} have ended{more}, so any number can change."
    return Unfinished("stopped", "Stopped", text, "To carry on", commands.carry_on())
