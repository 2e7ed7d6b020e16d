"""Stores with made-up scores, written the way a sweep writes them."""

import io
import math

import numpy as np
import pyarrow as pa
from PIL import Image

from analysis.store.files import Store
from analysis.store.layout import (
    BASELINES_SCHEMA,
    MANIFEST,
    METRICS_SCHEMA,
    RUNS,
    SAMPLES,
    SAMPLES_SCHEMA,
    STRETCHES_SCHEMA,
    baselines_file,
    metrics_file,
    runs_table,
    stretches_file,
)
from analysis.store.manifest import Manifest
from search_spaces.files.loading import load_sweep
from search_spaces.search.plan import plan_runs

PROBES = ("icl_holdout", "icl_train", "iwl", "iwl_common", "iwl_rare", "train")


def plausible(row, probe, progress):
    """Transformers learn in context, given a middling rate and bursty data; the rest memorise."""
    speed = math.exp(-((math.log10(row["optimizer.max_lr"]) + 2.2) ** 2)) * (1 + row["seed"] / 9)
    learned = 1 - np.exp(-((3 * speed * progress) ** 2))
    in_context = (row["model.arch"] == "transformer") * row["data.p_bursty"]
    in_context /= 1 + row["data.zipf"] ** 3
    if probe.startswith("icl"):
        return 0.5 + 0.5 * in_context * learned
    return 1 / 32 + 0.9 * (1 - 0.8 * in_context) * learned


def high_rates_diverge(row):
    return {"status": "diverged", "last_step": 600} if row["optimizer.max_lr"] > 0.04 else {}


def write_store(out, name, sets=(), truth=plausible, fate=high_rates_diverge, noisy=True):
    """`truth(row, probe, progress)` gives scores, and `fate(row)` changes to a run's row."""
    sweep = load_sweep(str(name), "laptop", None, sets)
    rng = np.random.default_rng(0)
    draws = _draws(sweep.search, rng) if sweep.search else []
    store, rows, problems = Store.at(out), [], {}
    manifest = Manifest(sweep=sweep, draws=draws, data_fingerprint="made-up", versions={"jax": "0"})
    store.write(MANIFEST, manifest.to_bytes())
    for run in plan_runs(sweep, draws, manifest.data_fingerprint):
        row = run.settings.dotted() | {"run_id": run.run_id, "draw": run.draw, "n_params": 27_000}
        row |= {"status": "finished"} | dict.fromkeys(["steps", "last_step"], sweep.schedule.steps)
        row |= fate(row)
        rows.append(row)
        if row["last_step"]:
            table = _metrics(row, sweep.schedule, truth, rng if noisy else None)
            store.write_table(metrics_file(run.run_id), table)
            write_stretch(store, run.run_id)
        if problems.setdefault(run.settings.problem, run) is run:
            store.write_table(baselines_file(run.run_id), BASELINES_SCHEMA.empty_table())
    store.write_table(RUNS, runs_table(rows))
    store.write_table(SAMPLES, _samples(rows[0]["run_id"], rng))
    return store


def write_stretch(store, run_id):
    row = {"run_id": run_id, "from_step": 0, "device": "cpu", "versions": {"jax": "0"}}
    store.write_table(stretches_file(run_id), pa.Table.from_pylist([row], STRETCHES_SCHEMA))


def _draws(search, rng):
    return [
        {
            key: math.exp(rng.uniform(math.log(span.low), math.log(span.high)))
            for key, span in search.space.items()
        }
        for _ in range(search.draws)
    ]


def _metrics(row, schedule, truth, rng):
    diverged, n = row["status"] == "diverged", schedule.eval_sequences
    steps = np.arange(schedule.eval_every, row["last_step"] + (not diverged), schedule.eval_every)
    blocks = [("train", "loss", [row["last_step"]], [math.nan], math.log(32))] if diverged else []
    rare = ("icl_rare_labels", "icl_train_rare_labels") * (schedule.eval_labels == "rarest")
    for probe in PROBES + rare:
        true = np.broadcast_to(truth(row, probe, steps / schedule.steps), steps.shape)
        values = rng.binomial(n, true) / n if rng else true
        icl = probe.startswith("icl")
        if icl:
            blocks.append((probe, "choice_accuracy", steps, values, 0.5))
        chance = (1 if icl else row["data.label_multiplicity"]) / 32
        blocks += [
            (probe, "full_accuracy", steps, values**4 if icl else values, chance),
            (probe, "context_rate", steps, values**3, 2 / 32),
            (probe, "loss", steps, -np.log(values + 1e-3), math.log(32)),
        ]
    probes, metrics, steps, values, chances = zip(*blocks, strict=True)
    block = np.repeat(np.arange(len(blocks)), [len(each) for each in steps])
    columns = [
        pa.repeat(row["run_id"], len(block)),
        np.concatenate(steps),
        pa.array(probes).take(block),
        pa.array(metrics).take(block),
        np.concatenate(values),
        pa.repeat(n, len(block)),
        np.array(chances)[block],
        *[pa.nulls(len(block))] * (len(METRICS_SCHEMA) - 7),
    ]
    return pa.table(columns, schema=METRICS_SCHEMA)


def _samples(run_id, rng):
    picture = io.BytesIO()
    Image.fromarray(rng.random((14, 14)) > 0.2).save(picture, "PNG")
    rows = [
        {"run_id": run_id, "probe": probe, "sequence": 0, "position": position}
        | {"class": position % 4, "label": position % 4, "png": png}
        for probe, png in [("train", picture.getvalue()), ("iwl", None)]
        for position in range(9)
    ]
    return pa.Table.from_pylist(rows, SAMPLES_SCHEMA)
