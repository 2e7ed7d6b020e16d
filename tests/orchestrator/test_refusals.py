"""Commands that must answer before Ray starts, and write nothing."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from analysis.store import lock
from analysis.store.files import Store
from tests import fake_omniglot
from tests.commands import run, sets, write_tiny
from tests.shared_files import ROOT


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def imports_and_text(output):
    """Split what `python -X importtime` printed."""
    lines = output.splitlines()
    modules = {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time:")}
    return modules, "\n".join(line for line in lines if not line.startswith("import time:"))


@pytest.fixture
def refused(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")

    def refused(*args, **options):
        before = snapshot(tmp_path)
        modules, text = imports_and_text(run(*args, expect=2, cwd=tmp_path, **options))
        assert "orchestrator" in modules
        assert modules.isdisjoint({"ray", "jax", "plotly"})
        assert text.startswith("Error: ")
        assert "Traceback" not in text
        assert snapshot(tmp_path) == before
        return text

    return refused


def test_unknown_sweeps_and_keys(refused):
    assert "Did you mean arch_compare?" in refused("arch-compare")
    assert "Did you mean model.depth?" in refused("arch_compare", *sets("model.dept=2"))
    assert "--list" in refused()


def test_more_classes_than_the_data_holds(refused, tmp_path):
    fake_omniglot.archives(tmp_path / "data", fake_omniglot.files())
    assert "data.classes is 1,600, but the data holds 0" in refused(
        "arch_compare", "--data", "data"
    )


def test_an_out_that_is_not_a_store(refused, tmp_path):
    (tmp_path / "thesis.tex").write_text("precious")
    assert "not a sweep's (thesis.tex)" in refused("arch_compare", "--out", ".")
    assert "is a file" in refused("arch_compare", "--out", "thesis.tex")
    assert "gs://BUCKET" in refused("arch_compare", "--out", "ftp://host/results")
    assert "no manifest.json" in refused(".", module="orchestrator.status")


def test_a_store_of_a_newer_format(refused, tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 99}))
    assert "format_version is 99" in refused("arch_compare", "--out", ".")


def test_a_held_lock_names_its_holder(refused, tmp_path):
    with lock.hold(Store.at(tmp_path)):
        assert re.search(r"in use by \S+ on \S+ \(process \d+", refused("zipf", "--out", "."))


@pytest.mark.parametrize("name", ["analysis.py", "trainers/__init__.py", "search_spaces.py"])
def test_a_file_that_shadows_a_package_is_named(name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("raise SystemExit('imported')")
    assert f"{tmp_path / name} hides" in run("arch_compare", expect=2, cwd=tmp_path)
    script = Path(sys.executable).with_name("icl-sweep")
    listed = subprocess.run([script, "run", "--list"], cwd=tmp_path, capture_output=True, text=True)
    assert "arch_compare" in listed.stdout


def test_help_imports_nothing_heavy(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    modules, text = imports_and_text(run("--help"))
    assert "--dry-run" in text
    assert "typer" in modules
    assert modules.isdisjoint({"jax", "numpy", "pyarrow", "pydantic", "ray"})


def test_a_dry_run_prints_the_plan_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    monkeypatch.setenv("ICL_SWEEP_CACHE", str(tmp_path / "cache"))
    arguments = ["arch_compare", "--scale", "paper", "--dry-run", *sets("model.arch=rnn")]
    modules, text = imports_and_text(run(*arguments, cwd=tmp_path))
    assert "30, of which 30 to train" in text
    assert "Omniglot will be downloaded" in text
    assert re.search(r"rnn, depth 12 +15 +331,511", text)
    assert str(tmp_path / "results" / "arch_compare-paper-omniglot") in text
    assert "ray" not in modules
    assert snapshot(tmp_path) == {}


def test_an_ascii_terminal_can_print_any_name(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "caf?" in run(write_tiny(tmp_path), "--dry-run", *sets("name=café"), cwd=tmp_path)


def test_an_unwritable_out_names_the_cause(tmp_path):
    (tmp_path / "file").touch()
    output = run(write_tiny(tmp_path), "--out", tmp_path / "file" / "out", expect=1)
    assert "Not a directory" in output
    assert "Traceback" not in output


def test_counting_parameters_opens_no_device():
    program = (
        "from search_spaces.settings.run import RunSettings; from trainers.step import *;"
        "from tests.trainers.short_runs import few_shot;"
        "run = RunSettings.from_dotted({'model.arch': 'rnn'});"
        "print(count_parameters(run, few_shot(run)))"
    )
    counted = subprocess.run(
        ["env", "JAX_PLATFORMS=absent", sys.executable, "-c", program],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert counted.stdout == "331511\n", counted.stderr
