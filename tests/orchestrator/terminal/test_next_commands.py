"""The commands that a sweep ends by suggesting are typed as they stand, and do what they say."""

import shlex
from pathlib import Path
from unittest import mock

import pytest

import analysis
from analysis.report.answer import answer, findings
from analysis.stats.commands import Commands
from analysis.store.layout import PUBLISHED
from orchestrator import evaluate, status, sweep
from orchestrator.driver import main_loop
from orchestrator.terminal.display import Display
from search_spaces.errors import SweepError
from tests.orchestrator.terminal.calling import call, contents

TINY = """
steps: 4
eval_every: 2
eval_sequences: 16
batch_size: 4
data: {classes: 40}
model: {arch: rnn, depth: 1, width: 8}
"""
RATES = "grid: {optimizer.max_lr: [0.001, 0.01]}\n"
CONDITIONS = "conditions: {a: {optimizer.max_lr: 0.001}, b: {optimizer.max_lr: 0.01}}\n"
SEARCH = "search: {draws: 2, space: {optimizer.max_lr: {log_uniform: [1e-3, 1e-2]}}}\n"
LONGER_ON_A_LAPTOP = "scales: {laptop: {steps: 6}}"
OUT = "my results"

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(text, *options):
    Path("mine.yaml").write_text(TINY + text)
    printed = call(sweep.run, "mine.yaml", "--out", OUT, "--local", *options)
    return analysis.load(OUT), printed


def follow(command):
    """The results that it writes."""
    _, name, *words = shlex.split(command)
    if name == "evaluate":
        call(evaluate.evaluate, *words)
    else:
        call(sweep.run, *words, "--local")
    return analysis.load(words[words.index("--out") + 1] if "--out" in words else OUT)


def column(results, name):
    return sorted(results.runs[name].to_pylist())


@pytest.mark.parametrize("published", [False, True])
def test_missing_runs_more_seeds_and_more_steps(published):
    claims = "claims: [{says: A, of: {optimizer.max_lr: 0.01}, above: chance}, "
    claims += "{says: B, of: {optimizer.max_lr: 0.001}, near: chance, margin: 0.1}]"
    results, printed = train(RATES + claims, "--set", "optimizer.max_lr=0.001")
    said = "\n".join(findings(results))
    assert said in printed
    assert said in call(status.status, OUT)
    if published:
        Path(OUT, PUBLISHED).touch()
    before = contents(Path(OUT))
    missing, seeds, longer = (step.command for step in answer(analysis.load(OUT)).steps)
    assert column(follow(longer), "last_step") == [16]
    assert column(follow(seeds), "seed") == [0, 1, 2]
    whole = follow(missing)
    assert all(each.weakest.effect is not None for each in analysis.verdicts(whole))
    assert (contents(Path(OUT)) == before) == published


@pytest.mark.parametrize(("cause", "code"), [(KeyboardInterrupt, 130), (SweepError("full"), 1)])
def test_a_sweep_that_ends_early_leaves_a_page_that_says_so(cause, code, monkeypatch):
    """By then a page has been written that says that it is running."""
    Path("mine.yaml").write_text(TINY + "seeds: 3\n" + RATES)
    with monkeypatch.context() as patch:
        patch.setattr(main_loop, "REWRITE_SECONDS", 0)
        patch.setattr(main_loop, "SHARE_OF_TIME", 1e9)
        patch.setattr(Display, "run_ended", mock.Mock(side_effect=[*[None] * 4, cause]))
        call(sweep.run, "mine.yaml", "--out", OUT, "--local", expect=code)
    page = Path(OUT, "report.html").read_text()
    assert "<b>Stopped.</b>" in page
    assert "was running" not in page
    command = answer(analysis.load(OUT)).unfinished.command
    assert command in call(status.status, OUT)
    assert column(follow(command), "status") == ["finished"] * 6


def test_a_condition_that_was_left_out():
    claims = "claims: [{says: A, of: {condition: a}, above: {condition: b}}]"
    results, _ = train(CONDITIONS + claims, "--set", "condition=a", "--set", "seeds=2")
    step = answer(results).steps[0]
    assert "`--set condition=a` left it out" in step.why
    assert column(follow(step.command), "condition") == ["a", "a", "b", "b"]


def test_a_probe_that_was_not_scored():
    results, _ = train("claims: [{says: A, of: {probe: flip}, above: chance}]")
    for command in (
        Commands(results).with_probes(["flip"], False),
        answer(results).steps[0].command,
    ):
        assert analysis.verdicts(follow(command))[0].weakest.effect is not None


def test_a_search_with_more_sequences_and_more_steps():
    commands = Commands(train(SEARCH)[0])
    assert set(follow(commands.more_sequences()).metrics["n"].to_pylist()) >= {64}
    assert column(follow(commands.more_seeds()), "confirms").count(True) == 3
    assert set(column(follow(commands.more_steps(8)), "last_step")) >= {8}


@pytest.mark.parametrize(
    "text",
    [
        "optimizer: {max_lr: 1e30, warmup_steps: 1}",
        "search: {draws: 2, space: {optimizer.max_lr: {log_uniform: [1e29, 1e30]}}}",
    ],
)
def test_a_lower_rate_after_every_run_diverged(text):
    results, _ = train(text)
    assert set(column(results, "status")) == {"diverged"}
    [step] = answer(results).steps
    [rate] = column(follow(step.command), "optimizer.max_lr")
    assert rate == pytest.approx(column(results, "optimizer.max_lr")[0] / 10, rel=0.05)


def test_more_steps_than_a_cosine_schedule_has():
    results, _ = train("optimizer: {schedule: cosine, warmup_steps: 1, decay_steps: 4}")
    [step] = answer(results).steps
    again = follow(step.command)
    assert column(again, "last_step") == column(again, "optimizer.decay_steps") == [16]


def test_a_smoke_run_is_sent_to_laptop_scale():
    results, _ = train(LONGER_ON_A_LAPTOP, "--scale", "smoke", "--set", "model.width=4")
    [step] = answer(results).steps
    again = follow(step.command)
    assert (again.manifest.sweep.scale, column(again, "model.width")) == ("laptop", [4])


def stage(name, text, steps):
    Path(f"{name}.yaml").write_text(TINY.replace("steps: 4", f"steps: {steps}") + text)
    call(sweep.run, f"{name}.yaml", "--out", name, "--local")


def add_seeds(name):
    for command in Commands(analysis.load(name)).more_seeds(2).split(" && "):
        call(sweep.run, *shlex.split(command)[2:], "--local")
    return analysis.load(name)


def test_more_seeds_of_a_third_stage_whose_first_has_other_seeds_and_has_trained_on():
    stage("first", "seeds: 2", 2)
    stage("second", "seed: 1\nstart: {store: first}", 4)
    stage("third", "seed: 1\nstart: {store: second}", 6)
    call(sweep.run, "--from", "first", "--set", "steps=8", "--local")
    third = add_seeds("third")
    assert column(third, "seed") == [1, 2]
    assert column(third, "start_run") == column(analysis.load("second"), "run_id")
    assert column(analysis.load("second"), "start_step") == [2, 2]


def test_more_seeds_of_a_stage_that_continues_fresh_seeds_leave_the_search_as_it_is():
    stage("first", SEARCH.replace("draws: 2", "draws: 2, confirm: 1"), 2)
    stage("second", "seed: 100000\nstart: {store: first}", 4)
    assert column(add_seeds("second"), "seed") == [100_000, 100_001]
    assert column(analysis.load("first"), "seed") == [0, 0, 100_000, 100_001]
