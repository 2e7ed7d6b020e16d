"""`python -m orchestrator.drop`: forgetting runs, or deleting old checkpoints."""

from typing import Annotated

import typer

from orchestrator.terminal.commands import exit_statuses, run_alone
from search_spaces.errors import InputError


def drop(
    out: Annotated[str, typer.Argument(metavar="OUT", help="A sweep's results folder or URI.")],
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RUN]...", help="A run's id, or its first few characters."),
    ] = None,
    checkpoints: Annotated[
        bool,
        typer.Option(
            "--checkpoints",
            help="Keep the runs, and delete all checkpoints but each run's last. With RUN, do "
            "so only for those runs.",
        ),
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Forget runs, so that they train again, or delete old checkpoints. It asks first."""
    with exit_statuses():
        from analysis.store import layout, lock
        from analysis.store.files import Store
        from analysis.store.scorecard import each_test, read_card, scorecard_around
        from orchestrator.driver.dropping import carry_out, consequences, plan_drop
        from orchestrator.errors import storage_errors
        from orchestrator.terminal.dropping import describe_drop
        from orchestrator.terminal.sizes import file_size
        from orchestrator.terminal.text import field, make_console

        store, say = Store.at(out), make_console().print
        if not (runs or checkpoints):
            raise InputError("Say what to drop: the ids of runs, or --checkpoints.")
        with storage_errors(store):
            if read_card(store):
                raise InputError(
                    f"{store.location}: is a scorecard, with a results folder for each test. Give "
                    f"one of those, such as {each_test(store)[0].store.location}."
                )
            lock.refuse_if_held(store, lambda why: say(field("Waiting", why)))
            planned = plan_drop(store, runs or (), checkpoints)
            if not planned.files:
                say("Nothing to delete: there are no old checkpoints.")
                return
            for line in describe_drop(planned):
                say(line)
            for warning in consequences(planned, store):
                say(field("Warning", warning))
            if not (yes or _is_confirmed()):
                say("Nothing was deleted.")
                raise typer.Exit(1)
            # Only now, so that a question which nobody answers holds up no sweep.
            with lock.hold(store) as token:
                if plan_drop(store, runs or (), checkpoints) != planned:
                    raise InputError(
                        f"{store.location}: changed meanwhile, so nothing was deleted. "
                        "Run the command again."
                    )
                if scorecard := scorecard_around(store) if planned.forgets else None:
                    scorecard.delete(layout.REPORT)  # it would rank by runs that are gone
                carry_out(planned, lock.Writer(store, token))
                say(field("Deleted", file_size(planned.size)))
                if planned.forgets:
                    from analysis.report.pages import write_report  # slow to import

                    say(field("To train", store.carry_on_command))
                    write_report(store)
                    say(field("Report", store.describe(layout.REPORT)))
                if scorecard:
                    from analysis.report.scorecard_page import write_scorecard_page

                    write_scorecard_page(scorecard)
                    say(field("Scorecard", scorecard.describe(layout.REPORT)))


def _is_confirmed() -> bool:
    try:
        return input("This cannot be undone. Delete? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        raise InputError(
            "Nobody answered, so nothing was deleted. In a script, add --yes."
        ) from None


if __name__ == "__main__":
    run_alone(drop)
