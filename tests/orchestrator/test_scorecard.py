"""`icl-sweep scorecard`: which sweeps it runs, what it refuses, and what a failure stops."""

import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest

import analysis
import orchestrator
from analysis.store import scorecard as stored
from analysis.store.files import Store
from orchestrator import scorecard_running
from orchestrator.driver import widths
from orchestrator.drop import drop
from orchestrator.errors import InputError, SweepError
from published.add import publish
from search_spaces.files import loading
from tests.analysis.made_up_scorecards import results_of, write_scorecard
from tests.orchestrator.terminal.calling import call

MODELS = """
import flax.linen as nn
import jax
from trainers import Transformer

class Mixer(nn.Module):
    kernel: int = 2

    @nn.compact
    def __call__(self, x):
        mixed = nn.Conv(x.shape[-1], self.kernel, padding="CAUSAL")(x)
        return x + mixed + x[:, ::-1] * (x.shape[1] == 4)  # which peeks in the Markov test

class Copy(Transformer):
    pass

class Deep(Mixer):
    depth: int = 1
"""
MIXER = "mine:Mixer"


def run(model=MIXER, **options):
    return orchestrator.run_scorecard(model, **{"out": "out", "local": True} | options)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scorecard_running, "_BASELINES", [tmp_path / "scorecard"])
    (tmp_path / "mine.py").write_text(MODELS)
    return tmp_path


class Sweeps(list):
    """In the place of training: notes each request, and calls `then` with its test."""

    def __call__(self, request, executor, console, *, answers):
        assert not answers
        test, has_newcomer = request.sweep.removeprefix("scorecard_"), MIXER in str(request.sets)
        self.append((test, has_newcomer))
        self.last = request
        self.then(test, has_newcomer)

    def then(self, test, has_newcomer):
        pass

    def raising(self, error, on, of_baselines_too=False):
        def then(test, has_newcomer):
            if test == on and (has_newcomer or of_baselines_too):
                raise error

        self.then = then


@pytest.fixture
def sweeps(monkeypatch):
    monkeypatch.setattr(scorecard_running, "carry_out", found := Sweeps())
    return found


@pytest.mark.parametrize(
    ("error", "cause"), [(InputError("it peeks"), "it peeks"), (KeyError(1), "KeyError: 1")]
)
def test_a_failed_test_keeps_its_baselines_and_the_other_tests(sweeps, folder, error, cause):
    sweeps.raising(error, on="regression")
    [failure] = run().failures
    assert failure.startswith(f"Regression, Mixer: {cause}")
    assert [each for each in sweeps if each[1]] == [(test, True) for test in stored.TESTS]
    assert [each for each in sweeps if not each[1]] == [("regression", False)]
    assert cause in (folder / "out/report.html").read_text()
    sweeps.raising(error, on=None)
    assert run().failures == []


@pytest.mark.parametrize(
    ("error", "of_baselines_too"),
    [(KeyboardInterrupt(), False), (SweepError("no disk"), False), (InputError("in use"), True)],
)
def test_what_is_not_the_newcomers_fault_stops_the_whole(sweeps, folder, error, of_baselines_too):
    sweeps.raising(error, "memorising", of_baselines_too)
    with pytest.raises(type(error)):
        run()
    assert sweeps[-1][0] == "memorising"
    assert analysis.load_scorecard("out").failures == []
    assert (folder / "out/report.html").exists()


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("mine:Mixr", {}, "Did you mean Mixer"),
        ("elsewhere/mine.py:Mixer", {}, "elsewhere/mine.py: no such file"),
        ("lstm", {}, "is one of the baselines"),
        (MIXER, {"overrides": {"model.options.kernl": 3}}, "Did you mean kernel"),
        ("gru", {"overrides": {"model.options.kernel": 3}}, "takes no options"),
        (MIXER, {"overrides": {"model.options.kernel": [3, 9]}}, "give one value"),
        (MIXER, {"overrides": {"model.arch": "gru"}}, "baselines are fixed"),
        (MIXER, {"overrides": {"model": {"arch": "gru"}}}, "baselines are fixed"),
        (MIXER, {"overrides": {"task.name": "few_shot"}}, "tests are fixed"),
        (MIXER, {"overrides": {"search.sampler": "tpe"}}, "tries the same ones for all"),
        (MIXER, {"confirm": 2}, "at least 3 fresh seeds"),
        (MIXER, {"reuse": "."}, "Give a scorecard's folder"),
        (MIXER, {"out": "."}, r"\(mine.py\)"),
    ],
)
def test_what_is_wrong_for_every_test_is_refused_before_any(sweeps, model, options, message):
    with pytest.raises(InputError, match=message):
        run(model, **options)
    assert (sweeps, Store.at("out").names()) == ([], [])


def test_a_test_that_has_not_begun_takes_nothing_that_a_later_one_would_refuse(sweeps, folder):
    begun = results_of("markov", lambda row: 0.5)
    begun.manifest.sources = {"mine.py": MODELS}
    write_scorecard("out", stored.Card(newcomer=MIXER), {"markov": begun})
    with pytest.raises(InputError, match=f"holds the scorecard of {MIXER}"):
        run("mine:Copy")
    with pytest.raises(InputError, match=r"model\.options\.kernel: stored null, now 3"):
        run(overrides={"model.options.kernel": 3, "eval_every": 250})
    (folder / "mine.py").write_text(MODELS.replace("kernel: int = 2", "kernel: int = 3"))
    with pytest.raises(InputError, match=r"mine\.py has changed"):
        run(overrides={"eval_every": 250})
    assert sweeps == []


@pytest.mark.parametrize(
    ("model", "keys"),
    [(MIXER, ["depth", "dropout"]), ("mine:Deep", ["dropout"]), ("mine:Copy", []), ("gru", [])],
)
def test_a_setting_that_reaches_only_the_baselines_is_said(sweeps, folder, model, keys):
    scorecard = run(model, overrides={"model.depth": 4, "model.dropout": 0.1, "model.heads": 2})
    assert [each.split()[0] for each in scorecard.warnings] == [f"model.{key}" for key in keys]
    assert ("layers only" in (folder / "out/report.html").read_text()) == bool(keys)


def test_the_page_keeps_no_rank_that_rested_on_a_dropped_run(folder, monkeypatch):
    monkeypatch.setattr("analysis.report.pages.write_report", mock.Mock())
    begun = results_of("markov", lambda row: 0.5, archs=("lstm", MIXER))
    write_scorecard("out", stored.Card(newcomer=MIXER), {"markov": begun})
    (page := folder / "out/report.html").write_text("Level with LSTM")
    last = begun.runs["run_id"][-1].as_py()
    assert "is a scorecard" in call(drop, "out", last, "--yes", expect=2)
    call(drop, "out/markov", last, "--yes")
    assert "It is not finished: 1 run to go." in page.read_text()


def test_an_edit_in_mid_command_reaches_no_test(sweeps, folder):
    kernels = []

    def then(test, has_newcomer):
        (folder / "layers/mine.py").write_text("raise SystemExit")
        kernels.append(__import__("mine").Mixer.kernel)

    (folder / "layers").mkdir()
    (folder / "layers/mine.py").write_text(MODELS.replace("kernel: int = 2", "kernel: int = 7"))
    sweeps.then = then
    run("layers/mine.py:Mixer")
    assert (kernels, "mine" in sys.modules) == ([7] * 5, False)


def test_a_file_that_an_option_names_is_part_of_the_model(sweeps, folder):
    text = MODELS.replace("kernel: int = 2", "kernel: int = 2\n    table: str = __file__")
    (folder / "mine.py").write_text(text)
    (table := folder / "gains.txt").write_text("1")
    options, seen = {"model.options.table": "gains.txt", "eval_every": 250}, []

    def then(test, has_newcomer):
        table.write_text("2")
        seen.append(Path(__import__("mine").__file__).with_name("gains.txt").read_text())

    sweeps.then = then
    run(overrides=options)
    assert seen == ["1"] * 5

    begun = results_of("markov", lambda row: 0.5)
    begun.manifest.sweep.fixed["model.options.table"] = "gains.txt"
    begun.manifest.sources = {"mine.py": text, "gains.txt": "1"}
    write_scorecard("out", stored.Card(newcomer=MIXER), {"markov": begun})
    with pytest.raises(InputError, match=r"gains\.txt has changed"):
        run(overrides=options)


@pytest.mark.parametrize(
    ("options", "local"),
    [
        ({"scale": "smoke"}, True),
        ({"scale": "smoke", "max_concurrent": 2}, False),
        ({"scale": "laptop"}, False),
    ],
)
def test_smoke_scale_starts_no_ray_unless_it_is_asked_to(sweeps, monkeypatch, options, local):
    monkeypatch.setattr(orchestrator.launch, "_run_apart", orchestrator.launch._run_here)
    run(None, local=False, **options)
    assert sweeps.last.local == local


TINY = """
name: {name}
task: {{name: {task}}}
model: {{parameters: 10000, depth: 1, heads: 1}}
grid: {{model.arch: [transformer, lstm]}}
steps: 4
eval_every: 2
eval_sequences: 16
batch_size: 4
search: {{draws: 2, confirm: 3, space: {{optimizer.max_lr: {{log_uniform: [1e-3, 1e-2]}}}}}}
claims: [{{says: All learn, of: {{at: final}}, below: chance}}]
"""


@pytest.fixture
def two_tiny_tests(folder, monkeypatch):
    tasks = {
        "markov": "markov, options: {states: 3, length: 5, pool: 4}",
        "regression": "regression, options: {dimensions: 2, context: 3, pool: 4}",
    }
    files = {f"scorecard_{name}": folder / f"{name}.yaml" for name in tasks}
    for (name, file), task in zip(files.items(), tasks.values(), strict=True):
        file.write_text(TINY.format(name=name, task=task))
    monkeypatch.setattr(loading, "built_in_sweeps", lambda: files)
    whole = dict(stored.TESTS)
    for name in whole.keys() - tasks.keys():
        del stored.TESTS[name]
    yield
    stored.TESTS.clear()
    stored.TESTS.update(whole)


def trained_in(out, test):
    runs, store = analysis.load(f"{out}/{test}").runs.to_pylist(), Store.at(f"{out}/{test}")
    return {run["model.arch"] for run in runs if store.checkpoint_steps(run["run_id"])}


@pytest.mark.slow
@pytest.mark.usefixtures("two_tiny_tests")
def test_published_baselines_are_copied_and_a_newcomer_trains_fails_resumes_and_grows(
    folder, capsys
):
    baselines = run(None, out="baselines")
    printed = capsys.readouterr().out
    assert ("Test 2 of 2" in printed, "\nNext " in printed) == (True, False)
    with pytest.raises(InputError, match="these baselines go to scorecard/laptop"):
        publish(Store.at("baselines"), folder / "scorecard/smoke")
    publish(Store.at("baselines"), folder / "scorecard/laptop")
    shutil.rmtree("baselines")

    options = {"model.options.kernel": 3}
    with mock.patch.object(widths, "_width_of", wraps=widths._width_of) as counting:
        scorecard = run(overrides=options)
    assert {call.args[1]["model.arch"] for call in counting.call_args_list} == {MIXER}
    regression, markov = scorecard.tests
    assert (trained_in("out", "regression"), trained_in("out", "markov")) == ({MIXER}, set())
    assert (markov.newcomer.failed, "the future" in markov.newcomer.cause) == (True, True)
    for test, published in zip(scorecard.tests, baselines.tests, strict=True):
        assert [each.score for each in test.baselines] == [e.score for e in published.baselines]
    assert (regression.newcomer.seeds, len(scorecard.failures)) == (3, 1)
    assert all(abs(each.parameters / 10000 - 1) <= 0.1 for each in regression.entries)
    assert all(each.standing.comparison.confirmed for each in regression.baselines)
    assert scorecard.card.times.seconds.keys() == {"transformer", "lstm", MIXER}

    again = run(overrides=options)
    assert (again.card, again.tests[0].newcomer) == (scorecard.card, regression.newcomer)
    assert again.tests[0].results.stretches == regression.results.stretches

    assert run(overrides=options, plain_kernels=True).card.times.plain_kernels

    grown = run(overrides=options | {"steps": 6}, confirm=4).tests[0]
    assert {(each.steps, each.seeds) for each in grown.entries} == {(6, 4)}
    with pytest.raises(InputError, match="is for baselines"):
        publish(Store.at("out"), folder / "scorecard/laptop")
