"""The fixture stands for every store of its format: migrate it if need be, never regenerate it."""

import shutil
from pathlib import Path

import analysis
from tests.commands import metrics
from tests.orchestrator.in_process import work

FORMAT_2 = Path(__file__).parent / "format_2"


def test_a_format_2_store_opens_whole_and_extends(tmp_path):
    out = shutil.copytree(FORMAT_2 / "store", tmp_path / "out")
    before, results = metrics(out), analysis.load(out)
    [run] = results.runs.to_pylist()
    assert (run["status"], run["start_run"], run["start_step"]) == (
        "finished",
        "05a840f7661f4f21",
        40,
    )
    assert (results.manifest.format_version, results.metrics.num_rows) == (2, len(before))
    assert set(results.heads["step"].to_pylist()) == {40, 45, 50, 60}
    assert len(analysis.verdicts(results)) == 1

    work(FORMAT_2 / "sweep.yaml", out, "steps=80")

    after = analysis.load(out)
    assert after.runs.to_pylist() == [run | {"steps": 80, "last_step": 80}]
    assert before.items() < metrics(out).items()
    assert after.stretches["from_step"].to_pylist() == [40, 60]
    assert after.stretches["kernels"].to_pylist() == [None, "cpu"]
    assert run["matmul_precision"] == "default"
