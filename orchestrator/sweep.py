"""`python -m orchestrator.sweep`. Heavy imports wait until needed, to keep --help quick."""

import functools
import os
from typing import Annotated

import typer

from orchestrator.terminal.commands import run_alone
from orchestrator.terminal.exits import exit_statuses

_SCALE = "ICL_SWEEP_SCALE"


def run(
    sweep: Annotated[
        str | None,
        typer.Argument(metavar="NAME|FILE.yaml", help="A built-in sweep or a sweep file."),
    ] = None,
    from_store: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="STORE",
            help="Run the runs that a results folder or URI holds: in place, or afresh with --out. "
            "This runs any code of its author's that it carries.",
        ),
    ] = None,
    write_files: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="With --from: only write its sweep file and modules."),
    ] = None,
    scale: Annotated[
        str | None,
        typer.Option(
            metavar="smoke|laptop|desk|paper",
            envvar=_SCALE,
            help="The size of the experiment. Default: laptop.",
        ),
    ] = None,
    data: Annotated[
        str | None,
        typer.Option(
            metavar="gaussian|omniglot|PATH",
            help="The classes to learn. Default: gaussian; omniglot at desk and paper scale.",
        ),
    ] = None,
    sets: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Override a setting or pin a swept one. Repeatable."
        ),
    ] = None,
    confirm: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="After a search, train each picked draw on N fresh seeds, and judge by those.",
        ),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(
            metavar="DIR|URI",
            help="A folder, gs:// or s3:// for the results. Default: SWEEP-SCALE-DATA "
            "in $ICL_SWEEP_OUT_ROOT, or else in results/.",
        ),
    ] = None,
    accept_code: Annotated[
        bool,
        typer.Option(
            "--accept-code", help="Carry on with your changed modules, which give the same results."
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the plan; start and write nothing.")
    ] = False,
    estimate: Annotated[
        bool,
        typer.Option(
            "--estimate", help="A dry run that also times real steps, to predict the cost."
        ),
    ] = False,
    list_sweeps: Annotated[bool, typer.Option("--list", help="List the built-in sweeps.")] = False,
    address: Annotated[
        str | None,
        typer.Option(
            metavar="auto|HOST:PORT",
            envvar="RAY_ADDRESS",
            help="Join a Ray cluster instead of starting one.",
        ),
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(
            metavar="cpu|gpu|tpu",
            help="What to train on. Default: TPUs if Ray has or can start any, then GPUs.",
        ),
    ] = None,
    devices_per_run: Annotated[
        int, typer.Option(min=1, metavar="N", help="Share each batch among this many devices.")
    ] = 1,
    runs_per_trial: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Train this many runs of one shape together."),
    ] = None,
    max_concurrent: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Train at most this many trials at once.")
    ] = None,
    no_dashboard: Annotated[
        bool,
        typer.Option(
            "--no-dashboard",
            envvar="ICL_SWEEP_NO_DASHBOARD",
            help="Start Ray without its dashboard, which is quicker.",
        ),
    ] = False,
) -> None:
    """Run, resume or extend a sweep, then write its report."""
    with exit_statuses():
        from search_spaces.errors import InputError
        from search_spaces.files.loading import built_in_sweeps, load_sweep

        if confirm is not None:
            sets = [f"search.confirm={confirm}", *(sets or ())]
        if list_sweeps:
            for name in built_in_sweeps():
                print(f"{name:<20}{load_sweep(name).description}")
            return
        if write_files is not None:
            _write_files(from_store, write_files, sweep or data or sets or out)
            return
        if from_store is not None:
            if sweep is not None or scale not in (None, os.environ.get(_SCALE)):
                raise InputError("--from: the store has its own sweep and scale. Name neither.")
            from orchestrator.driver.original import Original

            original, resolved = Original.open(from_store, data, sets or (), accept_code)
            load = functools.partial(original.reload, data, sets or ())
        elif sweep is None:
            raise InputError(
                "Name a sweep, such as arch_compare, or a file. --list shows them all."
            )
        else:
            load = functools.partial(load_sweep, sweep, scale or "laptop", data, sets or ())
            original, resolved = None, load()

        from analysis.store.files import Store
        from orchestrator.driver.main_loop import drive
        from orchestrator.driver.planning import default_out, make_plan
        from orchestrator.hosts.placement import SIMULATE, Execution
        from orchestrator.terminal.display import field, make_console
        from orchestrator.terminal.dry_run import print_plan

        place = from_store or default_out(resolved)
        store = Store.at(place if out is None else out)
        planner = functools.partial(
            make_plan, resolved, original=original, accept_code=accept_code, reload=load
        )
        execution = Execution(
            address,
            device and device.lower(),
            runs_per_trial,
            max_concurrent,
            devices_per_run,
            dashboard=not no_dashboard,
            simulate=os.environ.get(SIMULATE) == "1",
        )
        for warning in original.warnings if original else ():
            make_console().print(field("Warning", warning))
        if dry_run or estimate:
            print_plan(planner, store, execution, make_console(), estimate)
        elif drive(planner, store, execution, make_console()):
            raise typer.Exit(1)


def _write_files(store: str | None, folder: str, other_arguments: object) -> None:
    from orchestrator.driver.original import write_files
    from orchestrator.terminal.display import field
    from search_spaces.errors import InputError

    if store is None or other_arguments:
        raise InputError("--write-files: goes with --from STORE, and with nothing else.")
    for path in write_files(store, folder):
        print(field("Wrote", path))


if __name__ == "__main__":
    run_alone(run)
