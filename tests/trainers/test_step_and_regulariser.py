"""An own task's sampler and loss read the step, and its regulariser trains but is no loss."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from search_spaces.errors import InputError
from search_spaces.settings.run import RunSettings
from search_spaces.settings.schedule import Schedule
from trainers import Metric, ProbeDescription, Task, TaskDescription, kernels
from trainers.checks.task import check_training
from trainers.pack import Pack
from trainers.problem import Problem
from trainers.step import Program, loss_and_gradients, state_shapes

TINY = {"model.depth": 1, "model.width": 4, "model.heads": 1, "batch_size": 2}
METRICS = ("loss", "sampled_at", "scored_at")


class Clock(Task):
    token_count = 2
    description = TaskDescription(
        probes={name: ProbeDescription(title="", metrics=METRICS) for name in ("train", "a", "b")},
        metrics=dict.fromkeys(METRICS, Metric()),
        icl=("a", "loss"),
        iwl=("a", "loss"),
        picking=("b", "loss"),
    )

    def sample(self, key, arrays, size, step=70):
        return jax.random.normal(key, (size, 2, 1)), jnp.full(size, step)

    def predict(self, net, x, steps):
        return nn.Dense(1)(net.backbone(nn.Dense(net.width)(x)))[:, -1, 0]

    def score(self, arrays, sequences, outputs, step=90):
        loss = (outputs - jnp.sin(step)) ** 2
        return {"loss": loss, "sampled_at": sequences[1], "scored_at": jnp.full(len(loss), step)}

    def chance(self, probe, means):
        return {}


class Regularised(Clock):
    def regulariser(self, weights, step):
        squares = jax.tree.map(jnp.square, weights)
        return (1 + step) * squares["layer0.query.kernel"].sum()


class Sparse(Clock):
    def regulariser(self, activations):
        return activations["layer0.values"].sum()


@pytest.mark.slow
def test_training_reads_each_runs_step_and_probes_the_default():
    runs = [RunSettings.from_dotted(TINY | {"optimizer.max_lr": lr}) for lr in (1, 2)]
    problem = Problem.build(Regularised(), Schedule(eval_sequences=2))
    whole, resumed = Pack(runs, problem), Pack(runs, problem)
    whole.train_until(3)
    resumed.states = [whole.states[0], resumed.states[1]]
    for pack in (whole, resumed):
        pack.train_until(5)
    jax.tree.map(np.testing.assert_array_equal, resumed.states, whole.states)
    for rows in resumed.evaluate():
        found = {(row.probe, row.metric): row.value for row in rows}
        assert found["train", "sampled_at"] == found["train", "scored_at"] == np.mean(range(5))
        assert (found["a", "sampled_at"], found["a", "scored_at"]) == (70, 90)
        assert found["train", "regulariser"] > 0


def test_a_regulariser_adds_its_gradient_and_leaves_the_loss():
    run = RunSettings.from_dotted(TINY | {"model.attention_only": True})
    shapes = state_shapes(Program.of(run, Clock()), run)
    random = np.random.RandomState(0)
    state = jax.tree.map(lambda s: random.normal(0, 0.5, s.shape).astype(s.dtype), shapes)
    state, batch = state._replace(step=2), (np.float32(random.normal(size=(2, 2, 1))), np.zeros(2))

    def step(task):
        program = dataclasses.replace(Program.of(run, task), kernels=kernels.CPU)
        scores, slopes, _ = loss_and_gradients(program, state, (), (batch, batch))
        return scores, slopes["backbone"]["last_layer"]

    (plain, usual), (scores, slopes), (_, sparse) = jax.jit(
        lambda: [step(task()) for task in (Clock, Regularised, Sparse)]
    )()
    kernel = state.params["backbone"]["last_layer"]["query"]["kernel"]
    np.testing.assert_allclose(scores["loss"], plain["loss"], rtol=1e-5)
    np.testing.assert_allclose(scores["regulariser"], 3 * (kernel**2).sum(), rtol=1e-5)
    added = slopes["query"]["kernel"] - usual["query"]["kernel"]
    np.testing.assert_allclose(added, 6 * kernel, atol=1e-4)
    # Each number of the bias is in the values of two positions of two sequences.
    np.testing.assert_allclose(sparse["value"]["bias"] - usual["value"]["bias"], 4, atol=1e-4)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"sample": lambda self, key, arrays, size, step: 0}, "give `step` a default"),
        ({"regulariser": lambda self, params: 0}, "from weights, activations and step"),
        ({"regularizer": lambda self, weights: 0}, "never called"),
    ],
)
def test_a_signature_that_cannot_be_served_is_refused(methods, message):
    with pytest.raises(TypeError, match=message):
        type("Mine", (Clock,), methods)


@pytest.mark.parametrize(
    ("regulariser", "message"),
    [
        (lambda self, weights: weights["layer1.key.bias"], r"no layer1.key.bias.*layer0.key.bias"),
        (lambda self, weights: weights["layer0.key.bias"], "one number"),
        (lambda self, step: 1.0 if step > 5 else 0.0, "Tracer"),
    ],
)
def test_a_step_that_would_fail_is_refused(regulariser, message):
    task = type("Mine", (Clock,), {"regulariser": regulariser})()
    with pytest.raises(InputError, match=message):
        check_training(task, RunSettings.from_dotted(TINY))
