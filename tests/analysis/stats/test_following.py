import dataclasses
import math

import pyarrow as pa
import pytest

import analysis
from analysis.report.contents import Split, sections
from analysis.store import layout
from tests.analysis.figures.drawn import keys
from tests.analysis.stats.made_up import made_up

# By predictor, its loss on fresh sequences and on the pool's. Chance is 1.
REGRESSION = {"ridge": (0.4, 0.4), "dmmse": (1.0, 0.1)}
MARKOV = {
    "unigram_retrieval": (1.0, 0.9),
    "bigram_retrieval": (1.0, 0.7),
    "unigram_inference": (0.95, 0.95),
    "bigram_inference": (0.8, 0.8),
}


def model(losses, distances, error=0.005):
    """Two like seeds at each of three pools, and a claim that the first predictor is closer."""
    task, levels = ("regression", REGRESSION) if len(distances) == 2 else ("markov", MARKOV)
    first, second = (f"distance_to_{name}" for name in list(levels)[:2])
    claim = f"{{of: {{metric: {first}, at: final}}, below: {{metric: {second}}}}}"
    text = f"task: {{name: {task}}}\nseeds: 2\ngrid: {{task.options.pool: [4, 16, 64]}}"
    results = made_up(f"{text}\nclaims: [{claim}]", lambda *_: None)
    metrics, baselines = [], []
    for run_id in results.runs["run_id"].to_pylist():
        for probe, which in (("icl_holdout", 0), ("icl_picking", 0), ("iwl", 1)):
            row = {"run_id": run_id, "probe": probe, "n": 1024, "error": error, "units": 1024}
            scores = [{"metric": "loss", "value": losses[which], "chance": 1.0}]
            for (name, level), distance in zip(levels.items(), distances, strict=True):
                scores.append({"metric": f"distance_to_{name}", "value": distance})
                baselines.append(row | {"baseline": name, "metric": "loss", "value": level[which]})
            metrics += [row | each | {"step": at} for each in scores for at in (500, 750, 1000)]
    return dataclasses.replace(
        results,
        metrics=pa.Table.from_pylist(metrics, layout.METRICS_SCHEMA),
        baselines=pa.Table.from_pylist(baselines, layout.BASELINES_SCHEMA),
    )


@pytest.mark.parametrize(
    ("losses", "distances", "error", "follows"),
    [
        ((0.45, 0.45), (0.05, 0.6), 0.005, "ridge"),
        ((1.0, 0.15), (0.6, 0.05), 0.005, "dMMSE"),  # at chance on fresh functions, as dMMSE is
        ((0.98, 0.98), (0.53, 0.55), 0.005, "neither"),
        ((0.98, 0.98), (0.55, 0.95), 0.005, "neither"),  # far nearer to one, but untrained
        ((0.6, 0.4), (0.2, 0.25), 0.005, "neither"),  # it has learned, and lies between them
        ((0.5, 0.5), (0.1, 0.2), 0.05, "neither"),
        ((1.0, 1.0), (0.1, 0.3, 0.05, 0.2), 0.005, "none of the predictors"),
        ((0.96, 0.96), (0.1, 0.3, 0.01, 0.15), 0.005, "unigram inference"),
    ],
)
def test_the_caption_the_map_and_the_tables_agree_on_what_is_followed(
    losses, distances, error, follows
):
    results = model(losses, distances, error)
    [section] = [each for each in sections(results, Split()) if "distances" in each.figures]
    assert f"the model follows {follows} (pool size 4; pool size 16; " in section.explanation
    assert keys(section.figures["predictor_map"].figure()) == [follows]
    assert analysis.condition_summary(results)["follows"].to_pylist() == [follows] * 3
    notes = " ".join(analysis.verdicts(results)[0].comparisons[0].notes)
    assert (f"follows {follows} in 2 of 2 seeds" in notes) == follows.startswith(
        ("neither", "none")
    )


def test_nothing_is_said_where_a_distance_is_not_known():
    results = model((0.45, 0.45), (0.05, math.nan))
    assert analysis.condition_summary(results)["follows"].to_pylist() == [None] * 3
