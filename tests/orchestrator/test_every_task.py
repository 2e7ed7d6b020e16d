"""What holds for one task holds for all."""

import shutil

import numpy as np
import pytest

import analysis
import orchestrator
from analysis.report.pages import write_report
from analysis.store.files import Store
from search_spaces.settings.run import ARCHITECTURES, BUILT_IN_TASKS
from tests.commands import metrics, run, runs, sets
from tests.orchestrator.in_process import work
from tests.shared_files import ROOT
from tests.trainers.tasks.every_task import TASKS, small_task, write_sweep

GROWN = {
    "few_shot": "data.p_bursty=[0.9, 0]",
    "spelled": "data.p_bursty=[0.9, 0]",
    "regression": "task.options.pool=[1024, 2]",
    "markov": "task.options.pool=[128, 2]",
    "recall": "task.options.pairs=[3, 2]",
    "own": "task.options.p_fixed=[0, 1]",
}
OWN_ARCHITECTURE = "my_models:GatedConvolution"


def test_no_built_in_task_is_left_out():
    assert set(BUILT_IN_TASKS) < set(TASKS) == set(GROWN)


def losses(out):
    return {key: value for key, value in metrics(out).items() if key[3] == "loss"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "markov")) for name in TASKS]
)
def test_resume_growth_load_model_and_the_report(name, tmp_path):
    file, out = write_sweep(name, tmp_path), tmp_path / "out"
    work(file, out, "steps=13")
    [first] = runs(out)
    work(file, out, GROWN[name])
    work(file, tmp_path / "straight", GROWN[name])
    assert metrics(out) == metrics(tmp_path / "straight")
    assert len(set(losses(out).values())) == len(losses(out))

    model, task = orchestrator.load_model(out, first["run_id"]), small_task(name, tmp_path)
    inputs, arrays, icl = model.probe(), task.arrays(), task.description.icl
    scores = task.evaluate(arrays, task.probe_of(arrays, *inputs).sequences, inputs, model)
    for metric in task.metrics_of(icl.probe):
        stored = metrics(out)[first["run_id"], 20, icl.probe, metric]
        assert np.float64(scores[metric]).mean() == pytest.approx(stored, rel=1e-4)

    write_report(Store.at(out))
    page = (out / "report.html").read_text()
    assert task.description.probes[icl.probe].title in page
    assert all(title in page for title in task.description.predictors.values())
    assert analysis.condition_summary(analysis.load(out)).num_rows == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", TASKS)
def test_every_architecture_lowers_the_loss(name, tmp_path):
    shutil.copy(ROOT / "examples/own_architecture/my_models.py", tmp_path)
    grid = f"model.arch=[{', '.join([*ARCHITECTURES, OWN_ARCHITECTURE])}]"
    easy = {"regression": "task.options.pool=1", "markov": "task.options.pool=1"}
    easy |= {"recall": "task.options.pairs=2", "own": "task.options.p_fixed=1"}
    settings = [grid, easy.get(name, "data.zipf=3"), "steps=200", "eval_every=50"]
    work(write_sweep(name, tmp_path), tmp_path / "out", *settings)
    found, table = losses(tmp_path / "out"), runs(tmp_path / "out")
    assert len(table) == len(ARCHITECTURES) + 1
    for row in table:
        early, late = (found[row["run_id"], step, "train", "loss"] for step in (50, 200))
        assert late < early, row["model.arch"]


@pytest.mark.slow
@pytest.mark.parametrize("name", TASKS)
def test_a_pack_over_two_devices_trains_as_its_runs_do_alone(name, tmp_path):
    file, settings = write_sweep(name, tmp_path), ["seeds=2", "model.arch=transformer"]
    work(file, tmp_path / "alone", *settings)
    options = ["--runs-per-trial", 2, "--devices-per-run", 2, "--max-concurrent", 1]
    run(file, "--out", tmp_path / "out", *sets(*settings), *options, cwd=tmp_path)
    stretches = analysis.load(tmp_path / "out").stretches.to_pylist()
    assert [(row["pack_size"], row["devices"]) for row in stretches] == [(2, 2)] * 2
    assert losses(tmp_path / "out") == pytest.approx(losses(tmp_path / "alone"), rel=1e-3)


@pytest.mark.slow
def test_heads_are_scored_and_removed_in_a_task_without_iwl(tmp_path):
    out, settings = tmp_path / "out", ["model.arch=transformer", "probes=[heads, ablations]"]
    work(write_sweep("recall", tmp_path), out, *settings)
    heads = analysis.load(out).heads
    assert heads["induction"].null_count == heads["icl_without"].null_count == 0
    assert heads["iwl_without"].null_count == len(heads) > 0
    write_report(Store.at(out))
    page = (out / "report.html").read_text()
    assert "ICL without the head" in page
    assert "IWL without the head" not in page
    assert "Sequences of tokens" in page
