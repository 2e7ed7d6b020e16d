"""Subclasses of our transformer and of our tasks, from a sweep file to a loaded model."""

import math
import shutil

import numpy as np
import pytest
import yaml

import analysis
import orchestrator
from analysis.store.files import Store
from orchestrator.driver.checks import _check_own_training
from orchestrator.driver.planning import make_plan
from search_spaces.files.loading import read_sweep
from search_spaces.settings.task_description import TRAIN_LOSS
from search_spaces.tasks.lookup import best_constant
from tests.commands import metrics, runs
from tests.orchestrator.in_process import work
from tests.shared_files import ROOT
from tests.trainers.tasks.every_task import SMALL
from trainers.tasks import task_of

MINE = """
import flax.linen as nn
import jax
from trainers import FewShot, Markov, ProbeDescription, Transformer

class Same(FewShot):
    description = FewShot.description.with_probes({"one": ProbeDescription(title="One class")})

    def sample_probe(self, name, key, arrays, size):
        return self.sequences_of(key, arrays, jax.numpy.full((size, 3), 7))

class Resampled(FewShot):
    def sample(self, key, arrays, size):
        return super().sample(key, arrays, size)

class Halved(FewShot):
    def arrays(self):
        arrays = super().arrays()
        return arrays._replace(thresholds=arrays.thresholds // 2, p_bursty=arrays.p_bursty / 2)

class QueryOnly(FewShot):
    def predict(self, net, items, labels):
        logits = super().predict(net, items, labels)
        return logits[:, -1] if logits.ndim == 3 else logits

class Chains(Markov):
    pass

class Layer(Transformer):
    pass

class Other(nn.Module):
    pass
"""


@pytest.fixture
def sweep(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(SMALL | {"data": {"classes": 40}}))
    return tmp_path / "small.yaml"


def plan(sweep, *sets):
    return make_plan(read_sweep(str(sweep), sets=sets), Store.at(sweep.parent / "out"))


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        (["model.arch=mine:Other", "model.positions=rotary"], "only the transformer"),
        (["model.arch=mine:Layer", "model.heads=3"], "must divide the width"),
        (["task.name=mine:Same", "data.burst=9"], "must fit in the context"),
    ],
)
def test_the_built_ins_rules_hold(sweep, sets, message):
    with pytest.raises(orchestrator.InputError, match=message):
        plan(sweep, *sets)


def test_a_searched_width_suits_a_subclasss_rotary_heads(sweep):
    sets = ["model.arch=mine:Layer", "model.heads=3", "model.positions=rotary", "search.draws=4"]
    planned = plan(sweep, *sets, "search.space.model.width={uniform: [8, 80]}")
    assert {run.settings.model.width % 6 for run in planned.runs} == {0}


@pytest.mark.parametrize(
    ("name", "known"), [("Same", True), ("Resampled", False), ("Halved", False)]
)
def test_the_settings_give_the_level_of_train_only_under_our_sampler(sweep, name, known):
    planned = plan(sweep, f"task.name=mine:{name}")
    level = best_constant(planned.sweep, planned.runs[0].settings.dotted(), TRAIN_LOSS)
    assert math.isfinite(level) == known


def test_a_ramp_may_not_overwrite_a_subclasss_arrays(sweep):
    ramp = "interventions=[{set: {data.p_bursty: 0}, ramp: 5}]"
    planned = plan(sweep, "task.name=mine:Halved", "model.arch=rnn", ramp)
    with planned.code.importable():
        assert task_of(planned.runs[0].settings, planned.data).ramp_keys() == []


@pytest.mark.parametrize("how", ["data.loss=all", "interventions={set: {data.loss: all}, from: 5}"])
def test_a_subclass_may_not_ignore_the_loss_at_every_label(sweep, how):
    sets = how, "model.arch=rnn", "model.depth=1"
    _check_own_training(plan(sweep, "task.name=mine:Same", *sets))
    with pytest.raises(orchestrator.InputError, match=r"QueryOnly: .*one loss for each sequence"):
        _check_own_training(plan(sweep, "task.name=mine:QueryOnly", *sets))


def test_a_subclass_may_read_any_setting_so_shares_no_code_between_them(sweep):
    for name, programs in {"few_shot": 1, "mine:Same": 2}.items():
        planned = plan(sweep, f"task.name={name}", "data.zipf=[0, 1]")
        with planned.code.importable():
            assert len({task_of(run.settings, planned.data) for run in planned.runs}) == programs


@pytest.fixture
def chains(sweep):
    task = {"name": "markov", "options": {"states": 3, "length": 9}}
    sweep.write_text(yaml.safe_dump(SMALL | {"task": task}))
    return sweep


def tasks_of(planned):
    with planned.code.importable():
        return [task_of(run.settings, planned.data) for run in planned.runs]


@pytest.mark.parametrize("key", ["pool", "seed"])
def test_a_subclass_of_the_chains_shares_no_code_between_pools(chains, key):
    for name, programs in {"markov": 1, "mine:Chains": 2}.items():
        planned = plan(chains, f"task.name={name}", f"task.options.{key}=[1, 2]")
        assert len(set(tasks_of(planned))) == programs


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("task.options.pool=0", "task.options.pool: should be from 1 to"),
        ("task.options.states=1", "task.options.states: should be from 2 to"),
        ("model.tie_labels=true", "model.tie_labels: this task has no labels"),
    ],
)
def test_the_rules_of_the_chains_hold_for_a_subclass(chains, setting, message):
    with pytest.raises(orchestrator.InputError, match=message):
        tasks_of(plan(chains, "task.name=mine:Chains", setting))


@pytest.mark.slow
def test_a_task_that_changes_nothing_trains_as_ours_on_own_data_and_in_a_stage(sweep, tmp_path):
    np.save(data := tmp_path / "data.npy", np.random.RandomState(0).normal(size=(70, 3, 20)))
    sets = [f"data.source={data}", "data.label_tokens=2", "data.loss=all", "probes=icl_copy"]
    stage = [f"start.store={tmp_path / 'ours'}", "steps=30", "data.loss=query", "data.seed=1"]
    for name, more in {"": [], " later": stage}.items():
        work(sweep, tmp_path / f"ours{name}", *sets, *more)
        work(sweep, tmp_path / f"mine{name}", *sets, *more, "task.name=mine:Same")
        ours, mine = (
            {key[1:]: value for key, value in metrics(tmp_path / f"{whose}{name}").items()}
            for whose in ("ours", "mine")
        )
        assert ours == {key: value for key, value in mine.items() if key[1] != "one"} != mine

    model = orchestrator.load_model(tmp_path / "mine")
    assert (model.probe("one")[1] == 7).all()
    assert model.probe(shots=1, data="gaussian")[0].shape == (16, 3, 16)
    both = [analysis.load(tmp_path / name) for name in ("ours", "mine")]
    assert analysis.figures.overlay(*both)


def run_example(name, tmp_path, **overrides):
    folder = shutil.copytree(ROOT / "examples" / name, tmp_path / "my project")
    [code] = folder.glob("*.py")
    assert code.read_text().count("\n") < 25
    file, out = folder / "sweep.yaml", tmp_path / "out"
    overrides |= {"seeds": 1, "model.width": 8}
    orchestrator.run_sweep(file, scale="smoke", out=out, overrides=overrides, local=True)
    assert {row["status"] for row in runs(out)} == {"finished"}
    return out


@pytest.mark.slow
def test_the_example_of_an_attention_function(tmp_path):
    own = {"model.arch": "my_attention:SigmoidAttention", "model.positions": "rotary"}
    out = run_example("own_attention", tmp_path, **own, **{"model.attention_only": True})
    assert "Induction score" in (out / "report.html").read_text()
    model = orchestrator.load_model(out)
    inputs = model.probe()
    first = model.attention(*inputs)[..., 0, :].sum(axis=-1)
    assert 0 < first.min() < 0.5  # a softmax would give 1
    assert model.ablate([(0, 1)]).score()["loss"] != model.score()["loss"]


@pytest.mark.slow
def test_the_example_of_a_sampler(tmp_path):
    out = run_example("own_sampler", tmp_path, **{"task.options.since": 10, "model.depth": 1})
    assert "query is a copy" in (out / "report.html").read_text()
    found = metrics(out)
    right, wrong = (
        [found[row["run_id"], step, "train", "loss"] for step in (10, 20)] for row in runs(out)
    )
    assert right[0] == wrong[0]
    assert right[1] != wrong[1]
