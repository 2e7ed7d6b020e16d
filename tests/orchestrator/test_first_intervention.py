"""The how-to, followed as it is written."""

import re
import shlex

import pytest

import analysis
from tests.commands import run
from tests.shared_files import ROOT

PAGE = (ROOT / "docs/first_intervention.md").read_text()


@pytest.mark.slow
def test_it_leads_to_the_verdict_that_it_promises(tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL))
    arguments = shlex.split(blocks["sh"].removeprefix("icl-sweep run"))
    (tmp_path / arguments[0]).write_text(blocks["yaml"])
    printed = run(*arguments, cwd=tmp_path)

    [verdict] = analysis.verdicts(analysis.load(tmp_path / arguments[-1]))
    assert verdict.outcome == "supported"
    assert any("clamp" in note for note in verdict.notes)
    assert "supported" in printed

    further = re.findall(r"\| `(\{.*\})` \|", PAGE)
    more = "".join(f"  next {n}: {{interventions: [{each}]}}\n" for n, each in enumerate(further))
    (tmp_path / arguments[0]).write_text(blocks["yaml"].replace("claims:", f"{more}claims:"))
    assert "9,000 to train" in run(*arguments, "--dry-run", cwd=tmp_path)
