"""Conditions and every verb reach Ray's workers. tests/laws has what each must do."""

import pytest

from tests.commands import Command, differences, next_checkpoint, run, runs, survivors

SWEEP = """
steps: 1200
eval_every: 400
eval_sequences: 16
checkpoint_every: 100
data: {classes: 40}
model: {depth: 1, width: 8}
conditions:
  weights:
    interventions:
      - {set: {data.p_bursty: 0}, from: 50, ramp: 1000}
      - {freeze: "final_norm.*", until: 1000}
      - {reset: "head.*", every: 250}
  clamped:
    interventions: [{clamp: layer0.pattern, to: "my_clamps:sharper", from: 50, until: 1000}]
"""


@pytest.mark.slow
def test_a_killed_sweep_ends_as_an_unbroken_one_without_ray(tmp_path):
    (tmp_path / "sweep.yaml").write_text(SWEEP)
    (tmp_path / "my_clamps.py").write_text("def sharper(x, seen):\n    return x**2\n")
    out, command = tmp_path / "out", ("sweep.yaml", "--runs-per-trial", 1, "--out")
    with Command(*command, out, cwd=tmp_path) as sweep:
        next_checkpoint(sweep, out)
        processes = sweep.descendants()
    assert not survivors(processes)
    assert any(row["status"] != "finished" for row in runs(out))

    run(*command, out, cwd=tmp_path)
    run(*command, "unbroken", "--local", cwd=tmp_path)
    assert not differences(out, tmp_path / "unbroken")
    assert [row["condition"] for row in runs(out)] == ["weights", "clamped"]
