"""The laptop arch_compare as plain Tune would run it: a fresh actor for each run.

python -m benchmarks.baseline_sweep DRAWS FOLDER
"""

import math
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from orchestrator.hosts.placement import Execution
from orchestrator.tune.ray_runtime import ray_session
from search_spaces.files.loading import load_sweep
from search_spaces.search.draws import draw
from search_spaces.search.plan import plan_runs


def train(config: dict[str, Any]) -> None:
    import jax
    from flax import serialization
    from ray import tune

    from benchmarks.baseline import Baseline
    from trainers.problem import Problem
    from trainers.tasks import task_of
    from trainers.tasks.few_shot.data import FewShotData
    from trainers.tasks.few_shot.sources.source import Gaussian

    run, schedule, began = config["run"].settings, config["schedule"], time.monotonic()
    _, dataset, built = Problem.build(task_of(run, FewShotData(Gaussian())), schedule)
    baseline = Baseline(run, jax.device_get(dataset))
    probes = {name: baseline.render(probe.sequences) for name, probe in built.items()}
    baseline.score(*probes["iwl"])
    baseline.step().block_until_ready()
    compiled = time.monotonic()
    for step in range(2, schedule.steps + 1):
        loss = baseline.step()
        if step % schedule.eval_every:
            continue
        scores = {name: baseline.score(*probe) for name, probe in probes.items()}
        seconds = {"compiling": compiled - began, "training": time.monotonic() - compiled}
        with tempfile.TemporaryDirectory() as folder:
            checkpoint = None
            if step % schedule.checkpoint_every == 0:
                Path(folder, "state").write_bytes(serialization.to_bytes(baseline.state))
                checkpoint = tune.Checkpoint.from_directory(folder)
            tune.report({"loss": float(loss), **scores, **seconds}, checkpoint=checkpoint)
        if not math.isfinite(loss):
            return


def main(draws: int, folder: str) -> None:
    sweep = load_sweep("arch_compare", sets=[f"search.draws={draws}"])
    runs = plan_runs(sweep, draw(sweep), "gaussian")
    with ray_session(Execution(), "baseline", 0):
        from ray import tune

        space = {"run": tune.grid_search(runs), "schedule": sweep.schedule}
        config = tune.RunConfig(storage_path=folder, verbose=0)
        results = tune.Tuner(train, param_space=space, run_config=config).fit()
        if results.errors:
            sys.exit(str(results.errors[0]))
        for name in ("compiling", "training"):
            print(f"Workers {name}: {sum(each.metrics[name] for each in results):.0f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
