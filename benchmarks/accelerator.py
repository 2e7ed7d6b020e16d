"""Steps a second on a GPU or a TPU, and the hours that the paper's sweep would take.

python -m benchmarks.accelerator [--data OMNIGLOT_FOLDER] [--scale SCALE]

A CPU can rehearse it with `--scale smoke`.
"""

import argparse

import jax

from benchmarks import timed_pack
from benchmarks.training import apart, baseline, device, ours
from orchestrator.driver.estimate import time_pack
from search_spaces.files.loading import load_sweep
from search_spaces.settings.run import RunSettings
from search_spaces.settings.sweep import Sweep


def hours_of(run: RunSettings, sweep: Sweep, data: str | None) -> float:
    """For all draws of one cell, with compiling and scoring, as `--estimate` times them."""
    schedule, classes = sweep.schedule, timed_pack.data_for(run, data)
    timing = time_pack([run] * sweep.search.draws, classes, schedule, False, None)
    evaluations = schedule.steps / schedule.eval_every
    return (
        timing.compiling + schedule.steps * timing.step + evaluations * timing.evaluation
    ) / 3600


def main(data: str | None, scale: str) -> None:
    if scale == "paper" and apart(jax.default_backend) == "cpu":
        raise SystemExit("JAX finds no GPU or TPU here. benchmarks.training times a CPU.")
    sweep = load_sweep("arch_compare", scale)
    runs, draws = [RunSettings.from_dotted(cell) for cell in sweep.cells()], sweep.search.draws
    deepest = max((r for r in runs if r.model.arch == "transformer"), key=lambda r: r.model.depth)
    print(f"{apart(device)[0]}: the {deepest.model.depth}-layer transformer at {scale} scale")
    stock = None
    for label, function, arguments in [
        ("baseline", baseline, (False,)),
        ("alone", ours, (1,)),
        (f"in a pack of {draws}", ours, (draws,)),
        ("the same, plain kernels", ours, (draws, True)),
    ]:
        speed = apart(function, deepest, data, *arguments)
        stock = stock or speed.seconds
        rate = f"{1 / speed.seconds:8,.1f} run-steps a second, {stock / speed.seconds:4.1f}x"
        print(f"  {label:<24}{rate}; {speed.compiling:.0f} s to compile", flush=True)
    print(f"Predicted hours of arch_compare: {draws} runs of {sweep.schedule.steps:,} steps each")
    total = 0.0
    for run in runs:
        total += (hours := apart(hours_of, run, sweep, data))
        print(f"  {f'{run.model.arch}, {run.model.depth} layers':<24}{hours:8.2f}", flush=True)
    print(f"  {f'all {len(runs) * draws} runs':<24}{total:8.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="Omniglot; without it, random images of its size")
    parser.add_argument("--scale", default="paper")
    main(**vars(parser.parse_args()))
