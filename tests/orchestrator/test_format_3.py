"""The fixture stands for every store of its format: migrate it if need be, never regenerate it."""

import shutil
from pathlib import Path

import analysis
from tests.commands import metrics
from tests.orchestrator.in_process import work

FORMAT_3 = Path(__file__).parent / "format_3"


def test_a_format_3_store_opens_whole_and_extends(tmp_path):
    out = shutil.copytree(FORMAT_3 / "store", tmp_path / "out")
    before, results = metrics(out), analysis.load(out)
    runs = results.runs.to_pylist()
    assert [(run["condition"], run["status"], run["seed"]) for run in runs] == [
        ("clamped", "finished", seed) for seed in (0, 0, 100_000, 100_001)
    ]
    assert results.manifest.format_version == 3
    assert set(results.stretches["pack_size"].to_pylist()) == {2}
    [verdict] = analysis.verdicts(results)
    [found] = verdict.comparisons
    assert (found.value, found.confirmed, "clamped" in found.limits) == (17 / 32, True, True)

    work(FORMAT_3 / "sweep.yaml", out, "steps=60")

    after = {run["run_id"]: run for run in analysis.load(out).runs.to_pylist()}
    for run in runs[:2]:
        assert after[run["run_id"]] == run | {"steps": 60, "last_step": 60}
    assert before.items() < metrics(out).items()
    assert set(analysis.load(out).stretches["from_step"].to_pylist()) == {0, 40}
