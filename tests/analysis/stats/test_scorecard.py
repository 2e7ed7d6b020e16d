"""What a scorecard says of a newcomer, on scores that were chosen."""

import dataclasses

import pyarrow as pa
import pytest

from analysis.stats.scorecard import scorecard_of
from analysis.store import layout
from analysis.store.files import Store
from analysis.store.scorecard import Card
from tests.analysis.made_up_scorecards import (
    DIVERGED,
    NEWCOMER,
    results_of,
    scores_on,
    steady,
)

PAIR = ("lstm", NEWCOMER)


def against_one(test, ours, theirs, spread=0.01, **more):
    share = steady({NEWCOMER: ours, "lstm": theirs}, spread)
    return scores_on(test, results_of(test, share, archs=PAIR, **more))


def rank(scores):
    return scores.baselines[0].standing[:2]


@pytest.mark.parametrize("test", ["memorising", "regression"])
def test_the_four_ranks_of_a_rate_and_of_a_loss(test):
    assert rank(against_one(test, 0.8, 0.5)) == ("ahead", "")
    assert rank(against_one(test, 0.5, 0.8)) == ("behind", "")
    assert rank(against_one(test, 0.6, 0.61)) == ("level", "")
    assert rank(against_one(test, 0.6, 0.61, spread=0.15)) == ("undecided", "could be luck")


def test_to_be_alike_at_either_end_is_not_to_be_level():
    for ours, theirs in [(0.01, 0.01), (-0.5, -0.5), (0.0, -0.9)]:  # at chance, or worse
        assert rank(against_one("markov", ours, theirs)) == ("undecided", "neither learned it")
    # The gap is sure, and smaller than the margin.
    solved = against_one("few_shot", 0.998, 0.96, spread=0.001)
    assert solved.baselines[0].standing.comparison.low > 0
    assert rank(solved) == ("undecided", "both solved it")


def test_a_lead_has_to_allow_for_five_tests():
    scores = against_one("memorising", 0.72, 0.6, spread=0.04)
    assert scores.baselines[0].standing.comparison.low > 0
    assert rank(scores) == ("undecided", "could be luck")
    assert rank(against_one("memorising", 0.72, 0.6, spread=0.04, confirm=8))[0] == "ahead"


def test_a_score_is_that_of_the_fresh_seeds_at_the_last_step():
    def share(row):
        late = 0.3 if row["seed"] % 4 == 0 else 0.6
        return [0.1, 0.2, 0.9, late] if row["confirms"] else 1.0

    scores = scores_on("memorising", results_of("memorising", share, archs=PAIR))
    ours, chance = scores.newcomer, 1 / 32
    assert ours.score == pytest.approx(chance + 0.525 * (1 - chance))
    assert ours.low < ours.score - 0.2 < ours.score + 0.2 < ours.high
    assert (ours.emerged, ours.seeds, ours.onset_step, ours.learning_rate) == (3, 4, 750, 0.003)
    assert (scores.chance, scores.best) == (chance, 1)
    assert scores.margin == pytest.approx(0.1 * (1 - chance))


def test_recall_counts_from_its_shortcuts_and_a_loss_to_its_best_predictor():
    recall, regression = against_one("recall", 0.5, 0.5), against_one("regression", 0.5, 0.5)
    assert (recall.chance, recall.chance_is) == (0.34, "guessing by elimination")
    assert (regression.best, regression.best_is) == (0.486, "ridge")


@pytest.mark.parametrize(
    ("changes", "cause", "failed"),
    [
        (lambda row: None if row["confirms"] else {}, "fresh seeds are still to train", False),
        (lambda row: {"status": "pending"} if row["seed"] % 4 else {}, "runs to go", False),
        (lambda row: None if row["confirms"] else DIVERGED, "at every learning rate", False),
        (lambda row: DIVERGED if row["confirms"] else {}, "on every fresh seed", False),
        (lambda row: {"status": "failed", "error": "Traceback\nKeyError: 1"}, "KeyError: 1", True),
    ],
)
def test_without_all_its_fresh_seeds_it_has_a_cause_and_no_rank(changes, cause, failed):
    def fate(row):
        return changes(row) if row["model.arch"] == NEWCOMER else {}

    scores = against_one("few_shot", 0.9, 0.5, fate=fate)
    assert (scores.newcomer.score, scores.newcomer.failed) == (None, failed)
    assert cause in scores.newcomer.cause
    assert (scores.baselines[0].standing, scores.baselines[0].seeds) == (None, 4)


def test_a_baseline_that_is_unfinished_or_diverged_loses_to_nobody():
    def fate_of_lstm(changes):
        def fate(row):
            is_hit = row["model.arch"] == "lstm" and row["confirms"] and row["seed"] % 4
            return changes if is_hit else {}

        return fate

    waiting = against_one("few_shot", 0.9, 0.2, fate=fate_of_lstm({"status": "pending"}))
    assert rank(waiting) == ("undecided", "not finished")
    lost = against_one("few_shot", 0.9, 0.9, fate=fate_of_lstm(DIVERGED), confirm=12)
    assert lost.baselines[0].standing.comparison.low > 0
    assert rank(lost) == ("undecided", "runs diverged")


@pytest.mark.parametrize(
    ("count", "ours", "expected"),
    [
        (30_700, 0.8, ("ahead", "")),
        (30_900, 0.8, ("undecided", "sizes differ")),
        (30_900, 0.5, ("undecided", "sizes differ")),
        (30_900, 0.2, ("behind", "")),
        (25_300, 0.8, ("ahead", "")),
        (25_300, 0.2, ("undecided", "sizes differ")),
    ],
)
def test_more_than_a_tenth_apart_in_size_only_the_smaller_can_lead(count, ours, expected):
    def fate(row):  # the baseline has 28,000
        return {"n_params": count} if row["model.arch"] == NEWCOMER else {}

    assert rank(against_one("memorising", ours, 0.5, fate=fate)) == expected


def test_only_the_devices_of_the_compared_runs_are_warned_of():
    results = against_one("markov", 0.5, 0.5).results

    def warnings(is_on_gpu):
        stretches = [
            {"run_id": row["run_id"], "device": "H100" if is_on_gpu(row) else "cpu"}
            for row in results.runs.to_pylist()
        ]
        table = pa.Table.from_pylist(stretches, layout.STRETCHES_SCHEMA)
        return scores_on("markov", dataclasses.replace(results, stretches=table)).warnings

    assert warnings(lambda row: not row["confirms"]) == []
    assert warnings(lambda row: row["model.arch"] == NEWCOMER) == [
        "The runs trained on different kinds of device: H100 and cpu."
    ]


def test_unequal_sizes_and_two_versions_of_the_code_are_said():
    def sized(count):
        fate = lambda row: {"n_params": count} if row["model.arch"] == NEWCOMER else {}  # noqa: E731
        return against_one("markov", 0.5, 0.5, fate=fate)

    assert not sized(30_700).warnings
    assert "30,900 parameters and LSTM 28,000" in sized(30_900).warnings[0]
    results = sized(28_000).results

    def warnings(*texts, replaced=()):
        changes = ({"sources": {"m.py": text}, "replaced": replaced} for text in texts)
        manifests = (results.manifest.model_copy(update=each) for each in changes)
        begun = (dataclasses.replace(results, manifest=each) for each in manifests)
        tests = dict(zip(["markov", "regression"], begun, strict=True))
        return scorecard_of(Card(newcomer=NEWCOMER), tests, Store.at("out")).warnings

    assert warnings("a", "a") == []
    assert warnings("a", "b") == ["The tests trained different versions of m.py."]
    [accepted] = warnings("b", "b", replaced=[{"m.py": "a"}])
    assert accepted.startswith("m.py was edited after runs had begun")
