"""A made-up store of the regression task: small pools are memorised, and large ones are not."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from analysis.store import layout
from analysis.store.files import Store
from analysis.store.manifest import Manifest
from search_spaces.files.loading import load_sweep
from search_spaces.search.draws import draw
from search_spaces.search.plan import plan_runs
from tests.analysis.simulated import write_stretch

SWEEP = """
name: pools
task: {name: regression}
steps: 1000
eval_every: 100
seeds: 2
grid: {task.options.pool: [4, 32, 256, 4096]}
claims:
  - says: A large pool gives ridge
    of: {task.options.pool: 4096}
    near: ridge
    margin: 0.1
"""
CHANCE, RIDGE = 1.03, 0.38
SHAPE = np.linspace(1.5, 0.5, 8)  # of every loss along the context


def dmmse(pool, probe):
    share = pool / (pool + 200)
    return 0.12 + 0.26 * share if probe == "iwl" else RIDGE + 0.9 * (1 - share)


def loss(row, probe, progress):
    pool = row["task.options.pool"]
    end = RIDGE + 0.02 if pool >= 256 else dmmse(pool, probe) + 0.02
    return end + 0.01 * row["seed"] + (CHANCE - end) * (1 - progress) ** 3


def write_loss_store(out, sets=()):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pools.yaml").write_text(SWEEP)
        sweep = load_sweep(f"{folder}/pools.yaml", sets=sets)
    store, rows, steps = Store.at(out), [], sweep.schedule.steps
    manifest = Manifest(sweep=sweep, draws=draw(sweep), data_fingerprint="made-up", versions={})
    store.write(layout.MANIFEST, manifest.to_bytes())
    for run in plan_runs(sweep, manifest.draws, "made-up"):
        row = run.settings.dotted() | {"run_id": run.run_id, "draw": run.draw}
        rows.append(row | {"status": "finished", "steps": steps, "last_step": steps})
        metrics = pa.Table.from_pylist(list(_metrics(sweep, row)), layout.METRICS_SCHEMA)
        store.write_table(layout.metrics_file(run.run_id), metrics)
        write_stretch(store, run.run_id)
        if row["seed"] == 0:
            baselines = pa.Table.from_pylist(list(_baselines(row)), layout.BASELINES_SCHEMA)
            store.write_table(layout.baselines_file(run.run_id), baselines)
    store.write_table(layout.RUNS, layout.runs_table(rows))
    return store


def _levels(row, probe):
    return {"ridge": RIDGE, "dmmse": dmmse(row["task.options.pool"], probe)}


def _row(row, probe, metric, value):
    fields = {"run_id": row["run_id"], "probe": probe, "metric": metric, "value": value, "n": 1024}
    spread = {"error": 0.01, "units": 1024, "by_position": list(value * SHAPE)}
    return fields | ({} if probe == "train" else spread)


def _metrics(sweep, row):
    every, steps = sweep.schedule.eval_every, sweep.schedule.steps
    for step in range(every, steps + 1, every):
        for probe in sweep.task.probes:
            value = loss(row, probe, step / steps)
            yield _row(row, probe, "loss", value) | {"step": step, "chance": CHANCE}
            for name, level in _levels(row, probe).items() if probe != "train" else ():
                distance = abs(value - level) + 0.001
                yield _row(row, probe, f"distance_to_{name}", distance) | {"step": step}


def _baselines(row):
    for probe in ("icl_holdout", "icl_picking", "iwl"):
        for name, level in _levels(row, probe).items():
            yield _row(row, probe, "loss", level) | {"baseline": name}
