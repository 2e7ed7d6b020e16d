"""The clamping sweep's onsets, which stand beside the authors', are those of the published runs."""

import analysis
from tests.docs.pages import DOCS
from tests.shared_files import ROOT

FALLEN = 0.35


def test_each_seeds_onset_is_shown_in_sequences():
    curves = analysis.curve_table(analysis.load(ROOT / "published/clamping-laptop")).to_pylist()
    onsets = {}
    for row in sorted(curves, key=lambda row: row["step"]):
        if row["train/loss"] is not None and row["train/loss"] < FALLEN:
            of_seeds = onsets.setdefault(row["condition"], {})
            of_seeds.setdefault(row["seed"], row["step"] * row["batch_size"])
    page = (DOCS / "results.md").read_text()
    assert len(onsets) == 4
    assert f"fall below {FALLEN}" in page
    for condition, of_seeds in onsets.items():
        shown = "; ".join(f"{onset:,}" for onset in sorted(of_seeds.values()))
        assert f"| {condition} | {shown} |" in page
