"""What one seed can show, what fresh seeds decide, and what a mean over seeds would hide."""

import csv
from unittest import mock

import pytest

import analysis
from analysis.report.pages import render_report
from analysis.report.tables import export_tables
from search_spaces.settings.task_description import Metric
from tests.analysis.stats.made_up import BY_LOSS, DIVERGED, comparisons, made_up, outcomes

TWO = "grid: {model.depth: [1, 2]}\n"
DEEPER = "claims: [{of: {model.depth: 2}, above: {model.depth: 1}}]"
AT_CHANCE = "claims: [{near: chance, margin: 0.1}]"
SEARCH = "search: {draws: 3, confirm: 3, space: {optimizer.max_lr: {log_uniform: [0.001, 0.1]}}}\n"


@pytest.mark.parametrize(
    ("deeper", "direction"), [(0.9, "for"), (0.7, "neither"), (0.6, "against")]
)
def test_one_seed_gives_its_direction_its_effect_and_the_command(deeper, direction, tmp_path):
    results = made_up(TWO + DEEPER, lambda row, _: deeper if row["model.depth"] == 2 else 0.7)
    [verdict] = analysis.verdicts(results)
    command = "icl-sweep run --from STORE --set seeds=3"
    assert (verdict.outcome, verdict.direction) == ("unreplicated", direction)
    for shown in (str(verdict), render_report(results).decode()):
        assert all(each in shown for each in ("unreplicated", command))
        assert f"{deeper - 0.7:+.3f}" in shown.replace("\N{MINUS SIGN}", "-")
        assert "1,000 steps, 1 seed" in shown
    export_tables(results, tmp_path)
    with (tmp_path / "verdicts.csv").open() as file:
        [row] = csv.DictReader(file)
    columns = "verdict", "direction", "steps", "seeds", "draws", "command"
    assert list(map(row.get, columns)) == ["unreplicated", direction, "1000", "1", "1", command]


@pytest.mark.parametrize(
    ("claim", "loss", "outcome"),
    [
        ("{below: chance}", 1.5, "supported"),
        ("{below: ideal}", 0.8, "supported"),
        ("{of: {predictor: ideal}, above: {predictor: null}}", 0.8, "supported"),
        ("{near: chance, margin: 0.1}", 1.5, "contradicted"),
        ("{near: ideal, margin: 0.1}", 0.5, "contradicted"),
        ("{below: ideal}", 1.0, "undecided"),
        ("{of: {predictor: ideal}, below: chance}", 1.5, "supported"),
        ("{below: chance}", 2.0, "unreplicated"),
        ("{below: chance}", 3.0, "unreplicated"),
        ("{below: chance, margin: 0.8}", 1.5, "unreplicated"),
        ("{above: chance}", 3.0, "unreplicated"),
        ("{near: chance, margin: 0.1}", 2.0, "unreplicated"),
        ("{near: ideal, margin: 0.1}", 1.0, "unreplicated"),
        ("{near: ideal, margin: 0.1}", 1.5, "unreplicated"),
        ("{below: ideal}", 1.5, "unreplicated"),
        ("{below: ideal, margin: -0.2}", 1.0, "unreplicated"),
        ("{of: {at: final}, near: {probe: pool}, margin: 0.1}", 1.5, "unreplicated"),
    ],
)
def test_one_seed_shows_only_that_a_model_beat_chance_or_a_predictor(claim, loss, outcome):
    stored = {"task": BY_LOSS, "error": lambda *_: (0.01, 1024), "predictors": {"ideal": (1, 0.01)}}
    assert outcomes(made_up(f"claims: [{claim}]", lambda *_: loss, **stored)) == [outcome]


@pytest.mark.parametrize(
    ("seeds", "parents", "outcome"),
    [(2, False, "undecided"), (3, False, "supported"), (2, True, "supported")],
)
def test_two_seeds_that_learn_against_two_that_do_not_may_be_luck(seeds, parents, outcome):
    def fate(row):
        return {"start_run": f"parent {row['seed']}"} if parents else {}

    text = f"seeds: {seeds}\n" + TWO + DEEPER
    assert outcomes(made_up(text, lambda row, _: row["model.depth"] / 2, fate)) == [outcome]


def test_seeds_that_diverged_replicate_nothing():
    def fate(row):
        return DIVERGED if row["seed"] and row["model.depth"] == 1 else {}

    results = made_up("seeds: 3\n" + TWO + DEEPER, lambda r, _: 0.1 + 0.4 * r["model.depth"], fate)
    assert outcomes(results) == ["undecided"]


@pytest.mark.parametrize(
    ("odd_one", "outcome"), [(0.52, "supported"), (0.59, "undecided"), (0.99, "contradicted")]
)
def test_staying_at_chance_is_not_supported_if_one_seed_of_many_left(odd_one, outcome):
    results = made_up("seeds: 20\n" + AT_CHANCE, lambda row, _: 0.5 if row["seed"] else odd_one)
    [found] = comparisons(results)
    assert (found.high < 0.1, found.outcome) == (True, outcome)
    assert ("1 of 20 seeds did not stay at chance." in found.notes) == (outcome != "supported")


def test_a_seed_of_the_search_that_left_chance_counts_though_no_fresh_one_does():
    def truth(row, probe):
        return 0.9 if row["draw"] == 1 and not row["confirms"] else 0.5

    [found] = comparisons(made_up(SEARCH + AT_CHANCE, truth))
    assert (found.outcome, found.value, found.confirmed) == ("contradicted", 0.5, True)
    [found] = comparisons(made_up(SEARCH + AT_CHANCE, lambda *_: 0.5))
    assert found.outcome == "supported"
    assert "4 seeds (3 fresh, 1 from the search) left chance, but up to 53%" in found.notes[0]


def test_no_draw_is_picked_while_a_rival_lacks_the_score():
    """As when a search grows after `evaluate` gave its runs a probe."""
    claim = "{of: {model.depth: 2, probe: ciwl, at: final}, above: {model.depth: 1}}"

    def truth(row, probe):
        return None if probe == "ciwl" and row["draw"] else [0.4 * row["model.depth"]] * 4

    text = f"{TWO}{SEARCH}probes: [ciwl]\nclaims: [{claim}]"
    [found] = comparisons(made_up(text, truth))
    assert found.outcome == "undecided"
    assert "no ciwl" in found.reason


def test_fresh_seeds_that_diverged_are_not_called_every_run():
    results = made_up(
        SEARCH + AT_CHANCE, lambda *_: 0.5, lambda r: DIVERGED if r["confirms"] else {}
    )
    assert "every fresh seed diverged" in comparisons(results)[0].reason


BOTH_WAYS = "claims: [{near: chance, margin: 0.1}, {above: chance}]"


def test_fresh_seeds_at_chance_do_not_deny_that_a_seed_of_the_search_learned():
    def truth(row, probe):
        return 0.9 if row["draw"] == 1 and not row["confirms"] else 0.5

    _, learns = comparisons(made_up(SEARCH + BOTH_WAYS, truth))
    assert learns.outcome == "undecided"
    assert "No fresh seed beat chance, but 1 of the search's did." in learns.notes


@pytest.mark.parametrize(
    ("score", "steps", "expected"),
    [
        (0.9, 1000, ["contradicted", "undecided"]),
        (0.9, 500, ["contradicted", "undecided"]),
        (0.59, 1000, ["undecided", "undecided"]),
        (0.54, 1000, ["supported", "contradicted"]),
    ],
)
def test_a_fresh_seed_that_left_chance_counts_though_its_draw_is_not_picked(score, steps, expected):
    """As one that was picked for another claim, or before the search grew."""

    def is_other(row):
        return row["confirms"] and row["draw"] == 2

    results = made_up(
        SEARCH + BOTH_WAYS,
        lambda row, _: score if is_other(row) and row["seed"] == 100_001 else 0.5,
        lambda row: {"steps": steps, "last_step": steps} if is_other(row) else {},
    )
    assert outcomes(results) == expected
    named = [
        "are not the picked ones, beat chance" in str(each) for each in analysis.verdicts(results)
    ]
    assert named == [score > 0.55] * 2


def test_a_claim_that_the_mean_contradicts_names_an_unpicked_run_that_learned():
    results = made_up(
        SEARCH + "claims: [{above: chance}]",
        lambda row, _: 0.9 if row["confirms"] and row["draw"] == 2 else 0.2,
    )
    [verdict] = analysis.verdicts(results)
    assert verdict.outcome == "contradicted"
    assert verdict.weakest.high < 0
    assert "are not the picked ones, beat chance" in str(verdict)


def test_a_draw_that_left_chance_counts_though_only_one_seed_was_given_it():
    text = "seeds: 3\n" + SEARCH.replace("confirm: 3, ", "") + AT_CHANCE
    results = made_up(
        text,
        lambda row, _: 0.9 if row["draw"] == 2 else 0.5,
        lambda row: None if row["draw"] and row["seed"] else {},
    )
    assert outcomes(results) == ["contradicted"]


def test_a_fresh_seed_that_diverged_does_not_stand_alone_for_a_search_that_went_on():
    def fate(row):
        if not row["confirms"]:
            return {}
        return {"steps": 500} | (DIVERGED if row["seed"] == 100_000 else {"last_step": 500})

    text = SEARCH + "claims: [{above: chance}]"
    [verdict] = analysis.verdicts(made_up(text, lambda *_: 0.9, fate))
    assert (verdict.outcome, verdict.provisional) == ("supported", True)
    assert "the picked draw awaits its fresh seeds, which `--confirm 3` trains" in str(verdict)


def test_the_draws_of_a_verdict_are_the_most_that_any_seed_was_the_best_of():
    def fate(row):  # as where one architecture does not read the searched option
        return None if row["draw"] and row["model.depth"] == 1 else {}

    results = made_up(TWO + SEARCH.replace("confirm: 3, ", "") + DEEPER, lambda *_: 0.7, fate)
    with mock.patch("analysis.stats.scored_runs._draws_given", return_value={0: 3}):
        assert comparisons(results)[0].draws == 3
    boundary = "search: {sampler: boundary, space: {data.classes: {log_uniform: [50, 400]}}}\n"
    pinned = made_up(boundary + AT_CHANCE, lambda *_: 0.5, sets=["data.classes=100"])
    assert comparisons(pinned)[0].basis == "1,000 steps, 5 seeds"


@pytest.mark.parametrize(
    ("scores", "sequences", "outcome"),
    [
        ((0.49, 0.52), 1024, "contradicted"),
        ((0.49, 0.52), 40, "undecided"),
        ((0.49, 0.9), 1024, "undecided"),
    ],
)
def test_beating_chance_is_contradicted_if_every_seed_is_seen_to_stay(scores, sequences, outcome):
    error = 0.5 / sequences**0.5, sequences
    text = "seeds: 2\nclaims: [{above: chance}]"
    results = made_up(text, lambda row, _: scores[row["seed"]], error=lambda *_: error)
    assert outcomes(results) == [outcome]


def test_each_score_is_confirmed_on_the_draw_that_the_search_picks_for_it():
    def truth(row, probe):
        if row["confirms"]:  # the draw that does best here is never the pick
            return [0.7, 0.6, 0.99][row["draw"]]
        return ([0.2, 0.4, 0.3] if probe == "iwl" else [0.9, 0.5, 0.8])[row["draw"]]

    claims = "claims: [{above: chance}, {of: {probe: iwl}, above: chance}]"
    icl, iwl = comparisons(made_up(SEARCH + claims, truth))
    assert (icl.value, iwl.value) == pytest.approx((0.7, 0.6))
    assert icl.basis == iwl.basis == "1,000 steps, 3 fresh seeds, best of 3 draws"


def test_a_draw_is_picked_by_its_mean_over_the_seeds_of_the_search():
    def truth(row, probe):
        search = [(0.99, 0.5), (0.8, 0.8), (0.5, 0.95)][row["draw"]]
        return 0.6 + row["draw"] / 10 if row["confirms"] else search[row["seed"]]

    [found] = comparisons(made_up("seeds: 2\n" + SEARCH + "claims: [{above: chance}]", truth))
    assert found.value == pytest.approx(0.7)


@pytest.mark.parametrize(("changes", "provisional"), [({"draw": 2}, False), ({"draw": 0}, True)])
def test_only_the_picked_draws_unfinished_runs_make_a_verdict_provisional(changes, provisional):
    def fate(row):
        waits = row["confirms"] and changes.items() <= row.items()
        return {"status": "pending", "last_step": 0} if waits else {}

    text = SEARCH + "claims: [{above: chance}]"
    [verdict] = analysis.verdicts(made_up(text, lambda row, _: 0.9 - row["draw"] / 10, fate))
    assert (verdict.provisional, verdict.comparisons[0].confirmed) == (provisional, not provisional)


@pytest.mark.parametrize("high", [1.0, None])
def test_a_perfect_score_on_every_sequence_beats_chance_and_a_tie_does_not(high):
    task = BY_LOSS.model_copy(
        update={"metrics": {"loss": Metric(better="higher", high=high and 4)}}
    )
    text = "seeds: 3\nclaims: [{above: chance}]"
    perfect, level = (
        comparisons(made_up(text, lambda *_, x=score: x, task=task, error=lambda *_: (0, 1024)))[0]
        for score in (4.0, 2 + 1e-7)
    )
    assert (perfect.outcome, perfect.low) == ("supported", pytest.approx(2 - 4 * 0.0036, abs=1e-3))
    assert level.outcome != "supported"


def test_the_curve_table_tells_fresh_seeds_from_the_search():
    rows = analysis.curve_table(made_up(SEARCH, lambda *_: 0.5)).to_pylist()
    assert {(row["seed"] > 0, row["confirms"]) for row in rows} == {(False, False), (True, True)}
