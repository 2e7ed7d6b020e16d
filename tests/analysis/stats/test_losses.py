"""A score that is better when lower, and has no upper bound. Guessing scores 2."""

import math

import pytest

import analysis
from search_spaces.errors import InputError
from tests.analysis.stats.made_up import (
    BY_LOSS,
    DIVERGED,
    comparisons,
    half_width,
    made_up,
    outcomes,
    sweep_of,
)

SEARCH = "search: {draws: 3, space: {optimizer.max_lr: {log_uniform: [0.001, 0.1]}}}\n"
TWO = "seeds: 2\ngrid: {model.depth: [1, 2]}\n"
PREDICTORS = {"ideal": (1.0, 0.01), "poor": (3.0, 0.2)}


def by_loss(text, truth, fate=lambda row: {}, error=0.01, predictors=PREDICTORS):
    spread = (error, error and 1024)
    return made_up(text, truth, fate, task=BY_LOSS, error=lambda *_: spread, predictors=predictors)


def test_the_lowest_loss_is_the_peak_and_the_pick():
    curves = {
        "twin": [[1.9, 1.0, 1.2, 1.6], [1.9, 1.8, 1.4, 1.3], [math.inf, math.nan, 9, 9]],
        "fresh": [[1.9, 1.1, 1.05, 1.7], [1.9, 1.8, 1.4, 1.35], 0.1],
        "pool": [0.9, 1.5, 0.4],
    }
    claims = "claims: [{below: chance}, {of: {at: final}, below: chance}, {above: chance}]"
    results = by_loss(SEARCH + claims, lambda row, probe: curves.get(probe, [2] * 3)[row["draw"]])
    assert [each.value for each in comparisons(results)] == [1.1, 1.35, 1.1]
    assert outcomes(results) == ["supported", "supported", "contradicted"]
    run = analysis.run_summary(results).to_pylist()[0]
    assert (run["peak_step"], run["icl_fall"]) == (500, pytest.approx(0.6))
    [row] = analysis.condition_summary(results).to_pylist()
    assert (row["peak_icl"], row["final_iwl"], row["best_iwl"]) == (1.1, 0.9, 0.4)


@pytest.mark.parametrize(
    ("predictors", "onset"), [(PREDICTORS, 500), ({"poor": (3.0, 0.2)}, 750), ({}, 750)]
)
def test_onset_is_halfway_to_the_best_predictor_or_else_to_zero(predictors, onset):
    results = by_loss("seeds: 1", lambda *_: [1.6, 1.4, 0.9, 0.9], predictors=predictors)
    assert analysis.run_summary(results)["onset_step"].to_pylist() == [onset]


def test_the_interval_is_the_spread_over_sequences_and_may_pass_one():
    text = "seeds: 2\nclaims: [{above: chance, margin: 5}]"
    [found] = comparisons(by_loss(text, lambda *_: 9, error=0.5))
    assert (found.outcome, found.effect) == ("supported", 7)
    factor = math.exp(1.962 * 0.5 / 9)
    assert (found.low + 2, found.high + 2) == pytest.approx((9 / factor, 9 * factor), rel=1e-4)


def test_a_side_may_be_a_predictor_with_its_own_error():
    text = """
    seeds: 2
    claims:
      - {near: ideal, margin: 0.1}
      - {below: poor}
      - {of: {predictor: ideal}, above: {predictor: null}}
      - {of: {predictor: poor}, above: chance}"""
    near, below, turned, alone = comparisons(by_loss(text, lambda *_: 1.04))
    assert (near.outcome, near.reference, near.both_at) == ("supported", 1.0, None)
    assert (near.label, near.reference_runs) == ("All runs, the model vs the ideal predictor", ())
    assert (below.outcome, below.effect) == ("supported", pytest.approx(-1.96))
    assert half_width(below) == pytest.approx(1.962 * math.hypot(0.01, 0.2), rel=1e-2)
    assert (turned.outcome, turned.effect) == ("contradicted", pytest.approx(-0.04))
    assert (alone.outcome, alone.label) == ("supported", "All runs, a poor predictor vs chance")


def test_a_predictor_has_to_be_known_and_stored():
    for claim in ("{below: idael}", "{of: {predictor: idael}, below: chance}"):
        with pytest.raises(InputError, match=r"idael.*ideal"):
            sweep_of(f"claims: [{claim}]", task=BY_LOSS)
    [found] = comparisons(by_loss("claims: [{below: ideal}]", lambda *_: 0.5, predictors={}))
    assert (found.outcome, found.notes) == (
        "undecided",
        ("All runs: no fresh loss of ideal is stored.",),
    )


@pytest.mark.parametrize(("loss", "both_at"), [(1.95, "chance"), (1.5, None), (1.02, "ceiling")])
def test_chance_and_the_best_predictor_are_where_being_level_shows_nothing(loss, both_at):
    text = TWO + "claims: [{near: {model.depth: 2}, margin: 0.1}]"
    [found] = comparisons(by_loss(text, lambda *_: loss))
    assert (found.both_at, found.outcome) == (both_at, "undecided" if both_at else "supported")


def test_a_loss_without_any_spread_or_without_a_value_decides_nothing():
    text = "claims: [{of: {at: final}, below: chance}]"
    [found] = comparisons(by_loss(text, lambda *_: 1.0, error=None))
    assert (found.outcome, found.low, found.high) == ("undecided", None, None)
    [found] = comparisons(by_loss(text, lambda *_: math.inf))
    assert (found.outcome, found.notes) == (
        "undecided",
        ("All runs: fresh loss is not a finite number.",),
    )
    by_seeds = by_loss("seeds: 3\n" + text, lambda row, _: 1 + row["seed"] / 10, error=None)
    [found] = comparisons(by_seeds)
    assert (found.outcome, half_width(found)) == ("supported", pytest.approx(0.2484, rel=1e-3))
    assert "covers only the seeds" in found.notes[0]


def test_a_low_loss_before_a_divergence_counts_and_a_high_one_does_not():
    def ends(loss):
        text = "seeds: 2\nclaims: [{below: chance}, {above: ideal, margin: 0.2}]"
        return outcomes(by_loss(text, lambda *_: loss, lambda row: DIVERGED | {"last_step": 600}))

    assert ends(1.5) == ["supported", "undecided"]


def test_a_small_loss_is_printed_with_enough_digits():
    text = TWO + "claims: [{below: {model.depth: 2}}]"
    results = by_loss(text, lambda row, _: row["model.depth"] * 1e-4, error=1e-5, predictors={})
    assert "-0.00010, 95% interval -0.00013 to -0.00007" in str(analysis.verdicts(results)[0])
