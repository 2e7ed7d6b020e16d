"""Results with chosen curves, held in memory, for a task scored by rates or by a loss."""

import math
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import yaml

import analysis
from analysis.store import layout
from analysis.store.manifest import Manifest
from search_spaces.files.claims import read_claims
from search_spaces.files.loading import load_sweep
from search_spaces.search.draws import draw
from search_spaces.search.plan import make_run, plan_runs
from search_spaces.settings.task_description import ProbeDescription, Score, TaskDescription

SEQUENCES = 1024
DIVERGED = {"status": "diverged", "last_step": 3}
BY_LOSS = TaskDescription(
    reads_data=True,
    probes={name: ProbeDescription(title=name) for name in ("train", "fresh", "twin", "pool")},
    icl=Score("fresh", "loss"),
    iwl=Score("pool", "loss"),
    picking=Score("twin", "loss"),
    predictors={"ideal": "the ideal predictor", "poor": "a poor predictor"},
)
_CHANCE = {"choice_accuracy": 0.5, "full_accuracy": 1 / 32, "context_rate": 2 / 32, "loss": 2.0}
_CHANCE |= {"recall_accuracy": 1 / 8192}


def sweep_of(text, sets=(), task=None):
    """Scored every 250 steps, and four times unless `text` says otherwise."""
    if ":" not in text:
        return load_sweep(text, sets=sets)
    fields = {"steps": 1000} | yaml.safe_load(text)
    claims = fields.pop("claims", [])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "mine.yaml").write_text(yaml.safe_dump(fields, sort_keys=False))
        sweep = load_sweep(f"{folder}/mine.yaml", sets=sets)
    if task:
        fixed = sweep.fixed | {"task.name": "mine:Task"}
        sweep = sweep.model_copy(update={"task": task, "fixed": fixed})
    claims = read_claims([{"says": "x"} | claim for claim in claims], sweep.task)
    return sweep.model_copy(update={"claims": claims})


def made_up(text, truth, fate=lambda row: {}, *, sets=(), task=None, error=None, predictors=()):
    """`truth(row, probe)` is one value, a value for each evaluation, or None for no rows.

    `fate(row)` gives changes to a run's row, or None to leave the run out. `error(row, probe)` is a
    standard error and its units; rates without one are stored as in format 1. With
    `search.confirm`, every draw has its fresh seeds, as if each had been the pick at some time.
    """
    sweep = sweep_of(text, sets, task)
    manifest = Manifest(sweep=sweep, draws=draw(sweep), data_fingerprint="", versions={})
    rows, metrics, steps = [], [], sweep.schedule.steps
    runs = plan_runs(sweep, manifest.draws, "")
    runs += [
        make_run(sweep, run.settings.model_copy(update={"seed": seed}), run.draw, "")
        for run in runs
        for seed in sweep.confirming_seeds
        if run.settings.seed == 0
    ]
    for run in runs:
        row = layout.with_condition(sweep, run.settings.dotted())
        row |= {"run_id": run.run_id, "draw": run.draw}
        row |= {"confirms": run.confirms, "status": "finished", "steps": steps, "last_step": steps}
        if (changes := fate(row)) is not None:
            rows.append(row := row | changes)
            metrics += _rows_of(sweep, row, truth, error or (lambda row, probe: (None, None)))
    baselines = [
        {"run_id": row["run_id"], "baseline": name, "value": value, "n": SEQUENCES, "error": spread}
        | sweep.task.icl._asdict()
        for row in rows
        for name, (value, spread) in dict(predictors).items()
    ]
    return analysis.Results(
        manifest,
        layout.runs_table(rows),
        pa.Table.from_pylist(metrics, layout.METRICS_SCHEMA),
        layout.SAMPLES_SCHEMA.empty_table(),
        baselines=pa.Table.from_pylist(baselines),
    )


def _rows_of(sweep, row, truth, error):
    every, last = sweep.schedule.eval_every, row["last_step"]
    steps = [*range(every, last, every), *([last] if last and row["status"] != "diverged" else [])]
    for probe, description in sweep.task.probes.items():
        values = truth(row, probe)
        if values is None or description.needs or (description.optional and np.isscalar(values)):
            continue
        spread = dict(zip(["error", "units"], error(row, probe), strict=True))
        values = [values] * len(steps) if np.isscalar(values) else values
        for metric in description.metrics:
            for step, value in zip(steps, values, strict=False):
                if value is not None:
                    yield spread | {
                        "run_id": row["run_id"],
                        "step": step,
                        "probe": probe,
                        "metric": metric,
                        "value": value,
                        "n": SEQUENCES,
                        "chance": _CHANCE[metric],
                    }


def comparisons(results):
    """The first comparison of each claim."""
    return [verdict.comparisons[0] for verdict in analysis.verdicts(results)]


def outcomes(results):
    return [verdict.outcome for verdict in analysis.verdicts(results)]


def half_width(comparison):
    return math.nan if comparison.low is None else (comparison.high - comparison.low) / 2
