"""The ways a sweep stops early, other than bad input."""

import contextlib
import os
import traceback
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from search_spaces.errors import InputError as InputError  # the package exports both from here
from search_spaces.errors import SweepError as SweepError
from search_spaces.errors import describe_error

if TYPE_CHECKING:
    from analysis.store.files import Store
    from analysis.store.layout import RunRow

_BLAME = "It was raised by run"


class RayLost(SweepError):
    """Ray or Tune failed in a way that starting them afresh may mend."""


class WorkerLost(RuntimeError):
    """This worker cannot go on, through no fault of its runs. Tune replaces it."""

    def __init__(self, reason: str, nodes: Iterable[str] = ()) -> None:
        super().__init__(reason)
        self.nodes = frozenset(nodes)  # other hosts that it needed, whose loss would explain it


def in_full(error: BaseException) -> str:
    """A traceback whose last line names the error, since that line is shown. JAX adds notes."""
    text, summary = "".join(traceback.format_exception(error)).rstrip(), describe_error(error)
    return text if text.endswith(summary) else f"{text}\n{summary}"


def describe_failure(row: "RunRow") -> str:
    last_line = row["error"].strip().rpartition("\n")[2]
    return f"run {row['run_id']}: {last_line}"


def blame_runs(error: Exception, run_ids: Iterable[str]) -> None:
    """For an error that goes on to the user, and that is not the store's even if an `OSError`."""
    error.add_note(f"{_BLAME} {', '.join(run_ids)}.")


@contextlib.contextmanager
def storage_errors(store: "Store") -> Iterator[None]:
    """Tell a failure of the store, which stops the sweep, from a failure of one run."""
    try:
        yield
    except OSError as error:
        if any(note.startswith(_BLAME) for note in getattr(error, "__notes__", ())):
            raise
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise SweepError(
            f"{store.location}: cannot use the results folder: {cause}. What is stored is intact; "
            "fix the cause and run the same command again."
        ) from None
