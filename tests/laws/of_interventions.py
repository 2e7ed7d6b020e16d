"""Laws of runs whose training is changed on the way."""

import operator
from typing import NamedTuple

import numpy as np
import yaml
from hypothesis import strategies as st

import orchestrator
from tests.laws.experiments import STEPS
from tests.laws.of_stores import ROUNDING
from tests.laws.reading import assert_same

KEPT = {"keep_checkpoints": list(range(STEPS + 1))}
OPTIMIZERS = [
    {"optimizer.weight_decay": 0.1, "optimizer.clip_norm": 0.5},
    {"optimizer.name": "sgd", "optimizer.weight_decay": 0.1},
]
_OF_THE_OPTIMIZER = [
    {"optimizer.max_lr": 0.01},
    {"optimizer.weight_decay": 0.1, "optimizer.clip_norm": 0.5},
    {"optimizer.schedule": "cosine", "optimizer.decay_steps": 9, "optimizer.b2": 0.9},
]
_OF_THE_CLASSES = [{"data.p_bursty": 0, "data.zipf": 2}, {"data.variation": 0.5, "data.burst": 1}]


def changes(experiment, deep):
    """Of the data and of the optimizer at once. Only `deep` ones compile anew."""
    data = (
        _OF_THE_CLASSES
        if experiment.is_few_shot
        else [{"task.options.pool": 2} if experiment.has_pool else {}]
    )
    parts = (st.sampled_from(each if deep else each[:1]) for each in (data, _OF_THE_OPTIMIZER))
    return st.builds(operator.or_, *parts)


class Route(NamedTuple):
    """How a run gets to its last step. No law depends on it."""

    stop: int  # it first ends there
    staged: bool  # and goes on as a stage with the same settings, or else grows
    killed_after: int  # so many writes
    packed: bool


def routes(deep):
    packed = st.booleans() if deep else st.just(False)  # which compiles anew
    return st.builds(Route, st.integers(4, STEPS - 1), st.booleans(), st.integers(3, 14), packed)


class Trained:
    """Seed 0 of a sweep without a grid, with its weights at every step."""

    def __init__(self, lab, settings, route=None):
        self.lab, self.out = lab, lab.new_folder()
        self.first = self.out
        self._settings = lab.experiment.settings | KEPT | settings
        self._pack = 2 if route and route.packed else None
        self._rest_from = route.stop if route and route.staged else 0
        if route:
            self._run({"steps": route.stop})
            if route.staged:
                self.out = lab.new_folder()
                self._settings |= {"start.store": self.first.name}
            with lab.killed_after(route.killed_after):
                self._run()
        self._run()
        self.reading = lab.read(self.out)
        [self.run_id] = (key for key, run in self.reading.runs.items() if not run["seed"])

    def _run(self, sets=()):
        (self.lab.folder / "own.yaml").write_text(yaml.safe_dump(self._settings))
        sets = {"seeds": self._pack or 1} | dict(sets)
        self.lab.run(sets, "own.yaml", out=self.out.name, runs_per_trial=self._pack)

    def weights(self, step):
        with self.lab.process():
            store = self.out if step > self._rest_from else self.first
            return orchestrator.load_model(store, {"seed": 0}, step=step).weights


def assert_same_weights(lab, ours, theirs, rounding=0):
    lists = ({name: each.tolist() for name, each in one.items()} for one in (ours, theirs))
    assert_same(*lists, max(rounding, ROUNDING * lab.packed))


def _same_bits(ours, theirs):
    return {name for name in ours if ours[name].tobytes() == theirs[name].tobytes()}


def frozen_weights_stay_bit_for_bit(lab, route, optimizer, prefix, span):
    """And the others move, as these do outside the range."""
    entry = {"freeze": f"{prefix}*", "from": span.start, "until": span.stop}
    run = Trained(lab, optimizer | {"interventions": [entry]}, route)
    weights = [run.weights(step) for step in range(STEPS + 1)]
    frozen = {name for name in weights[0] if name.startswith(prefix)}
    for step in range(STEPS):
        assert _same_bits(*weights[step : step + 2]) == (frozen if step in span else set()), step


def a_resets_draw_depends_on_seed_and_step_alone(lab, route, every):
    """A freeze shows the draw. The other run has other rates, and has had no reset before."""
    held, last = {"freeze": "head.*"}, (STEPS - 1) // every * every
    run = Trained(lab, {"interventions": [{"reset": "head.*", "every": every}, held]}, route)
    once = [{"reset": "*", "from": last}, held]
    other = Trained(lab, {"interventions": once, "optimizer.max_lr": 0.01})
    draws = [run.weights(step + 1)["head.kernel"] for step in range(STEPS)]
    assert_same_weights(lab, {"": draws[-1]}, {"": other.weights(STEPS)["head.kernel"]})
    changed = [step for step in range(1, STEPS) if not np.array_equal(*draws[step - 1 : step + 1])]
    assert changed == list(range(every, STEPS, every))


def a_reset_leaves_nothing_of_what_came_before(lab, route, optimizer):
    """Neither in the weights nor in the optimizer. A score at its step is from before it."""
    reset = {"reset": "*", "from": 3}
    run = Trained(lab, optimizer | {"interventions": [reset]}, route)
    other = Trained(lab, optimizer | {"interventions": [reset, {"freeze": "*", "until": 3}]})
    assert not _same_bits(run.weights(3), other.weights(3))
    assert_same_weights(lab, run.weights(STEPS), other.weights(STEPS), ROUNDING / 10)
    assert _same_bits(other.weights(0), other.weights(3)) == set(other.weights(0))


def a_change_equals_a_second_stage(lab, route, changes, step):
    """In its weights and its `train` rows. Its probes and baselines stay the first stage's."""
    run = Trained(lab, {"interventions": [{"set": changes, "from": step}]}, route)
    labels = {"eval_labels": "rarest"} if changes.get("data.zipf") else {}  # as skew chooses
    first = Trained(lab, {"steps": step} | labels)
    second = Trained(lab, changes | {"start.store": first.out.name})
    unchanged = Trained(lab, {"start.store": first.out.name})
    assert_same_weights(lab, run.weights(STEPS), second.weights(STEPS))
    assert not _same_bits(run.weights(STEPS), unchanged.weights(STEPS))
    assert_same(run.reading.baselines, first.reading.baselines)
    if not route.staged and step % lab.experiment.settings["eval_every"] == 0:
        key = STEPS, "train", "loss"
        rows = (each.reading.scores[each.run_id, *key] for each in (run, second))
        assert_same(*rows, ROUNDING * lab.packed)
