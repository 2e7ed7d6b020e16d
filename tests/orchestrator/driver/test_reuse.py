"""Which runs `--reuse` takes, and what it says. tests/laws/test_reuse.py checks what they hold."""

import shutil
from unittest import mock

import pytest

import analysis
from analysis.store import layout
from analysis.store.files import Store
from orchestrator import InputError, run_sweep
from search_spaces.user_code.finding import files_used
from tests.orchestrator.terminal.calling import contents
from tests.shared_files import ROOT

PUBLISHED = ROOT / "published/arch_tasks-laptop"
BASELINES = ROOT / "published/scorecard/laptop/markov"
ONE_CELL = {"model.arch": "lstm"}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("analysis.report.pages.write_report", lambda store: [])


@pytest.fixture
def plan(capsys, monkeypatch):
    monkeypatch.setattr("orchestrator.driver.checks._check_new_runs", mock.Mock())

    def plan(overrides, *sources, sweep="arch_tasks"):
        run_sweep(sweep, overrides=overrides, reuse=sources, out="out", dry_run=True, local=True)
        return capsys.readouterr().out

    return plan


def test_published_runs_need_no_worker_and_no_model(capsys, monkeypatch):
    for name in (
        "orchestrator.worker.local.LocalExecutor.train",
        "orchestrator.driver.ledger._cached_count",
        "trainers.problem.Problem.build",
    ):
        monkeypatch.setattr(name, mock.Mock(side_effect=AssertionError(name)))
    theirs = analysis.load(PUBLISHED)

    ours = run_sweep("arch_tasks", reuse=PUBLISHED, out="out", local=True)

    assert f"18 runs copied from {PUBLISHED}; 18 without weights" in capsys.readouterr().out
    assert list(map(str, analysis.verdicts(ours))) == list(map(str, analysis.verdicts(theirs)))
    assert set(ours.stretches["copied_from"].to_pylist()) == {str(PUBLISHED)}
    assert ours.stretches.drop(["copied_from"]) == theirs.stretches.drop(["copied_from"])
    run_sweep("arch_tasks", out="out", local=True)
    assert "Warning" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        ({}, "3 runs would be copied from"),
        ({"steps": 2000}, "3, of which 0 to train"),
        ({"search.draws": 4}, f"1 run not found in {PUBLISHED}"),
        ({"steps": 2001}, "lacks scores at or before step 2,001"),
        ({"steps": 5000}, "has not trained as far as step 5,000"),
        ({"eval_sequences": 64}, "and this sweep has 64"),
        ({"eval_steps": [1]}, "it has eval_steps=[], and this sweep has [1]"),
        ({"probes": ["ablations"]}, "did not score ablations"),
        ({"keep_checkpoints": [1000]}, "lacks weights that keep_checkpoints asks for"),
    ],
)
def test_a_dry_run_says_what_would_be_copied_and_why_not(overrides, said, plan, tmp_path):
    assert said in plan(ONE_CELL | overrides, PUBLISHED)
    assert not contents(tmp_path)


@pytest.mark.parametrize(
    ("overrides", "to_confirm"),
    [({}, 4), ({"search.confirm": 6}, 6 + 2), ({"search.draws": 3}, 4 + 4)],
)
def test_fresh_seeds_that_will_be_copied_are_not_counted_as_work(overrides, to_confirm, plan):
    overrides = overrides | {"model.arch": ["lstm", "gru"]}
    said = plan(overrides, BASELINES, sweep="scorecard_markov")
    assert f"up to {to_confirm} more runs" in said


def test_a_damaged_run_is_taken_from_the_next_store(plan, tmp_path):
    source = shutil.copytree(PUBLISHED, tmp_path / "source")
    rows = Store.at(source).read_runs().to_pylist()
    run_id = next(row["run_id"] for row in rows if row["model.arch"] == "lstm")
    (source / layout.metrics_file(run_id)).write_text("?")
    assert f"1 run of {source}: a file of theirs is damaged" in plan(ONE_CELL, source)
    assert f"1 run would be copied from {PUBLISHED}" in plan(ONE_CELL, source, PUBLISHED)


@pytest.mark.parametrize(("number", "said"), [(1, "no standard errors"), (2, "over other steps")])
def test_what_an_earlier_release_measured_otherwise_is_not_copied(number, said, plan):
    folder = ROOT / f"tests/orchestrator/format_{number}"
    assert said in plan({}, folder / "store", sweep=folder / "sweep.yaml")


def test_an_estimate_leaves_out_what_would_be_copied(capsys):
    run_sweep("arch_tasks", reuse=PUBLISHED, out="out", estimate=True, local=True, confirm=0)
    assert "nothing is left to train" in capsys.readouterr().out


@pytest.mark.parametrize(("source", "said"), [("out", "where this sweep's"), ("none", "holds no")])
def test_a_source_must_be_another_store(source, said, tmp_path):
    with pytest.raises(InputError, match=said):
        run_sweep("arch_tasks", reuse=[source], out="out", local=True)
    assert not list(tmp_path.iterdir())


def test_a_module_depends_on_what_it_imports_and_on_its_packages():
    sources = {
        "lab/__init__.py": "",
        "lab/mixer.py": "import jax\nfrom . import gates\n",
        "lab/gates.py": "def f():\n    from helpers import g\n",
        "lab/rival.py": "import lab.mixer",
        "helpers.py": "import lab.gates",
    }
    assert files_used(["lab.mixer:Mixer"], sources).keys() == sources.keys() - {"lab/rival.py"}
    assert files_used([], sources) == {}
