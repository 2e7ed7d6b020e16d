"""`python -m orchestrator.evaluate`: new probes on stored checkpoints."""

from typing import Annotated

import typer

from orchestrator.terminal.commands import exit_statuses, run_alone


def evaluate(
    out: Annotated[str, typer.Argument(metavar="OUT", help="A sweep's results folder or URI.")],
    probe: Annotated[
        list[str] | None,
        typer.Option(
            metavar="flip|ciwl|heads|ablations|MODULE:NAME",
            help="The probe to score. With --shots, --ways or --other-data, it is the probe "
            "that they vary. Repeatable.",
        ),
    ] = None,
    shots: Annotated[
        list[str] | None,
        typer.Option(metavar="N,N,...", help="Score ICL with this many examples of each class."),
    ] = None,
    ways: Annotated[
        list[str] | None,
        typer.Option(metavar="N,N,...", help="Score ICL with this many classes in the context."),
    ] = None,
    other_data: Annotated[
        str | None,
        typer.Option(metavar="gaussian|omniglot|PATH", help="Score ICL on this data's classes."),
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="PATH", help="Where the sweep's data is, if it has moved.")
    ] = None,
    replace: Annotated[
        bool,
        typer.Option(
            "--replace",
            help="Delete the earlier scores of your own probe, or on --other-data, if its "
            "sequences have changed.",
        ),
    ] = False,
) -> None:
    """Score every stored checkpoint on further probes, on this machine, and rebuild the report."""
    with exit_statuses():
        from analysis.store.files import Store
        from analysis.store.layout import REPORT
        from orchestrator.errors import storage_errors
        from orchestrator.terminal.text import field, make_console
        from search_spaces.errors import InputError
        from search_spaces.settings.run import read_probe

        store, say = Store.at(out), make_console().print

        def warn(why: str) -> None:
            say(field("Warning", why))

        names = list(dict.fromkeys(map(read_probe, probe or ())))
        varied = _counts("shots", shots), _counts("ways", ways), other_data
        if not (names or any(varied)):
            raise InputError("Say what to score, such as --probe flip or --shots 1,2,4.")
        with storage_errors(store):
            from analysis.report.pages import write_report
            from orchestrator.reopen.added_scores import Variations, add_probes, add_variations

            if any(varied):
                added = add_variations(store, Variations(names, *varied), data, warn, replace)
            else:
                added = add_probes(store, names, data, warn, replace)
            write_report(store)
        new = f"{added:,} new pairs of a checkpoint and a probe"
        say(
            field(
                "Scored",
                new
                if added
                else "nothing new: everything that can be scored already has its scores",
            )
        )
        say(field("Report", store.describe(REPORT)))


def _counts(flag: str, given: list[str] | None) -> list[int]:
    from search_spaces.errors import InputError
    from search_spaces.files.keys import check_value

    words = [word for text in given or () for word in text.strip("[]").replace(",", " ").split()]
    try:
        return sorted({check_value(f"eval_{flag}", word) for word in words})
    except InputError as error:
        raise InputError(f"--{str(error).removeprefix('eval_')}. Give them as 2,4,8.") from None


if __name__ == "__main__":
    run_alone(evaluate)
