"""What a score has to beat: on a pool's probe, and on a user's own."""

import dataclasses
import math

import pyarrow as pa
import pytest

import analysis
from analysis.figures.drawing.lines import references
from analysis.stats.emergence import learned_in_weights
from analysis.stats.phases import phase
from analysis.stats.picking import final_of
from analysis.stats.scored_runs import all_runs
from analysis.store import layout
from search_spaces.settings.task_description import ProbeDescription, Score, TaskDescription
from search_spaces.tasks.few_shot import DESCRIPTION
from search_spaces.tasks.lookup import describe_built_in
from tests.analysis.stats.made_up import BY_LOSS, comparisons, made_up, outcomes

BLIND, ERROR = 1.0, 0.01
BY_POOL = BY_LOSS.model_copy(
    update={
        "predictors": {"aware": "a", "blind": "b", "poor": "c"},
        "memoryless": ("poor", "blind"),
    }
)


def on_a_pool(loss, aware, stored=("aware", "blind", "poor")):
    """Guessing scores 2. The model does as well as `blind` on fresh sequences."""
    results = made_up(
        "{seeds: 3, claims: [{of: {probe: pool}, below: chance}]}",
        lambda row, probe: loss if probe == "pool" else BLIND,
        task=BY_POOL,
        error=lambda *_: (ERROR, 1024),
    )
    values = {"aware": aware, "blind": BLIND, "poor": 1.5}
    rows = [
        {"run_id": results.runs["run_id"][0].as_py(), "baseline": name, "value": values[name]}
        | {"probe": probe, "metric": "loss", "error": ERROR}
        for name in stored
        for probe in ("fresh", "pool")
        if (name, probe) != ("aware", "fresh")
    ]
    table = pa.Table.from_pylist(rows, layout.BASELINES_SCHEMA)
    return dataclasses.replace(results, baselines=table)


@pytest.mark.parametrize(
    ("loss", "aware", "memorised"),
    [
        (1.1, 0.99, False),
        (0.99, 0.998, False),  # past the best there is, by noise
        (0.99, 1.002, False),
        (0.4, 0.3, True),
    ],
)
def test_only_beating_the_best_predictor_without_memory_shows_memory(loss, aware, memorised):
    results = on_a_pool(loss, aware)
    run = all_runs(results)[0]
    assert (
        (outcomes(results) == ["supported"]) == learned_in_weights(BY_POOL, run, 1000) == memorised
    )
    assert phase(BY_POOL, 1000, final_of(BY_POOL, run)) == ("both" if memorised else "ICL")
    assert (run.levels(BY_POOL.iwl).constant, run.levels(BY_POOL.icl).constant) == (BLIND, 2)
    assert "but b, which has memorised nothing, scores 1," in comparisons(results)[0].notes[0]
    lines = {line.name for line in references(BY_POOL, BY_POOL.iwl, [run])}
    assert lines == {"chance", "a", "b", "c"}


def test_without_that_predictors_score_the_level_is_not_known():
    results = on_a_pool(1.2, 0.3, stored=["aware", "poor"])
    assert math.isnan(all_runs(results)[0].levels(BY_POOL.iwl).constant)
    assert outcomes(results) == ["undecided"]


def test_the_pooled_tasks_name_their_predictors_without_memory():
    assert describe_built_in("regression").memoryless == ("ridge",)
    assert describe_built_in("markov").memoryless == ("unigram_inference", "bigram_inference")
    with pytest.raises(ValueError, match="memoryless has ridge"):
        TaskDescription(**dict(BY_LOSS) | {"memoryless": ["ridge"]})


@pytest.mark.parametrize(
    ("columns", "level", "outcome"),
    [
        ({"origin": "icl_holdout"}, 0.5, False),
        ({"origin": "icl_holdout", "constant": 0.25}, 0.25, True),
        ({"constant": 0.6}, 0.6, False),
        ({"origin": "icl_holdout", "constant": math.nan}, math.nan, False),
        ({}, math.nan, False),  # as format 2 stored them
    ],
)
def test_an_own_probe_has_its_stored_level_or_its_origins_or_none(columns, level, outcome):
    """Of a task of the user's that has the built-in one's description."""
    mine = ProbeDescription(title="Mine", metrics=["choice_accuracy", "full_accuracy"], code="a:b")
    text = "{seeds: 3, claims: [{of: {probe: b, metric: full_accuracy}, above: chance}]}"
    results = made_up(text, lambda *_: 0.5, task=DESCRIPTION.with_probes({"b": mine}))
    rows = [row | columns if row["probe"] == "b" else row for row in results.metrics.to_pylist()]
    results = dataclasses.replace(
        results, metrics=pa.Table.from_pylist(rows, layout.METRICS_SCHEMA)
    )
    run = all_runs(results)[0]
    assert run.levels(Score("icl_holdout", "full_accuracy")).constant == 0.5
    assert run.levels(Score("b", "full_accuracy")).constant == pytest.approx(level, nan_ok=True)
    assert (analysis.verdicts(results)[0].outcome == "supported") == outcome
