"""What a user gets without a checkout."""

import subprocess

import pytest

from tests.commands import runs
from tests.shared_files import INSTALLS, ROOT, needs_installs

pytestmark = [pytest.mark.slow, needs_installs]


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_smoke_sweep_runs_outside_the_checkout(way, tmp_path):
    command = [INSTALLS / way / "bin/icl-sweep", "run", "arch_compare", "--scale", "smoke"]
    subprocess.run([*command, "--max-concurrent", "1"], cwd=tmp_path, check=True)
    out = tmp_path / "results/arch_compare-smoke-gaussian"
    assert [row["status"] for row in runs(out)] == ["finished"] * 12
    assert "Plotly" in (out / "report.html").read_text()


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_a_scorecard_finds_its_baselines_outside_the_checkout(way, tmp_path):
    model = ROOT / "examples/own_architecture/my_models.py:GatedConvolution"
    command = [INSTALLS / way / "bin/icl-sweep", "scorecard", model, "--scale", "smoke"]
    subprocess.run(command, cwd=tmp_path, check=True)
    out = tmp_path / "results/scorecard-GatedConvolution-smoke"
    assert len(list(out.glob("*/metrics/*"))) == 5 * 6 * 5  # tests, architectures and runs
    assert len(list(out.glob("*/checkpoints/*"))) == 5 * 5  # only the newcomer trained
    assert not list((INSTALLS / way).glob("lib/*/site-packages/published"))
