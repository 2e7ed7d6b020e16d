"""Laws of named conditions."""

import yaml

from tests.laws.experiments import STEPS
from tests.laws.of_stores import ROUNDING
from tests.laws.reading import assert_same

NAMES = "plain", "0.10", "changed on the way"


def a_condition_equals_a_sweep_of_its_own(lab, route, order):
    """In its runs' ids and scores, though the store began with fewer, under other names."""
    key, (_, value) = lab.experiment.axis
    arms = {}, {key: value, "optimizer.max_lr": 0.01}, {"interventions": _FROM_THE_START}
    arms, seeds = dict(zip(NAMES, arms, strict=True)), {"seeds": 2}
    pack = 2 if route.packed else None

    def train(out, conditions, settings):
        sweep = lab.experiment.settings | seeds | settings | {"conditions": conditions}
        (lab.folder / "named.yaml").write_text(yaml.safe_dump(sweep, sort_keys=False))
        lab.run(file="named.yaml", out=out, runs_per_trial=pack)

    begun = order if route.staged else order[:2]
    train("first", {f"old {name}": arms[name] for name in begun}, {"steps": route.stop})
    out, start = ("then", {"start.store": "first"}) if route.staged else ("first", {})
    with lab.killed_after(route.killed_after):
        train(out, arms, start)
    train(out, arms, start)

    named = lab.read(lab.folder / out)
    assert {run["condition"] for run in named.runs.values()} == set(NAMES)
    for index, (name, settings) in enumerate(arms.items()):
        alone = lab.run_alone(f"alone{index}", seeds | settings | start)
        ids = {run_id for run_id, run in named.runs.items() if run["condition"] == name}
        assert ids == alone.runs.keys()
        ours = {score: named.scores.get(score) for score in alone.scores}
        assert max(step for _, step, *_ in ours) == STEPS
        assert_same(ours, alone.scores, ROUNDING * lab.packed)


_FROM_THE_START = [{"freeze": "final_norm.*"}, {"reset": "head.*", "every": 2}]
