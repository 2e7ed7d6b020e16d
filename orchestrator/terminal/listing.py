"""What `status` shows of several stores: a line for each."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence

from analysis.store.status import Status
from orchestrator.driver.inventory import Entry
from orchestrator.terminal.sizes import file_size
from orchestrator.terminal.text import count_done
from orchestrator.terminal.watching import state_in_brief
from search_spaces.addresses import without_options
from search_spaces.printing import one_line, printable

_HEADINGS = "store", "size", "runs done", "state", "verdicts", "sweep"
_NUMBERS = "size", "runs done"


def list_stores(entries: Sequence[Entry]) -> Iterator[str]:
    """Plain columns, since a table would fold a store over several lines of a narrow screen."""
    rows = [_HEADINGS, *([printable(cell) for cell in _cells(each)] for each in entries)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(_HEADINGS, row, widths, strict=True)
        padded = ((c.rjust if head in _NUMBERS else c.ljust)(width) for head, c, width in cells)
        yield "  ".join(padded).rstrip()
    if problems := [each for each in entries if each.problem]:
        yield ""
        yield from (f"{_name(each)}: {one_line(str(each.problem))}" for each in problems)


def _cells(entry: Entry) -> list[str]:
    first = [_name(entry), "" if entry.size is None else file_size(entry.size)]
    if (now := entry.now) is None:
        return [*first, "", "cannot be read", "", ""]
    state = [state_in_brief(now), *["published"] * entry.is_published]
    for status in (Status.FAILED, Status.DIVERGED):
        if count := sum(row["status"] == status for row in now.rows):
            state.append(f"{count:,} {status}")
    done = f"{count_done(now.rows):,}/{now.total:,}"
    return [*first, done, ", ".join(state), _verdicts(entry), now.manifest.sweep.caption()]


def _verdicts(entry: Entry) -> str:
    if entry.verdicts is None:
        return "cannot be read"
    outcomes = Counter(verdict.outcome for verdict in entry.verdicts).most_common()
    provisional = " (provisional)" * any(verdict.provisional for verdict in entry.verdicts)
    return (", ".join(f"{n} {outcome}" for outcome, n in outcomes) or "no claims") + provisional


def _name(entry: Entry) -> str:
    return without_options(entry.store.location).removeprefix(os.path.join(os.getcwd(), ""))
