"""What is refused of `interventions` before anything trains."""

import contextlib
import math

import numpy as np
import pytest

from orchestrator.driver.interventions import check_interventions
from orchestrator.driver.set_values import check_segments
from search_spaces.errors import InputError
from search_spaces.files.loading import load_sweep
from search_spaces.search.plan import Run, plan_runs
from search_spaces.settings.run import RunSettings
from search_spaces.settings.start import Parent
from trainers.task_data import TaskData
from trainers.tasks import data_class
from trainers.tasks.regression import Regression

SMALL = ["steps=10", "model.depth=3", "model.width=8", "model.heads=2"]


def check(entries, *sets, parent=None):
    sweep = load_sweep("{name: x}", sets=[*SMALL, f"interventions={entries}", *sets])
    [run] = plan_runs(sweep, [], "")
    data = data_class(sweep.task_name).open(sweep.source)
    check_interventions([Run("", None, run.settings, parent)], sweep, 10, data)


@pytest.mark.parametrize("entry", ["{freeze: layer3.*}", "{reset: head, every: 2}"])
def test_a_pattern_that_matches_nothing_is_told_the_names(entry):
    with pytest.raises(
        InputError, match=r"no weight.* layerN\.key\.bias.* head\.kernel.* N from 0 to 2\."
    ):
        check(f"[{{freeze: layer2.*}}, {entry}]")


@pytest.mark.parametrize(
    "entry", ["{freeze: head.*, from: 10}", "{reset: head.*, every: 10}", "{reset: head.*}"]
)
def test_a_range_that_is_never_reached_is_told_the_steps(entry):
    with pytest.raises(InputError, match=r"never reached.* 0 to 9"):
        check(entry)


def test_a_stage_may_have_an_entry_that_is_over_only_if_its_parent_had_it():
    entries, parent = '[{"freeze": "head.*", "until": 4}]', Parent(run_id="a", step=4, digest="")
    check(entries, parent=parent.model_copy(update={"interventions": entries}))
    with pytest.raises(InputError, match=r"never reached.* 4 to 9"):
        check(entries, parent=parent)


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        ("{set: {data.context: 6}}", "data.context=6 would change the shape of the sequences"),
        ("{set: {data.labels: 50}, from: 3}", "step 3: .* shape of the weights"),
        ("{set: {optimizer.name: sgd}}", "shape of the optimizer's state"),
        ("{set: {data.seed: 1}}", "second sweep"),
        ("{set: {model.depth: 1}}", "not a setting of this task's data"),
        ("{set: {data.bursty: 1}}", "Did you mean data.p_bursty"),
        ("{set: {data.p_bursty: 2}}", "data.p_bursty: 2 should be less"),
        ("{set: {data.burst: '99'}}", "must fit in the context"),
        ("{set: {optimizer.schedule: Cosine}}", "set optimizer.decay_steps"),
        ("{set: {optimizer.decay_steps: 5}}", "has no effect unless"),
        ("[{set: {data.zipf: 1}}, {set: {data.zipf: 2}}]", "set twice at step 0"),
        ("{set: {data.burst: 1}, ramp: 2}", "cannot be ramped. Only these .*data.zipf"),
        ("{set: {optimizer.clip_norm: 1}, ramp: 2}", "a number at both ends"),
    ],
)
def test_a_value_that_cannot_be_set_is_refused(entries, said):
    with pytest.raises(InputError, match=said):
        check(entries, "model.arch=rnn")


class Scaled(Regression):
    in_arrays: float = 1.0
    in_python: float = 1.0

    def arrays(self):
        return super().arrays()._replace(size=np.int32(self.in_arrays))

    def loss(self, outputs, *shown):
        return super().loss(outputs, *shown) * math.sqrt(self.in_python)


@pytest.mark.parametrize(
    ("option", "said"),
    [("noise", None), ("pool", "Only these"), ("in_arrays", "arrays"), ("in_python", "traced")],
)
def test_an_option_ramps_only_if_its_task_takes_a_traced_value(option, said, monkeypatch):
    monkeypatch.setattr("trainers.checks.task.check_task", lambda task: None)
    entries = [{"set": {f"task.options.{option}": 2}, "ramp": 2}]
    settings = {"task.name": f"{__name__}:Scaled", "model.arch": "rnn", "interventions": entries}
    settings |= {
        f"task.options.{name}": value for name, value in Scaled.description.options.items()
    }
    with pytest.raises(InputError, match=said) if said else contextlib.nullcontext():
        check_segments(RunSettings.from_dotted(settings), TaskData())
