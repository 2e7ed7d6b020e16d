"""`python -m orchestrator.status`: how far sweeps are, from their stored files alone."""

import signal
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.errors import InputError, storage_errors
from orchestrator.terminal.commands import exit_statuses, run_alone

if TYPE_CHECKING:
    from analysis.store.files import Store


def status(
    folders: Annotated[
        list[str],
        typer.Argument(
            metavar="FOLDER...", help="A sweep's results folder or URI, or a folder of several."
        ),
    ],
    watch: Annotated[
        bool, typer.Option("--watch", help="Follow each running run until the sweep stops.")
    ] = False,
) -> None:
    """Show a sweep's progress, failures and findings, or a line for each of several sweeps. Exits
    with 1 if a run has failed, or one of several cannot be read."""
    with exit_statuses():
        from analysis.store.files import Store
        from analysis.store.scorecard import read_card
        from orchestrator.driver.inventory import stores_in

        given = list(map(Store.at, folders))
        try:
            # A folder without any stands for itself, and is then said to hold none.
            found = [store for each in given for store in list(stores_in(each)) or [each]]
            if len(given) == 1 and not watch and read_card(given[0]):
                is_well = _show_scorecard(given[0], [each for each in found if each != given[0]])
            elif len(given) == 1 and found == given:
                is_well = _show_one(given[0], watch)
            elif watch:
                raise InputError("--watch: follows one sweep. Give its own results folder.")
            else:
                is_well = _list(list(dict.fromkeys(found)))
        except KeyboardInterrupt as stop:  # the sweep goes on, so there is nothing to say
            raise typer.Exit(128 + getattr(stop, "number", signal.SIGINT)) from None
        if not is_well:
            raise typer.Exit(1)


def _show_one(store: "Store", watch: bool) -> bool:
    from orchestrator.driver.snapshots import Snapshot, follow
    from orchestrator.terminal.text import make_console
    from orchestrator.terminal.watching import describe, show

    console = make_console()
    with storage_errors(store):
        if watch:
            show(follow(store), console)
        now = Snapshot.read(store)
    for part in describe(now):
        console.print(part)
    console.print("", *_findings(store), sep="\n")
    return not now.failed


def _findings(store: "Store") -> list[str]:
    from analysis.report.answer import findings
    from analysis.store.results import load
    from orchestrator.terminal.text import field

    with storage_errors(store):
        try:
            return findings(load(store.location))
        except InputError as error:  # a store that has lost files still has its progress
            return [field("Answer", f"not known. {error}")]


def _show_scorecard(folder: "Store", tests: list["Store"]) -> bool:
    from analysis.report.scorecard_tables import terminal_lines
    from analysis.stats.scorecard import load_scorecard
    from orchestrator.terminal.text import make_console

    is_well = not tests or _list(tests)
    with storage_errors(folder):
        scorecard = load_scorecard(folder.location)
    make_console().print("", *terminal_lines(scorecard), sep="\n")
    return is_well and not scorecard.failures


def _list(stores: list["Store"]) -> bool:
    from orchestrator.driver.inventory import Entry
    from orchestrator.terminal.listing import list_stores
    from orchestrator.terminal.text import make_console

    console, entries = make_console(), list(map(Entry.read, stores))
    for line in list_stores(entries):
        console.print(line)
    return not any(each.problem or (each.now and each.now.failed) for each in entries)


if __name__ == "__main__":
    run_alone(status)
