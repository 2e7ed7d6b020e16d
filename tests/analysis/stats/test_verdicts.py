import itertools

import numpy as np
import pytest
from scipy import stats

import analysis
from analysis.figures.search import best_of_k
from analysis.stats.intervals import Sample, difference
from search_spaces.settings.task_description import PROPORTION


def rises_with_burstiness(row, probe, progress):
    return 0.5 + 0.4 * row["data.p_bursty"]


def test_all_three_outcomes_with_seeds_that_agree_exactly(load):
    found = analysis.verdicts(load("burstiness", rises_with_burstiness))
    assert [v.outcome for v in found] == ["supported", "contradicted", "supported", "undecided"]
    [comparison] = found[0].comparisons
    assert comparison.low < comparison.effect == pytest.approx(0.4)
    assert not found[0].provisional


def test_diverged_runs_count_as_chance_and_unfinished_ones_make_it_provisional(load):
    fates = {0: {"status": "diverged", "last_step": 3}, 1: {"status": "running", "last_step": 500}}
    results = load("burstiness", rises_with_burstiness, fate=lambda row: fates.get(row["seed"], {}))
    verdict = analysis.verdicts(results)[0]
    assert verdict.comparisons[0].value == pytest.approx((0.5 + 3 * 0.9) / 4)  # one has no final
    assert verdict.provisional
    assert set(results.runs["status"].to_pylist()) == {"diverged", "interrupted", "finished"}
    assert analysis.condition_summary(results)["emerged_share"].to_pylist() == [0, 0, 0.8, 0.8]


def test_a_pinned_key_leaves_the_claim_undecided(load):
    verdict = analysis.verdicts(load("burstiness", rises_with_burstiness, ["data.p_bursty=1"]))[0]
    assert str(verdict).startswith("undecided")
    assert "No run has p_bursty 0" in str(verdict)


def test_a_claim_must_hold_at_every_depth(load):
    def truth(row, probe, progress):
        return 0.9 if row["model.depth"] == 2 else 0.5

    found = analysis.verdicts(load("arch_compare", truth, ["search.draws=1", "seeds=2"]))
    assert [each.outcome for each in found[0].comparisons] == ["supported", "contradicted"]
    assert (found[0].outcome, found[2].outcome) == ("contradicted", "contradicted")


def test_the_printed_line_shows_the_comparison_nearest_to_failing(load):
    def truth(row, probe, progress):
        score = {"transformer": 0.9, "lstm": 0.5, "rnn": 0.54}[row["model.arch"]]
        return score - row["model.depth"] / 1000

    found = analysis.verdicts(load("arch_compare", truth, ["search.draws=1"]))
    assert "[Transformer, depth 12 vs chance: +0.388" in str(found[0])
    assert "[Vanilla RNN, depth 2 vs chance: +0.038" in str(found[2])


def test_sides_are_compared_over_the_steps_that_both_were_given(load):
    def fate(row):
        return {} if row["data.p_bursty"] else {"steps": 1000, "last_step": 1000}

    results = load("burstiness", lambda row, probe, progress: 0.5 + progress / 2, fate=fate)
    assert analysis.verdicts(results)[0].comparisons[0].effect == 0


def test_a_difference_in_chance_alone_supports_nothing(load, tmp_path):
    file = tmp_path / "labels.yaml"
    file.write_text(
        "seeds: 2\ngrid: {data.label_multiplicity: [1, 10]}\n"
        "claims: [{says: x, of: {probe: iwl}, above: {data.label_multiplicity: 1}}]"
    )
    [verdict] = analysis.verdicts(
        load(str(file), lambda row, *_: row["data.label_multiplicity"] / 32)
    )
    assert verdict.comparisons[0].low > 0
    assert verdict.outcome == "undecided"


def test_onset_needs_two_in_a_row_and_the_peak_is_picked_on_icl_train(load):
    def truth(row, probe, progress):
        holdout = [0.99, 0.5, 0.75, 0.9, 0.6]
        return np.array([0.5, 0.5, 0.7, 0.9, 0.6] if probe == "icl_train" else holdout)

    results = load("burstiness", truth, ["steps=1250", "seeds=1"])
    row = analysis.run_summary(results).to_pylist()[0]
    assert (row["onset_step"], row["peak_step"], row["peak_icl"]) == (750, 1000, 0.9)
    assert row["icl_fall"] == pytest.approx(0.3)
    assert analysis.run_summary(results, in_a_row=1)["onset_step"][0].as_py() == 250


def test_intervals_reduce_to_welch_and_wilson():
    a, b = [0.7, 0.8, 0.85], [0.5, 0.52, 0.6, 0.55]
    ours = difference(Sample(a, PROPORTION, 10**14), Sample(b, PROPORTION, 10**14), False, 0.05)
    assert ours[1:] == pytest.approx(stats.ttest_ind(a, b, equal_var=False).confidence_interval())
    ours = difference(Sample([0.9], PROPORTION, 100), 0, False, 0.05)
    assert ours[1:] == pytest.approx(stats.binomtest(90, 100).proportion_ci(method="wilson"))


def test_expected_best_equals_the_mean_over_all_subsets():
    pairs = np.random.default_rng(0).random((6, 2)).tolist()
    brute = [np.mean([max(s)[1] for s in itertools.combinations(pairs, k)]) for k in range(1, 7)]
    assert best_of_k(pairs) == pytest.approx(brute)
