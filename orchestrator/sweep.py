"""`python -m orchestrator.sweep`. Heavy imports wait until needed, to keep --help quick."""

from typing import Annotated

import typer

from orchestrator.terminal import options
from orchestrator.terminal.commands import exit_statuses, run_alone


def run(
    sweep: Annotated[
        str | None,
        typer.Argument(metavar="NAME|FILE.yaml", help="A built-in sweep's name, or a sweep file."),
    ] = None,
    from_store: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="STORE",
            help="Take the sweep from this results folder or URI. It carries on there, or trains "
            "afresh with --out. This runs any Python code that is stored with the results.",
        ),
    ] = None,
    write_files: Annotated[
        str | None,
        typer.Option(
            metavar="DIR",
            help="With --from: write the stored sweep file and modules here, and train nothing.",
        ),
    ] = None,
    scale: options.Scale = None,
    data: Annotated[
        str | None,
        typer.Option(
            metavar="gaussian|omniglot|PATH",
            help="The classes of the few-shot task. omniglot is downloaded once. "
            "Default: gaussian, or omniglot at desk and paper scale.",
        ),
    ] = None,
    sets: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Give a key this YAML value, even if the sweep varies it. "
            "A list of values makes a grid. Repeatable.",
        ),
    ] = None,
    confirm: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="After a search, train its best hyperparameters on N fresh seeds, "
            "and rest the verdicts on those.",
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
    reuse: Annotated[
        list[str] | None,
        typer.Option(
            metavar="STORE",
            help="Copy the runs that this results folder or URI already has, instead of "
            "training them. Repeatable.",
        ),
    ] = None,
    accept_code: options.AcceptCode = False,
    dry_run: options.DryRun = False,
    estimate: options.Estimate = False,
    list_sweeps: Annotated[bool, typer.Option("--list", help="List the built-in sweeps.")] = False,
    local: options.Local = False,
    address: options.Address = None,
    device: options.Device = None,
    devices_per_run: options.DevicesPerRun = 1,
    runs_per_trial: options.RunsPerTrial = None,
    max_concurrent: options.MaxConcurrent = None,
    no_dashboard: options.NoDashboard = False,
    plain_kernels: options.PlainKernels = False,
) -> None:
    """Run, resume or extend a sweep, then write its report."""
    with exit_statuses():
        from orchestrator.running import Request, run_request
        from orchestrator.terminal.text import make_console

        request = Request(
            sweep=sweep,
            from_store=from_store,
            write_files=write_files,
            scale=scale,
            data=data,
            sets=sets or (),
            confirm=confirm,
            out=out,
            reuse=reuse or (),
            accept_code=accept_code,
            dry_run=dry_run,
            estimate=estimate,
            list_sweeps=list_sweeps,
            local=local,
            address=address,
            device=device,
            devices_per_run=devices_per_run,
            runs_per_trial=runs_per_trial,
            max_concurrent=max_concurrent,
            no_dashboard=no_dashboard,
            plain_kernels=plain_kernels,
        )
        outcome = run_request(request, make_console(), owns_process=True)
        if outcome and outcome.failures:
            raise typer.Exit(1)


if __name__ == "__main__":
    run_alone(run)
