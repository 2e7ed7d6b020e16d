"""`python -m orchestrator.status`: a sweep's progress, from its stored files alone."""

import signal
from typing import Annotated

import typer

from orchestrator.terminal.commands import exit_statuses, run_alone


def status(
    out: Annotated[str, typer.Argument(metavar="OUT", help="A sweep's results folder or URI.")],
    watch: Annotated[
        bool, typer.Option("--watch", help="Follow each running run until the sweep stops.")
    ] = False,
) -> None:
    """Show a sweep's progress and failures. Exits with 1 if a run has failed."""
    with exit_statuses():
        from analysis.store.files import Store
        from orchestrator.driver.snapshots import Snapshot, follow
        from orchestrator.errors import storage_errors
        from orchestrator.terminal.text import make_console
        from orchestrator.terminal.watching import describe, show

        store, console = Store.at(out), make_console()
        try:
            with storage_errors(store):
                if watch:
                    show(follow(store), console)
                now = Snapshot.read(store)
        except KeyboardInterrupt as stop:  # the sweep goes on, so there is nothing to say
            raise typer.Exit(128 + getattr(stop, "number", signal.SIGINT)) from None
        for part in describe(now):
            console.print(part)
        if now.failed:
            raise typer.Exit(1)


if __name__ == "__main__":
    run_alone(status)
