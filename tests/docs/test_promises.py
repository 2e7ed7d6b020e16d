"""The pages that promise a result lead to it. `test_following.py` follows the others."""

import re

import pytest

import analysis
from tests.commands import run
from tests.docs.pages import DOCS, blocks_of, follow

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("optimised")]

CLAMP, TASK, INSIDE, DEBUG = PROMISING = [
    DOCS / f"how-to/{name}.md"
    for name in (
        "intervene-in-training",
        "add-a-task-or-probe",
        "look-inside-a-model",
        "debug-a-model",
    )
]


def test_the_tutorial_prints_what_it_shows(tmp_path):
    def without_numbers(line):
        """Another processor rounds differently."""
        return re.sub(r"\d+", "0", " ".join(line.split()))

    tutorial = DOCS / "tutorial.md"
    print(printed := follow(tutorial, tmp_path))
    outcomes = re.findall(r"(?m)^Claim \d +(\w+):", printed)
    assert outcomes == ["supported", "unreplicated", "supported", "supported"]
    shown = [block.text for block in blocks_of(tutorial) if block.language == "text"]
    assert len(shown) == 2
    for part in (part for text in shown for part in text.split("...")):
        assert without_numbers(part) in without_numbers(printed)


def test_a_clamp_leads_to_its_verdict_and_only_new_conditions_train(tmp_path):
    printed = follow(CLAMP, tmp_path)
    [verdict] = analysis.verdicts(analysis.load(tmp_path / "results/first_layer"))
    assert verdict.outcome == "supported"
    assert any("clamp" in note for note in verdict.notes)
    assert "supported" in printed

    further = re.findall(r"\| `(\{.*\})` \|", CLAMP.read_text())
    more = "".join(f"  next {n}: {{interventions: [{each}]}}\n" for n, each in enumerate(further))
    sweep = tmp_path / "first_layer.yaml"
    sweep.write_text(sweep.read_text().replace("claims:", f"{more}claims:"))
    assert "9,000 left to train" in run(
        sweep, "--out", "results/first_layer", "--dry-run", cwd=tmp_path
    )


def test_a_new_task_leads_to_its_verdict_and_its_leak_is_found(tmp_path):
    follow(TASK, tmp_path)
    [verdict] = analysis.verdicts(analysis.load(tmp_path / "results/levels"))
    assert verdict.outcome == "supported"
    assert (tmp_path / "results/levels/report.html").is_file()

    task = tmp_path / "my_tasks.py"
    task.write_text(task.read_text().replace("[:, :-1, None]", "[:, 1:, None]"))
    assert "leaks the target" in run("levels.yaml", "--local", cwd=tmp_path, expect=2)


def test_the_induction_heads_carry_the_answer(tmp_path):
    scores = re.findall(r"(?m)^[01]\.\d\d$", follow(INSIDE, tmp_path))
    assert list(map(float, scores)) == pytest.approx([1, 0.5, 0], abs=0.1)


def test_a_nan_is_traced_to_its_line(tmp_path):
    printed = follow(DEBUG, tmp_path)
    assert re.search(r"jnp\.sqrt\(hidden\).*FloatingPointError.*It stopped", printed, re.DOTALL)
    assert "diverged" in printed
