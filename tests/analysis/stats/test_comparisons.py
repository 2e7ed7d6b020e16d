"""What may not pass for evidence: divergence, a constant answer, and two sides that are level
because neither learned or both are perfect."""

import csv

import pytest

import analysis
from analysis.report.answer import answer
from analysis.report.pages import render_comparison, render_report
from analysis.report.paper_tables import export_latex
from analysis.report.tables import export_tables
from tests.analysis.stats.made_up import DIVERGED, comparisons, half_width, made_up, outcomes

ARCHS = "grid: {model.arch: [transformer, lstm]}\n"
TWO = ARCHS + "seeds: 2\n"
LEVEL = """claims:
  - {of: {model.arch: transformer, probe: iwl}, above: {model.arch: lstm}, margin: -0.1}
  - {of: {model.arch: transformer, probe: iwl}, below: {model.arch: lstm}, margin: -0.1}
  - {of: {model.arch: transformer, probe: iwl}, near: {model.arch: lstm}, margin: 0.1}
"""


def by_arch(transformer, other):
    return lambda row, probe: transformer if row["model.arch"] == "transformer" else other


@pytest.mark.parametrize("step", [3, 600])
def test_a_side_whose_runs_all_diverged_supports_nothing(step):
    fate = by_arch({}, DIVERGED | {"last_step": step})
    results = made_up(
        "arch_compare",
        by_arch(0.9, 0.5),
        lambda row: fate(row, None),
        sets=["search.draws=2", "seeds=2"],
    )
    assert outcomes(results) == ["supported", "undecided", "undecided", "undecided"]
    assert all("diverged" in str(verdict) for verdict in analysis.verdicts(results)[1:])


def test_a_peak_before_a_divergence_shows_what_a_model_can_do_and_not_what_it_cannot():
    text = "claims: [{above: chance}, {near: chance, margin: 0.1}, {below: chance, margin: -0.1}]"
    fate = DIVERGED | {"last_step": 600}
    learned, did_not = (
        made_up(text, lambda *_, x=x: x, lambda row: fate, sets=["seeds=2"]) for x in (0.9, 0.5)
    )
    assert outcomes(learned) == ["supported", "contradicted", "contradicted"]
    assert outcomes(did_not) == ["undecided"] * 3


def test_a_gap_that_only_divergence_opens_is_undecided():
    text = ARCHS + "seeds: 10\nclaims: [{of: {at: final}, above: {model.arch: lstm}}]"

    def fate(row):
        return DIVERGED if row["model.arch"] == "lstm" and row["seed"] > 1 else {}

    [found] = comparisons(made_up(text, lambda *_: 0.9, fate))
    assert (found.outcome, found.reference) == ("undecided", pytest.approx(0.58))
    assert found.low > 0
    assert "LSTM: 8 of 10 runs diverged." in found.notes
    assert "The result does not hold without the runs that diverged." in found.notes
    assert outcomes(made_up(text, by_arch(0.9, 0.7), fate)) == ["supported"]


@pytest.mark.parametrize(
    ("side", "constant"),
    [
        ("{probe: iwl_common}", 0.1),
        ("{metric: full_accuracy}", 0.5),
        ("{metric: context_rate}", 1.0),
    ],
)
def test_always_giving_the_commonest_label_is_at_chance(side, constant):
    text = f"""claims:
      - {{of: {side}, above: chance}}
      - {{of: {side}, near: chance, margin: 0.1}}
      - {{of: {side}, below: chance}}"""
    above, near, below = comparisons(made_up(text, lambda *_: constant, sets=["seeds=2"]))
    # Nothing can beat a constant answer that is always right, so no run refutes that.
    assert above.outcome == ("undecided" if constant == 1 else "contradicted")
    assert near.outcome == "supported"
    assert above.reference == near.reference == pytest.approx(constant)
    assert "best constant answer" in above.notes[0]
    assert below.reference < 0.07


def test_a_score_beyond_the_best_constant_answer_is_above_chance():
    text = "claims: [{of: {probe: iwl_common}, above: chance}]"
    [found] = comparisons(made_up(text, lambda *_: 0.2))
    assert (found.outcome, found.effect) == ("supported", pytest.approx(0.1))


@pytest.mark.parametrize(
    ("score", "where"), [(0.04, "chance"), (0.11, "chance"), (0.97, "ceiling")]
)
def test_to_be_level_at_chance_or_at_the_ceiling_supports_nothing(score, where):
    results = made_up(TWO + LEVEL, lambda *_: score)
    assert outcomes(results) == ["undecided"] * 3
    assert [each.both_at for each in comparisons(results)] == [where] * 3


@pytest.mark.parametrize("scores", [(0.16, 0.16), (0.5, 0.5), (0.93, 0.93), (0.96, 0.94)])
def test_to_be_level_elsewhere_is_a_finding(scores):
    results = made_up(TWO + LEVEL, by_arch(*scores))
    assert outcomes(results) == ["supported"] * 3
    assert [each.both_at for each in comparisons(results)] == [None] * 3


def test_a_side_that_is_ahead_near_chance_is_level_or_ahead_and_says_where():
    ahead, _, _ = comparisons(made_up(TWO + LEVEL, by_arch(0.11, 0.03)))
    assert (ahead.outcome, ahead.both_at) == ("supported", "chance")
    _, behind, _ = comparisons(made_up(TWO + LEVEL, by_arch(0.03, 0.11)))
    assert (behind.outcome, behind.both_at) == ("supported", "chance")


@pytest.mark.parametrize(("score", "both_at"), [(0.6, None), (0.99, "ceiling")])
def test_a_score_that_a_constant_answer_fills_is_not_always_at_chance(score, both_at):
    text = "claims: [{of: {metric: context_rate}, above: {model.arch: lstm}}]"
    assert comparisons(made_up(TWO + text, lambda *_: score))[0].both_at == both_at


@pytest.mark.parametrize(("score", "explained"), [(0.45, True), (0.04, False)])
def test_a_score_far_above_a_guess_is_called_chance_only_with_the_reason(score, explained):
    text = "claims: [{of: {model.arch: transformer, metric: full_accuracy},"
    results = made_up(TWO + text + " above: {model.arch: lstm}}]", by_arch(score, 0.03))
    reason = "the best constant answer scores 0.5, so that counts as chance too."
    [verdict] = analysis.verdicts(results)
    assert verdict.weakest.both_at == "chance"
    assert (reason in str(verdict)) == (reason in str(answer(results))) == explained


@pytest.mark.parametrize(("score", "explained"), [(0.58, True), (0.54, False)])
def test_a_score_that_only_its_probe_s_error_leaves_at_chance_says_so(score, explained):
    text = TWO + "claims: [{of: {model.arch: transformer}, above: {model.arch: lstm}}]"
    [found] = comparisons(made_up(text, by_arch(score, 0.5), error=lambda *_: (0.05, 23)))
    assert found.both_at == "chance"
    reason = f"A score of {score} is within its probe's error of chance."
    assert (reason in found.notes) == explained


DEPTHS = "grid: {model.depth: [1, 2]}", "model.depth: 1"
CONDITIONS = "conditions: {thin: {model.depth: 1}, deep: {model.depth: 2}}", "condition: thin"


@pytest.mark.parametrize(
    ("varied", "named", "sets", "chosen"),
    [
        (*DEPTHS, [], None),
        (*DEPTHS, ["model.width=16"], None),
        (*DEPTHS, ["grid.model.depth=[1]"], "depth 1"),
        (*DEPTHS, ["model.depth=1"], "depth 1"),
        (*CONDITIONS, [], None),
        (*CONDITIONS, ["condition=thin"], "condition thin"),
    ],
)
def test_a_claim_about_every_value_says_if_the_command_chose_the_values(
    tmp_path, varied, named, sets, chosen
):
    claims = f"claims: [{{above: chance}}, {{of: {{{named}}}, above: chance}}]"
    results = made_up(f"seeds: 2\n{varied}\n{claims}", lambda *_: 0.9, sets=sets)
    every, one = analysis.verdicts(results)
    export_tables(results, tmp_path)
    export_latex(results, tmp_path)
    exported = [(tmp_path / name).read_text() for name in ("verdicts.csv", "verdicts.tex")]
    for text in [str(every), str(answer(results)), *exported]:
        assert f"chose: {chosen}." in text if chosen else "chose:" not in text
    assert "chose:" not in str(one)
    pages = render_report(results), render_comparison([results, results])
    assert [page.count(b"</code> chose: ") for page in pages] == [2 * bool(chosen)] * 2


@pytest.mark.parametrize(
    ("varied", "claim", "given", "scope"),
    [
        (
            "grid: {model.depth: [1, 2, 3]}",
            "below: {model.depth: 1}",
            "model.depth=[1, 3]",
            "It covers only what `--set` chose: depth 1 and 3.",
        ),
        (
            "search: {draws: 2, space: {optimizer.max_lr: {log_uniform: [1e-4, 0.1]}}}",
            "above: chance",
            "optimizer.max_lr=0.5",
            "It covers only what `--set` chose: learning rate 0.5.",
        ),
        (
            "conditions: {thin: {model.depth: 1}, wide: {model.width: 16}}",
            "of: {condition: thin}, above: chance",
            "model.depth=4",
            "`--set` gave every condition depth 4.",
        ),
        (
            "search: {draws: 2, space: {optimizer.max_lr: {log_uniform: [1e-4, 0.1]}}}",
            "above: chance",
            "search.space.optimizer.max_lr={uniform: [1, 2]}",
            "`--set` chose where to search for the learning rate.",
        ),
        (CONDITIONS[0], "above: chance", "seed=4", ""),
    ],
)
def test_a_claim_says_what_else_the_command_overruled(varied, claim, given, scope):
    results = made_up(f"{varied}\nclaims: [{{{claim}}}]", lambda *_: 0.9, sets=[given])
    assert analysis.verdicts(results)[0].scope == scope


def test_an_empty_verdict_says_so_in_the_terminal_the_report_and_the_table(tmp_path):
    results = made_up(TWO + LEVEL, lambda *_: 0.04)
    assert "Both scores are near chance." in str(analysis.verdicts(results)[0])
    assert b"Both scores are near chance." in render_report(results)
    export_tables(results, tmp_path)
    with (tmp_path / "verdicts.csv").open() as file:
        assert [row["both_at"] for row in csv.DictReader(file)] == ["chance"] * 3


def test_the_line_counts_empty_comparisons_that_it_does_not_show():
    def truth(row, probe):
        return 0.04 if row["model.depth"] == 1 else by_arch(0.3, 0.8)(row, probe)

    text = "seeds: 2\ngrid: {model.arch: [transformer, lstm], model.depth: [1, 2]}\n" + LEVEL
    line = str(analysis.verdicts(made_up(text, truth))[0])
    assert line.startswith("contradicted")
    assert "In 1 of them, both scores are near chance" in line
    for score in (0.04, 0.5):
        assert "of them" not in str(analysis.verdicts(made_up(text, lambda *_, x=score: x))[0])


GAP = "seeds: 5\nclaims: [{of: {probe: icl_train}, above: {probe: icl_holdout}}]"


def trained_ahead(row, probe):
    return 0.8 if probe == "icl_train" else 0.74


def test_few_held_out_classes_widen_the_interval():
    def few(row, probe):
        return (0.04, 23) if probe == "icl_holdout" else (0.0125, 1024)

    assert outcomes(made_up(GAP, trained_ahead, error=lambda *_: (0.0125, 1024))) == ["supported"]
    [found] = comparisons(made_up(GAP, trained_ahead, error=few))
    assert found.outcome == "undecided"
    assert half_width(found) == pytest.approx((0.083**2 + 0.0245**2) ** 0.5, rel=0.03)


def test_rows_without_an_error_count_each_class_once_where_the_sides_have_other_classes():
    [found] = comparisons(made_up(GAP, trained_ahead))
    assert (found.outcome, half_width(found) > 0.15) == ("undecided", True)
    assert "each of the 23 held-out classes counts once" in " ".join(found.notes)
    [found] = comparisons(made_up(TWO + "claims: [{above: {model.arch: lstm}}]", by_arch(0.8, 0.7)))
    assert found.outcome == "supported"
    assert "holds for these 23 held-out classes only" in " ".join(found.notes)


def test_scores_of_the_same_runs_are_paired_by_seed():
    def truth(row, probe):
        return [0.6 + row["seed"] / 20 + fall for fall in (0, 0.1, 0.05, 0)]

    text = "seeds: 5\nclaims: [{of: {at: peak}, above: {at: final}}]"
    [found] = comparisons(made_up(text, truth))
    assert (found.outcome, found.effect) == ("supported", pytest.approx(0.1))
    # Unpaired, the seeds' spread of 0.08 would add 0.12.
    assert half_width(found) == pytest.approx(0.037, abs=0.002)


def test_one_of_many_comparisons_needs_more_to_contradict():
    def claim(depths):
        text = f"seeds: 2\ngrid: {{model.depth: {depths}}}\n"
        text += "claims: [{above: chance, margin: 0.2}]"
        return comparisons(made_up(text, lambda *_: 0.667))[0]

    assert claim([1]).outcome == "contradicted"
    assert claim([1, 2, 3, 4]).outcome == "undecided"
    assert "as one of 4 comparisons" in claim([1, 2, 3, 4]).notes[0]


def test_a_gap_beyond_the_difference_in_chance_stands():
    text = """
    seeds: 2
    grid: {data.label_multiplicity: [1, 4]}
    claims: [{of: {probe: iwl}, above: {data.label_multiplicity: 1}}]"""
    [found] = comparisons(made_up(text, lambda row, _: row["data.label_multiplicity"] / 5))
    assert (found.outcome, found.notes[0]) == (
        "supported",
        "The two sides have different chance levels: 0.125 against 0.0312.",
    )


def test_one_seed_on_either_side_leaves_the_claim_unreplicated():
    def fate(row):
        return None if row["seed"] and row["model.arch"] == "lstm" else {}

    text = ARCHS + "seeds: 3\nclaims: [{above: {model.arch: lstm}}]"
    assert outcomes(made_up(text, by_arch(0.9, 0.7), fate)) == ["unreplicated"]
    assert outcomes(made_up(text, by_arch(0.9, 0.7))) == ["supported"]


def test_the_lower_side_of_a_difference_in_chance_alone_is_not_below():
    text = """
    seeds: 2
    grid: {data.label_multiplicity: [1, 8]}
    claims: [{of: {probe: iwl}, below: {data.label_multiplicity: 8}}]"""
    [found] = comparisons(made_up(text, lambda row, _: row["data.label_multiplicity"] / 32))
    assert (found.high < 0, found.outcome) == (True, "undecided")


def test_a_score_that_picks_for_itself_is_widened_for_its_candidates():
    def width(draws):
        space = "{optimizer.max_lr: {log_uniform: [0.001, 0.1]}}"
        text = f"search: {{draws: {draws}, space: {space}}}\n"
        text += "claims: [{of: {probe: iwl}, above: chance}]"
        return half_width(comparisons(made_up(text, lambda *_: 0.5))[0])

    assert width(10) / width(1) == pytest.approx(2.807 / 1.960, rel=0.01)
