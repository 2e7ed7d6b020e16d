"""`status` of several stores, and of one whose search is yet to be confirmed."""

import re
import shutil

import pytest

import analysis
from analysis.store import lock
from analysis.store.files import Store
from orchestrator.status import status
from orchestrator.terminal.sizes import file_size
from tests.analysis.simulated import write_store
from tests.orchestrator.terminal.calling import call, contents
from tests.shared_files import ROOT

OLD = ROOT / "tests/orchestrator/format_2/store"
SEARCH = """
steps: 500
search: {draws: 2, space: {optimizer.max_lr: {log_uniform: [1e-3, 1e-2]}}}
claims: [{says: It learns., above: chance}]
"""


def cells(output):
    lines = output.split("\n\n")[0].splitlines()[1:]
    return {name: rest for name, *rest in (re.split("  +", line) for line in lines)}


def test_each_store_gets_a_line_whatever_is_wrong_with_another(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("damaged", "deep/er/whole", "held", "no_baselines", "no_manifest"):
        shutil.copytree(OLD, tmp_path / "results" / name)
    (tmp_path / "results/damaged/runs.parquet").write_text("?")
    (tmp_path / "results/no_manifest/manifest.json").unlink()
    shutil.rmtree(tmp_path / "results/no_baselines/baselines")
    (tmp_path / "results/notes.txt").write_text("no store")

    with lock.hold(Store.at("results/held")):
        output = call(status, "results", "nowhere", "results/held", expect=1)

    shown, size = cells(output), file_size(sum(map(len, contents(OLD).values())))
    caption = "format_2 · laptop scale · gaussian data"
    assert shown.pop("results/deep/er/whole") == [
        size,
        "1/1",
        "finished",
        "1 unreplicated",
        caption,
    ]
    assert shown.pop("results/held")[2] == "running"
    assert shown.pop("results/no_baselines")[2:4] == ["finished", "cannot be read"]
    assert list(shown) == ["results/damaged", "results/no_manifest", "nowhere"]
    assert output.count("results/held") == 1
    for reason in ("damaged: runs.parquet: damaged", "no manifest.json", "has lost the reference"):
        assert reason in output
    assert "1 unreplicated" in call(status, "results/deep")
    assert "follows one sweep" in call(status, "results", "--watch", expect=2)


@pytest.mark.parametrize(("confirm", "state"), [(0, "finished"), (2, "not yet confirmed")])
def test_a_store_is_finished_only_once_its_verdicts_are_final(confirm, state, tmp_path):
    (file := tmp_path / "search.yaml").write_text(SEARCH)
    out = write_store(tmp_path / "out", file, [f"search.confirm={confirm}"]).location

    assert analysis.verdicts(analysis.load(out))[0].provisional == bool(confirm)
    assert f"State      {state}" in call(status, out)
    [line] = cells(call(status, tmp_path)).values()
    assert line[1:3] == ["2/2", state]
    assert ("(provisional)" in line[3]) == bool(confirm)


@pytest.mark.parametrize(
    ("size", "words"), [(0, "0 kB"), (1, "1 kB"), (999_600, "1.0 MB"), (25 * 10**8, "2.5 GB")]
)
def test_sizes_in_words(size, words):
    assert file_size(size) == words
