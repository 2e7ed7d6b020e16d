"""A score is read at its step or is missing, and sides get equal draws and steps."""

import pytest

import analysis
from analysis import figures
from analysis.stats.confirmation import picked_draws
from analysis.stats.picking import equal_budget
from analysis.stats.scored_runs import cells_of
from search_spaces.search.plan import cell_key
from tests.analysis.stats.made_up import DIVERGED, comparisons, made_up, outcomes

SEARCH = "search: {draws: 3, space: {optimizer.max_lr: {log_uniform: [0.001, 0.1]}}}\n"
BURSTY = "grid: {data.p_bursty: [0, 0.9]}\n"
MORE_IWL = "claims: [{of: {data.p_bursty: 0, probe: iwl}, above: {data.p_bursty: 0.9}}]"
FINAL = "claims: [{of: {at: final}, above: chance}]"
PRUNED = {"status": "pruned", "last_step": 250}


def memorises_late(row, probe):
    return [0.1, 0.2, 0.5, 0.9] if row["data.p_bursty"] == 0 else [0.3, 0.3, 0.3, 0.4]


@pytest.mark.parametrize("end", [DIVERGED, PRUNED])
def test_the_old_budget_of_a_run_that_was_cut_short_holds_no_verdict_back(end):
    def fate(row):
        return end | {"steps": 250} if row["draw"] == 1 else {}

    [found] = comparisons(made_up("seeds: 2\n" + BURSTY + SEARCH + MORE_IWL, memorises_late, fate))
    assert (found.outcome, found.value, found.reference) == ("supported", 0.9, 0.4)
    assert found.runs[0].endswith("@1000")
    assert not any("Limited" in note for note in found.notes)


def test_a_probe_that_was_scored_before_an_extension_is_not_final():
    def truth(row, probe):
        return [0.9] if probe == "ciwl" else 0.5

    text = "claims: [{of: {probe: ciwl}, above: chance}]"
    assert outcomes(made_up(text, truth, sets=["steps=250"])) == ["supported"]
    [found] = comparisons(made_up(text, truth))
    assert (found.outcome, found.value) == ("undecided", None)
    assert "at step 1,000" in found.notes[0]
    assert found.notes[0].endswith("evaluate OUT --probe ciwl`.")


def test_a_score_that_picks_for_itself_is_needed_of_every_draw():
    def truth(row, probe):
        return [0.5, 0.5, 0.5, None if row["draw"] else 0.5] if probe == "ciwl" else 0.5

    text = SEARCH + "claims: [{of: {probe: ciwl}, near: chance, margin: 0.2}]"
    assert outcomes(made_up(text, truth)) == ["undecided"]


def test_a_pruned_run_has_a_peak_but_no_final_score():
    results = made_up(
        SEARCH + "claims: [{of: {at: final}, above: chance}, {above: chance}]",
        lambda row, probe: 0.9 if row["draw"] == 2 else 0.5,
        lambda row: PRUNED if row["draw"] == 2 else {},
    )
    assert [each.value for each in comparisons(results)] == [0.5, 0.9]
    [row] = analysis.condition_summary(results).to_pylist()
    assert (row["peak_icl"], row["final_icl"], row["final_step"]) == (0.5, 0.5, 1000)
    assert "stopped early had the best peak" in row["notes"]
    assert analysis.run_summary(results)["final_step"].to_pylist() == [1000, 1000, 250]


def test_one_seed_whose_best_peak_is_not_shown_is_enough_for_a_note():
    def fate(row):
        return PRUNED if (row["draw"], row["seed"]) == (2, 0) else {}

    results = made_up("seeds: 2\n" + SEARCH, lambda row, _: 0.5 + row["draw"] / 5, fate)
    assert "stopped early" in analysis.condition_summary(results)["notes"][0].as_py()


def means(figure):
    """What `by_condition` draws in its first panel."""
    return list(next(each.y for each in figure.data if each.error_y.array is not None))


def test_seeds_with_fewer_draws_limit_all_of_them():
    def fate(row):
        """The second cell was grown by seeds with one draw each."""
        return {} if row["seed"] == 0 or (row["data.p_bursty"] and row["draw"] == 0) else None

    text = "seeds: 8\nclaims: [{of: {data.p_bursty: 0}, above: {data.p_bursty: 0.9}}]"
    results = made_up(BURSTY + SEARCH + text, lambda row, _: 0.95 if row["draw"] else 0.7, fate)
    [found] = comparisons(results)
    assert (found.direction, found.effect, found.draws) == ("neither", pytest.approx(0), 1)
    assert "Limited to the 1 draw that every seed was given." in found.notes
    summary = analysis.condition_summary(results).to_pydict()
    assert summary["peak_icl"] == summary["final_icl"] == pytest.approx([0.7, 0.7])
    assert (summary["draws"], summary["counted"]) == ([1, 1], [1, 8])
    assert means(figures.by_condition(results)) == pytest.approx([0.7, 0.7])


def test_a_draw_that_repeats_an_earlier_one_still_counts():
    def truth(row, probe):
        return 0.4 + row["model.depth"] / 4

    text = "search: {draws: 6, space: {model.depth: {uniform: [1, 2]}}}\n" + FINAL
    results = made_up(text, truth)
    assert results.runs.num_rows == 2
    assert analysis.condition_summary(results)["draws"].to_pylist() == [6]
    assert comparisons(results)[0].value == 0.9


def test_a_proposal_that_repeats_an_earlier_draw_still_counts():
    space = "space: {model.depth: {uniform: [1, 2]}}"
    results = made_up(f"search: {{sampler: tpe, draws: 8, {space}}}", lambda *_: 0.5)
    [cell] = results.manifest.sweep.cells()
    results.manifest.proposals[cell_key(cell)] = [{"model.depth": 1}] * 3
    assert analysis.condition_summary(results)["draws"].to_pylist() == [8]


@pytest.mark.parametrize(("given", "step"), [(500, 500), (600, 500)])
def test_cells_with_fewer_steps_limit_all_of_them(given, step):
    def fate(row):
        return {"steps": given, "last_step": given} if row["data.p_bursty"] else {}

    results = made_up(BURSTY + MORE_IWL, lambda row, probe: [0.5, 0.6, 0.9, 0.95], fate)
    [found] = comparisons(results)
    assert (found.value, found.reference) == (0.6, 0.6)
    assert f"Limited to step {step}" in found.notes[0]
    summary = analysis.condition_summary(results).to_pydict()
    assert summary["peak_icl"] == summary["final_icl"] == summary["final_iwl"] == [0.6, 0.6]
    assert (summary["final_step"], summary["emerged"]) == ([step, step], [0, 0])
    assert means(figures.by_condition(results)) == [0.6, 0.6]


def test_unequal_steps_are_compared_at_the_last_listed_step_that_all_have():
    def fate(row):
        return {"steps": 600, "last_step": 600} if row["data.p_bursty"] else {}

    results = made_up("eval_steps: [600]\n" + BURSTY, lambda *_: 0.5, fate)
    assert equal_budget(results.manifest.sweep, cells_of(results)).steps == 600


def test_mid_sweep_both_sides_are_read_where_the_slower_one_is():
    def fate(row):
        return {"status": "running", "last_step": 500} if row["data.p_bursty"] else {}

    results = made_up(BURSTY + MORE_IWL, memorises_late, fate)
    [verdict] = analysis.verdicts(results)
    [found] = verdict.comparisons
    assert (found.value, found.reference, verdict.provisional) == (0.2, 0.3, True)
    assert "Read up to step 500 of 1,000" in str(verdict)
    assert "1 of 1 run yet to finish" in str(verdict)
    assert analysis.condition_summary(results)["final_step"].to_pylist() == [1000, 500]


def test_a_seed_without_a_final_score_is_left_out_and_counted():
    results = made_up("seeds: 3\n" + FINAL, lambda *_: 0.9, lambda r: {} if r["seed"] else PRUNED)
    [found] = comparisons(results)
    assert len(found.runs) == 2
    assert "All runs: only 2 of 3 seeds can be scored." in found.notes


def test_runs_that_were_all_cut_short_are_read_at_the_largest_budget():
    def fate(row):
        return (
            DIVERGED | {"last_step": 600, "steps": 1000} if row["draw"] else PRUNED | {"steps": 250}
        )

    results = made_up(SEARCH + "claims: [{above: chance}]", lambda *_: [0.5, 0.9], fate)
    assert comparisons(results)[0].value == 0.9


def test_a_claim_about_a_step_is_read_there_or_not_at_all():
    claim = "{of: {data.p_bursty: 0}, below: {data.p_bursty: 0.9}, step: %d}"
    claims = ", ".join(claim % step for step in (500, 1000, 600, 2000))
    early, late, unscored, beyond = comparisons(
        made_up(f"seeds: 3\n{BURSTY}claims: [{claims}]", memorises_late)
    )
    assert (early.outcome, early.steps, early.value) == ("supported", 500, pytest.approx(0.2))
    assert not any("rising" in note for note in late.notes)
    assert (late.outcome, unscored.outcome) == ("contradicted", "undecided")
    assert "at step 600" in unscored.notes[0]
    assert beyond.notes == ("The claim is about step 2,000, and the runs have reached 1,000.",)


def test_a_claim_about_a_step_is_confirmed_on_the_draw_that_was_best_there():
    def truth(row, probe):
        return [0.5, 0.8, 0.8, 0.8] if row["draw"] == 1 else [0.5, 0.6, 0.9, 0.9]

    text = SEARCH + "claims: [{above: chance, step: 500}]"
    results = made_up(text, truth, sets=["search.confirm=3"])
    [found], [picked] = (
        comparisons(results),
        picked_draws(results.manifest.sweep, cells_of(results)),
    )
    assert (found.confirmed, found.value) == (True, pytest.approx(0.8))
    assert (picked.run.row["draw"], picked.steps) == (1, 500)
