"""A `train` score is read against the levels of the data that it was measured on."""

import dataclasses
import json

import pyarrow as pa
import pytest

import analysis
from analysis.store.layout import METRICS_SCHEMA
from tests.analysis.stats.made_up import made_up

SKEW = {"set": {"data.zipf": 3}, "from": 500}  # then the commonest class is 83% of the queries
ACCURACY = {"probe": "train", "metric": "full_accuracy", "at": "final"}


def results_of(conditions, claim):
    sweep = {"seeds": 3, "conditions": conditions, "claims": [claim | {"above": "chance"}]}
    return made_up(json.dumps(sweep), lambda row, probe: 0.6 + row["seed"] / 1000)


@pytest.mark.parametrize(
    ("entry", "step", "outcome"),
    [
        ({}, 500, "supported"),
        ({}, 750, "contradicted"),
        ({"until": 750}, 1000, "supported"),
        ({"from": 600}, 750, "undecided"),
        ({"ramp": 300}, 750, "undecided"),
        ({"ramp": 250}, 1000, "contradicted"),
        ({"set": {"data.p_bursty": 0}, "ramp": 300}, 750, "supported"),
    ],
)
def test_the_best_constant_answer_follows_a_set(entry, step, outcome):
    conditions = {"changed": {"interventions": [SKEW | entry]}}
    [verdict] = analysis.verdicts(results_of(conditions, {"of": ACCURACY, "step": step}))
    assert verdict.outcome == outcome


@pytest.mark.parametrize(
    ("condition", "step", "outcome"),
    [("plain", 1000, "supported"), ("changed", 500, "supported"), ("changed", 750, "contradicted")],
)
def test_chance_after_a_set_is_neither_an_earlier_steps_nor_another_runs(condition, step, outcome):
    entry = {"set": {"data.burst": 4}, "from": 500}
    side = ACCURACY | {"condition": condition}
    conditions = {"plain": {}, "changed": {"interventions": [entry]}}
    results = results_of(conditions, {"of": side, "step": step})
    changed = {run["run_id"] for run in results.runs.to_pylist() if run["condition"] == "changed"}
    rows = results.metrics.to_pylist()
    for row in rows:
        if row["run_id"] in changed and row["probe"] == "train" and row["step"] > 500:
            row["chance"] = 0.8
    results = dataclasses.replace(results, metrics=pa.Table.from_pylist(rows, METRICS_SCHEMA))
    assert [verdict.outcome for verdict in analysis.verdicts(results)] == [outcome]
