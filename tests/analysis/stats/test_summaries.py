import pytest

import analysis
from search_spaces.errors import InputError
from tests.analysis.stats.made_up import DIVERGED, made_up

SEARCH = "search: {draws: 3, space: {data.classes: {log_uniform: [50, 3000]}}}\n"


def test_a_row_holds_one_run_and_names_it():
    icl = [[0.5, 0.95, 0.8, 0.6], [0.5, 0.6, 0.7, 0.9], 0.5]

    def truth(row, probe):
        return [0.4, 0.2, 0.99][row["draw"]] if probe.startswith("iwl") else icl[row["draw"]]

    results = made_up(SEARCH, truth)
    ids = results.runs["run_id"].to_pylist()
    [row] = analysis.condition_summary(results).to_pylist()
    assert (row["peak_icl"], row["final_icl"], row["final_iwl"]) == (0.95, 0.6, 0.4)
    assert (row["picked_runs"], row["picked_on"]) == (ids[0], "peak icl_train choice_accuracy")
    assert (row["best_iwl"], row["best_iwl_runs"], row["notes"]) == (0.99, ids[2], "")


@pytest.mark.parametrize(
    ("curve", "state", "onset"),
    [
        ([0.49, 0.50, 0.63, 0.94], "late", 1000),
        ([0.49, 0.50, 0.75, 0.94], "emerged", 750),
        ([0.9, 0.9, 0.5, 0.5], "emerged", 250),
        ([0.49, 0.94, 0.5, 0.74], "none", None),
    ],
)
def test_a_late_onset_counts_as_emerged_and_is_marked(curve, state, onset):
    results = made_up("seeds: 2", lambda row, probe: curve if probe == "icl_holdout" else 0.5)
    run = analysis.run_summary(results).to_pylist()[0]
    assert (run["emergence"], run["onset_step"]) == (state, onset)
    [row] = analysis.condition_summary(results).to_pylist()
    assert (row["emerged"], row["late"]) == (2 * (state != "none"), 2 * (state == "late"))
    assert row["median_onset_step"] == onset


def test_the_threshold_and_the_streak_can_be_chosen():
    results = made_up("seeds: 1", lambda *_: [0.6, 0.8, 0.95, 0.95])

    def onset(**options):
        [run] = analysis.run_summary(results, **options).to_pylist()
        [row] = analysis.condition_summary(results, **options).to_pylist()
        assert run["onset_step"] == row["median_onset_step"]
        return run["onset_step"]

    assert [onset(), onset(threshold=0.8), onset(threshold=0.1, in_a_row=4)] == [500, 750, 250]
    assert [onset(in_a_row=4), onset(in_a_row=5), onset(threshold=1)] == [500, 500, None]
    assert analysis.run_summary(results, in_a_row=4)["emergence"].to_pylist() == ["late"]
    for options in ({"threshold": 0}, {"threshold": 1.1}, {"in_a_row": 0}):
        with pytest.raises(InputError, match="threshold should be"):
            onset(**options)


def test_a_diverged_seed_ends_at_chance_and_stays_in_the_denominators():
    fates = [DIVERGED | {"last_step": 600}, {"status": "pending", "last_step": 0}, {}, {}, DIVERGED]
    results = made_up("seeds: 5", lambda *_: 0.9, lambda row: fates[row["seed"]])
    [row] = analysis.condition_summary(results).to_pylist()
    assert [row[name] for name in ("runs", "counted", "diverged", "emerged")] == [5, 4, 2, 3]
    assert (row["peak_icl"], row["final_icl"]) == pytest.approx((0.8, 0.7))
    assert (row["emerged_share"], row["final_icl_sd"]) == pytest.approx((0.75, 0.4 / 3**0.5))
    assert row["notes"] == "2 of 4 picked runs diverged, and end at chance."
    runs = analysis.run_summary(results).to_pydict()
    assert runs["final_icl"] == [0.5, None, 0.9, 0.9, 0.5]
    assert runs["peak_icl"] == [0.9, None, 0.9, 0.9, 0.5]
    assert runs["final_step"] == [600, None, 1000, 1000, 3]
