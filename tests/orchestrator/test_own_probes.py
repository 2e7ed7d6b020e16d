"""A user's own probe, in a sweep and after the fact."""

import shutil

import pytest

import analysis
import orchestrator
from analysis.stats.scored_runs import all_runs
from analysis.store.files import Store
from orchestrator.driver.checks import check_plan
from orchestrator.driver.original import write_files
from orchestrator.driver.planning import make_plan
from orchestrator.hosts.placement import Execution
from orchestrator.reopen.added_scores import add_probes
from search_spaces.errors import InputError
from search_spaces.files.loading import read_sweep
from search_spaces.settings.task_description import Score
from tests.commands import metrics, run, runs
from tests.orchestrator.in_process import work
from tests.shared_files import ROOT
from tests.trainers.tasks.every_task import TASKS, write_sweep

PROBES = '''
import numpy as np

def unchanged(probe, random):
    """The same again."""
    return probe()

def halved(probe, random):
    x, y = probe("iwl")
    return x[:5, :3], y[:5, :3] / 2

def forgets(probe, random):
    probe()

def misspells(probe, random):
    return probe("icl_holdot")

def unseeded(probe, random):
    x, y = probe()
    return x + np.random.rand(), y

def narrow(probe, random):
    x, y = probe()
    return x[..., :2], y

def raises(probe, random):
    return 1 / 0

def longer(probe, random):
    return [np.concatenate([each, each], axis=1) for each in probe()]

def iwl(probe, random):
    return probe()
'''
OTHER_TASKS = [name for name in TASKS if name != "regression"]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "mine.py").write_text(PROBES)
    return write_sweep("regression", tmp_path)


def of_probe(out, name):
    return {
        (step, m): value for (_, step, probe, m), value in metrics(out).items() if probe == name
    }


@pytest.mark.parametrize(
    "task",
    ["regression", *(pytest.param(name, marks=pytest.mark.slow) for name in OTHER_TASKS)],
)
def test_a_copy_of_a_probe_gets_its_scores_errors_levels_and_predictors(task, file, tmp_path):
    out, iwl = tmp_path / "out", {"own": "unshown", "recall": "icl_picking"}.get(task, "iwl")
    (tmp_path / "mine.py").write_text(
        f"{PROBES}\ndef recalled(probe, _):\n    return probe({iwl!r})"
    )
    work(write_sweep(task, tmp_path), out, "probes=[mine:unchanged]")
    add_probes(Store.at(out), ["mine:recalled"], None, print)

    (tmp_path / "mine.py").unlink()
    results = analysis.load(out)
    [scored], about = all_runs(results), results.manifest.sweep.task
    for own, copied in [("unchanged", about.icl.probe), ("recalled", iwl)]:
        for metric in about.probes[copied].metrics:
            ours, theirs = Score(own, metric), Score(copied, metric)
            assert repr(scored.curve(ours)) == repr(scored.curve(theirs))
            assert repr(scored.levels(ours)) == repr(scored.levels(theirs))
    assert about.probes["unchanged"].title == "The same again"
    model = orchestrator.load_model(out)
    assert (model.probe("unchanged")[-1] == model.probe()[-1]).all()


@pytest.mark.slow
def test_a_subclass_of_a_pooled_task_gets_its_levels(file, tmp_path):
    subclass = "from trainers.tasks.regression import Regression\nclass Mine(Regression): ..."
    (tmp_path / "mine.py").write_text(subclass)
    work(file, tmp_path / "theirs")
    work(file, tmp_path / "ours", "task.name=mine:Mine")
    [ours], [theirs] = (all_runs(analysis.load(tmp_path / name)) for name in ("ours", "theirs"))
    for score in theirs.curves:
        assert repr(ours.curve(score)) == repr(theirs.curve(score))
        assert repr(ours.levels(score)) == repr(theirs.levels(score))
    assert ours.levels(Score("iwl", "loss")).set_by == "ridge"


def test_a_later_probe_outlasts_growth_and_edits_and_is_replaced_only_if_asked(file, tmp_path):
    out, warnings = tmp_path / "out", []

    def evaluate(probe, replace=False):
        return add_probes(Store.at(out), [probe], None, warnings.append, replace)

    work(file, out)
    assert (evaluate("mine:halved"), evaluate("mine:halved")) == (2, 0)
    first = of_probe(out, "halved")
    model = orchestrator.load_model(out)
    x, y = (each[:5, :3] for each in model.probe("iwl"))
    loss = float(((model(x, y / 2) - y / 2) ** 2).mean()) / 3
    assert first[20, "loss"] == pytest.approx(loss, rel=1e-5)
    baselines = analysis.load(out).baselines.to_pylist()
    assert {row["baseline"] for row in baselines if row["probe"] == "halved"} == {"ridge", "dmmse"}

    work(file, out, "steps=30")
    (tmp_path / "mine.py").write_text(PROBES.replace("y[:5, :3] / 2", "z"))
    with pytest.raises(InputError, match=r"NameError.*mine\.py, line 10"):
        evaluate("mine:halved")
    assert evaluate("halved") == 1  # by the stored text
    assert first.items() < of_probe(out, "halved").items()

    scores = of_probe(out, "halved")
    (tmp_path / "mine.py").write_text(PROBES + "# A remark\n")
    assert (evaluate("mine:halved", replace=True), warnings) == (0, [])
    write_files(str(out), str(tmp_path / "files"))
    assert (tmp_path / "files/mine.py").read_text() == PROBES + "# A remark\n"
    assert (tmp_path / "files/replaced/1/mine.py").read_text() == PROBES
    assert "evaluate OUT --probe mine:halved\n" in (tmp_path / "files/sweep.yaml").read_text()

    (tmp_path / "mine.py").write_text(PROBES.replace("/ 2", "/ 4"))
    with pytest.raises(InputError, match="add --replace: 1 of the 3 checkpoints"):
        evaluate("mine:halved")
    assert of_probe(out, "halved") == scores
    assert (evaluate("mine:halved", replace=True), warnings) == (
        2,
        ["mine:halved gives other sequences now, so its earlier scores are replaced."],
    )
    assert (10, "loss") not in of_probe(out, "halved")
    assert of_probe(out, "halved")[20, "loss"] != first[20, "loss"]

    (tmp_path / "mine.py").write_text(PROBES)  # so that two probes have two texts of one file
    evaluate("mine:unchanged")
    write_files(str(out), str(tmp_path / "both"))
    assert "/ 4" in (tmp_path / "both/mine.py").read_text()
    assert (tmp_path / "both/probes/unchanged/mine.py").read_text() == PROBES


@pytest.mark.parametrize(
    ("probe", "message"),
    [
        ("mine:halfed", "no function called halfed. Did you mean halved"),
        ("halved", "halved is unknown.*MODULE:NAME"),
        ("mine:Halved", "NAME in lower case"),
        ("yours:halved", r"found no yours\.py"),
        ("mine:iwl", "the name iwl is taken"),
        ("mine:forgets", r"returned None.*\(batch, 5, 3\), \(batch, 5\)"),
        ("mine:misspells", "Did you mean icl_holdout"),
        ("mine:unseeded", "new sequences at each call"),
        ("mine:narrow", r"Give \(batch, pairs, 3\)"),
        ("mine:raises", r"ZeroDivisionError.*mine\.py, line"),
        pytest.param("mine:longer", "mine:longer: .* positions end at 9", marks=pytest.mark.slow),
    ],
)
def test_a_slip_is_refused_before_training(file, tmp_path, probe, message):
    def check():
        sweep = read_sweep(str(file), sets=[f"probes=[{probe}]", "model.positions=learned"])
        check_plan(make_plan(sweep, store := Store.at(tmp_path / "out")), store, Execution())

    with pytest.raises(InputError, match=message):
        check()


@pytest.mark.slow
def test_the_example_from_outside_the_checkout(tmp_path):
    folder, out = shutil.copytree(ROOT / "examples/own_probe", tmp_path / "mine"), tmp_path / "out"
    output = run(folder / "sweep.yaml", "--scale", "smoke", "--out", out, cwd=tmp_path)
    assert "still finds the query's class" in output
    assert [row["status"] for row in runs(out)] == ["finished"]
    assert "ICL with noise on the query" in (out / "report.html").read_text()

    (tmp_path / "Later.py").write_text(PROBES)
    run(out, "--probe", "Later.py:unchanged", module="orchestrator.evaluate", cwd=tmp_path)
    assert "The same again" in (out / "report.html").read_text()
