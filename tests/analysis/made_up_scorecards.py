"""Scorecards with chosen scores, on the real tests' sweep files."""

import itertools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import analysis
from analysis.stats.scorecard import scorecard_of
from analysis.store import layout
from analysis.store.files import Store
from analysis.store.manifest import Manifest
from analysis.store.scorecard import Card, write_card
from search_spaces.files.loading import load_sweep
from search_spaces.search.plan import make_run, plan_runs
from search_spaces.settings.widths import size_key
from tests.analysis.simulated import write_stretch

BASELINES = ["transformer", "lstm", "ssm", "gla", "deltanet"]
NEWCOMER = "mine:Mixer"
SEQUENCES, STEPS = 4096, [250, 500, 750, 1000]
# Chance, the best predictor's name and score, and the spread of one sequence's score.
LEVELS = {
    "few_shot": (0.5, {"nearest_neighbour": 1.0}, None),
    "memorising": (1 / 32, {}, None),
    "regression": (1.064, {"ridge": 0.486, "dmmse": 0.515}, 0.55),
    "markov": (1.386, {"bigram_inference": 1.229, "unigram_inference": 1.347}, 0.14),
    "recall": (1 / 32, {"key_lookup": 1.0, "context_guess": 0.125, "elimination": 0.34}, None),
}
ENDS = {"few_shot": (0.5, 1), "memorising": (1 / 32, 1), "recall": (0.34, 1)}
ENDS |= {"regression": (1.064, 0.486), "markov": (1.386, 1.229)}
DIVERGED = {"status": "diverged", "last_step": 3}


def results_of(test, share, fate=lambda row: {}, archs=(*BASELINES, NEWCOMER), confirm=4):
    """`share(row)` is how far of the way from chance to the best predictor a run ends, or is at
    each of `STEPS`. The first of the two draws is the better, and the one that has fresh seeds.
    `fate(row)` gives changes to a run's row, or None to leave the run out."""
    sets = ["steps=1000", "eval_every=250", "search.draws=2", f"search.confirm={confirm}"]
    sweep = load_sweep(f"scorecard_{test}", sets=[*sets, f"model.arch=[{', '.join(archs)}]"])
    widths = {size_key(sweep, cell): 32 for cell in sweep.cells()}
    sweep = sweep.model_copy(update={"widths": widths})
    draws = [{"optimizer.max_lr": 0.003}, {"optimizer.max_lr": 0.01}]
    runs = plan_runs(sweep, draws, "")
    runs += [
        make_run(sweep, run.settings.model_copy(update={"seed": seed}), 0, "")
        for run, seed in itertools.product(runs[::2], sweep.confirming_seeds)
    ]
    rows, metrics = [], []
    for run in runs:
        row = run.settings.dotted() | {"run_id": run.run_id, "draw": run.draw, "n_params": 28_000}
        row |= {"confirms": run.confirms, "status": "finished", "steps": 1000, "last_step": 1000}
        if (changes := fate(row)) is not None:
            rows.append(row := row | changes)
            metrics += _scores(test, sweep, row, share(row))
    predictors = [
        {"run_id": rows[0]["run_id"], "baseline": name, "value": value, "n": SEQUENCES, "error": 0}
        | sweep.claims[0].of.score._asdict()
        for name, value in LEVELS[test][1].items()
    ]
    return analysis.Results(
        Manifest(sweep=sweep, draws=draws, data_fingerprint="", versions={}),
        layout.runs_table(rows),
        pa.Table.from_pylist(metrics, layout.METRICS_SCHEMA),
        layout.SAMPLES_SCHEMA.empty_table(),
        baselines=pa.Table.from_pylist(predictors, layout.BASELINES_SCHEMA),
    )


def _scores(test, sweep, row, share):
    (chance, _, spread), (start, goal) = LEVELS[test], ENDS[test]
    shares = np.broadcast_to(share, len(STEPS)) - 0.01 * row["draw"]
    scored = {sweep.claims[0].of.score, sweep.task.picking, sweep.task.icl}
    same = {"run_id": row["run_id"], "n": SEQUENCES, "units": SEQUENCES}
    if row["status"] == "diverged":
        yield same | {"step": row["last_step"], "probe": "train", "metric": "loss", "value": np.nan}
    for step, each in zip(STEPS, shares, strict=True):
        value = start + each * (goal - start)
        error = (spread or np.sqrt(abs(value * (1 - value)))) / np.sqrt(SEQUENCES)
        point = same | {"step": step, "value": value, "chance": chance, "error": error}
        if step <= row["last_step"]:
            yield point | {"probe": "train", "metric": "loss"}
            yield from (point | score._asdict() for score in scored)


def steady(shares, spread=0.01):
    """By architecture, and a little apart from seed to seed."""
    return lambda row: shares[row["model.arch"]] + spread * (row["seed"] % 4 - 1.5)


def scores_on(test, results, newcomer=NEWCOMER, **card):
    scorecard = scorecard_of(Card(newcomer=newcomer, **card), {test: results}, Store.at("out"))
    return next(each for each in scorecard.tests if each.name == test)


def write_scorecard(out, card, tests):
    write_card(folder := Store.at(out), card)
    for name, results in tests.items():
        store, ids = Store.at(folder.path(name)), results.runs["run_id"].to_pylist()
        store.write(layout.MANIFEST, results.manifest.to_bytes())
        store.write_table(layout.RUNS, results.runs)
        store.write_table(layout.baselines_file(ids[0]), results.baselines)
        for run_id in ids:
            own = results.metrics.filter(pc.field("run_id") == run_id)
            store.write_table(layout.metrics_file(run_id), own)
            write_stretch(store, run_id)
    return folder
