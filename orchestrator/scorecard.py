"""`python -m orchestrator.scorecard`. Heavy imports wait until needed, to keep --help quick."""

from typing import Annotated

import typer

from orchestrator.terminal import options
from orchestrator.terminal.commands import exit_statuses, run_alone


def scorecard(
    model: Annotated[
        str | None,
        typer.Argument(
            metavar="MODULE:CLASS",
            help="Your Flax module, such as my_models:Mixer or layers/my_models.py:Mixer. "
            "Without one, only the baselines are scored.",
        ),
    ] = None,
    scale: options.Scale = None,
    sets: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="An option of your module, as model.options.NAME=VALUE, or a setting for all "
            "architectures on all tests, such as steps=5000 or search.draws=8. Repeatable.",
        ),
    ] = None,
    confirm: Annotated[
        int | None,
        typer.Option(metavar="N", help="Train each model's best learning rate on N fresh seeds."),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(
            metavar="DIR|URI",
            help="A folder, gs:// or s3:// for the results. Default: scorecard-CLASS-SCALE "
            "in $ICL_SWEEP_OUT_ROOT, or else in results/.",
        ),
    ] = None,
    reuse: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FOLDER",
            help="Copy the runs that this other scorecard already has, such as its baselines. "
            "Repeatable.",
        ),
    ] = None,
    train_baselines: Annotated[
        bool,
        typer.Option(
            "--train-baselines",
            help="Train the built-in architectures here, instead of copying their published runs.",
        ),
    ] = False,
    accept_code: options.AcceptCode = False,
    dry_run: options.DryRun = False,
    estimate: options.Estimate = False,
    local: options.Local = False,
    address: options.Address = None,
    device: options.Device = None,
    devices_per_run: options.DevicesPerRun = 1,
    runs_per_trial: options.RunsPerTrial = None,
    max_concurrent: options.MaxConcurrent = None,
    no_dashboard: options.NoDashboard = False,
    plain_kernels: options.PlainKernels = False,
) -> None:
    """Compare one architecture with the built-in ones on five tests."""
    with exit_statuses():
        from orchestrator.running import Request
        from orchestrator.scorecard_running import ScorecardRequest, run_tests
        from orchestrator.terminal.text import make_console

        shared = Request(
            sweep=None,
            from_store=None,
            write_files=None,
            scale=scale,
            data=None,
            sets=sets or (),
            confirm=confirm,
            out=out,
            reuse=reuse or (),
            accept_code=accept_code,
            dry_run=dry_run,
            estimate=estimate,
            list_sweeps=False,
            local=local,
            address=address,
            device=device,
            devices_per_run=devices_per_run,
            runs_per_trial=runs_per_trial,
            max_concurrent=max_concurrent,
            no_dashboard=no_dashboard,
            plain_kernels=plain_kernels,
        )
        request = ScorecardRequest(model, train_baselines, shared)
        outcome = run_tests(request, make_console(), owns_process=True)
        if outcome and outcome.failures:
            raise typer.Exit(1)


if __name__ == "__main__":
    run_alone(scorecard)
