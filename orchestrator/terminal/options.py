"""The options that `run` and `scorecard` share."""

from typing import Annotated

import typer

Scale = Annotated[
    str | None,
    typer.Option(
        metavar="smoke|laptop|desk|paper",
        help="The size of the experiment. Default: $ICL_SWEEP_SCALE, or else laptop.",
    ),
]
AcceptCode = Annotated[
    bool,
    typer.Option(
        "--accept-code",
        help="Carry on although your modules have changed. You vouch that no result changes.",
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the plan, and train nothing.")]
Estimate = Annotated[
    bool,
    typer.Option(
        "--estimate", help="Print the plan, and time a few real steps to predict its cost."
    ),
]
Local = Annotated[
    bool,
    typer.Option(
        "--local",
        help="Train in this process, without Ray, one run after another. It starts sooner, "
        "and breakpoint() and JAX's debugging flags work.",
    ),
]
Address = Annotated[
    str | None,
    typer.Option(
        metavar="auto|HOST:PORT",
        help="Join a Ray cluster instead of starting one. Default: $RAY_ADDRESS.",
    ),
]
Device = Annotated[
    str | None,
    typer.Option(
        metavar="cpu|gpu|tpu",
        help="What to train on. Default: TPUs if Ray has or can start any, then GPUs.",
    ),
]
DevicesPerRun = Annotated[
    int, typer.Option(min=1, metavar="N", help="Share each batch among this many devices.")
]
RunsPerTrial = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="Train this many runs of the same shape together, as one pack."
    ),
]
MaxConcurrent = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Keep at most this many workers training at once."),
]
NoDashboard = Annotated[
    bool,
    typer.Option(
        "--no-dashboard",
        help="Start Ray without its dashboard, which is quicker. Or $ICL_SWEEP_NO_DASHBOARD=1.",
    ),
]
PlainKernels = Annotated[
    bool,
    typer.Option(
        "--plain-kernels",
        help="Use the plain Flax models, in case our faster versions are slower on your "
        "device. Results change only by rounding.",
    ),
]
