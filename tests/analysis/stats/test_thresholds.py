import math

import pytest

import analysis
from analysis.stats.thresholds import spaced_by_ratios, threshold_keys, threshold_line
from search_spaces.errors import InputError
from tests.analysis.stats.made_up import BY_LOSS, DIVERGED, made_up

KEY = "data.classes"
GRID = "seeds: 3\ngrid: {data.classes: [100, 200, 400, 800, 1600]}"


def rows(text, emerges, fate=lambda row: {}, key=KEY):
    results = made_up(text, lambda row, probe: 0.95 if emerges(row) else 0.5, fate)
    return analysis.thresholds(results, key).to_pylist()


def test_each_other_condition_gets_a_row_and_the_whole_gap_as_its_interval():
    text = "seeds: 3\ngrid: {data.p_bursty: [0, 0.5, 1], data.classes: [100, 200, 400, 800, 1600]}"
    results = made_up(text, lambda row, _: 0.9 if row[KEY] * row["data.p_bursty"] > 300 else 0.5)
    never, later, sooner = analysis.thresholds(results, KEY).to_pylist()
    assert [row["data.p_bursty"] for row in (never, later, sooner)] == [0, 0.5, 1]
    assert (never["estimate"], never["low"], never["high"], never["emerges"]) == (None,) * 4
    for row, low in ((later, 400), (sooner, 200)):
        assert row["estimate"] == pytest.approx(low * 2**0.5, rel=0.02)  # the geometric middle
        assert 0.85 * low < row["low"] <= low * (1 + 1e-9)
        assert 2 * low * (1 - 1e-9) <= row["high"] < 2.35 * low
    assert [sooner[name] for name in ("steps", "runs", "emerged", "notes")] == [1000, 15, 9, ""]
    assert threshold_keys(results) == ["data.p_bursty", KEY]
    lines = [threshold_line(results.manifest.sweep, row) for row in (never, sooner)]
    assert lines[0] == (
        "For p_bursty 0, ICL has no threshold of classes within 1,000 steps, from 15 runs. "
        "No crossing from 100 to 1,600: ICL emerged in 0 of 15."
    )
    assert lines[1].startswith("For p_bursty 1, ICL emerges with classes above 283 (95% interval ")


def test_icl_may_emerge_below_the_threshold_of_an_evenly_spaced_setting():
    text = "seeds: 3\ngrid: {data.zipf: [0.5, 1, 1.5, 2, 2.5]}"
    [row] = rows(text, lambda row: row["data.zipf"] < 1.2, key="data.zipf")
    assert (row["emerges"], row["estimate"]) == ("below", pytest.approx(1.25, abs=0.015))


@pytest.mark.parametrize(
    ("by_value", "note"),
    [
        ([3, 3, 3, 3, 3], "No crossing"),
        ([0, 0, 0, 0, 1], "No crossing"),
        ([1, 2, 1, 2, 1], "No crossing"),
        ([0, 3, 3, 0, 0], "More than one crossing"),
        ([3, 3, 0, 3, 3], "More than one crossing"),
        ([0, 3, 0, 3, 3], "More than one crossing"),
    ],
)
def test_without_exactly_one_crossing_there_is_no_number(by_value, note):
    [row] = rows(GRID, lambda row: row["seed"] < by_value[int(math.log2(row[KEY] / 100))])
    assert (row["estimate"], row["low"], row["high"]) == (None, None, None)
    assert row["notes"].startswith(note)


def test_an_interval_that_leaves_the_range_is_open():
    [row] = rows(GRID, lambda row: row[KEY] == 1600 and row["seed"] > 0)
    assert 400 < row["low"] < row["estimate"] < 1600 < row["high"] == math.inf
    assert "a threshold above the values tried, from 100 to 1,600" in row["notes"]
    [row] = rows(GRID, lambda row: row[KEY] == 100 and row["seed"] > 0)
    assert (row["low"], row["emerges"]) == (-math.inf, "below")


def test_a_ragged_grid_holds_for_the_steps_that_all_runs_had():
    def fate(row):
        if row["seed"] and row[KEY] in (100, 800):
            return None
        return {"steps": 500, "last_step": 500} if row[KEY] == 1600 else {}

    def truth(row, probe):
        return 0.9 if row[KEY] > 300 else [0.5, 0.5, 0.9, 0.9] if row[KEY] > 100 else 0.5

    [row] = analysis.thresholds(made_up(GRID, truth, fate), KEY).to_pylist()
    assert (row["steps"], row["runs"], 200 < row["estimate"] < 400) == (500, 11, True)
    assert "Limited to step 500" in row["notes"]
    [row] = analysis.thresholds(made_up(GRID, truth), KEY).to_pylist()
    assert (row["steps"], 100 < row["estimate"] < 200) == (1000, True)


def test_late_diverged_and_unfinished_runs_are_accounted_for():
    fates = {(1600, 0): DIVERGED, (800, 0): {"status": "running", "last_step": 750}}

    def truth(row, probe):
        return {100: 0.5, 200: 0.5, 400: [0.5, 0.5, 0.5, 0.9]}.get(row[KEY], 0.9)

    results = made_up(GRID, truth, lambda row: fates.get((row[KEY], row["seed"]), {}))
    [row] = analysis.thresholds(results, KEY).to_pylist()
    assert (row["runs"], row["emerged"]) == (14, 7)
    for part in ("last evaluations: 3 runs.", "or been pruned: 1 run.", "Still to come: 1 run."):
        assert part in row["notes"]
    assert analysis.thresholds(results, KEY, threshold=0.9)["emerged"].to_pylist() == [0]


def test_a_searched_setting_and_a_loss_have_thresholds_too():
    text = "search: {draws: 32, space: {data.classes: {log_uniform: [50, 5000]}}}"
    results = made_up(
        text,
        lambda row, _: 1.3 if row[KEY] > 500 else 1.7,
        task=BY_LOSS,
        predictors={"ideal": (1.0, 0.01)},
    )
    [row] = analysis.thresholds(results, KEY).to_pylist()
    assert 300 < row["low"] < 500 < row["high"] < 800
    assert row["notes"] == "One seed: another could cross elsewhere."


def test_draws_that_a_search_has_yet_to_make_keep_it_provisional():
    space = "space: {data.classes: {log_uniform: [50, 5000]}}"
    [row] = rows(f"search: {{sampler: boundary, draws: 9, {space}}}", lambda row: row[KEY] > 300)
    assert row["notes"].endswith("Provisional. Still to come: 4 runs.")


def test_the_axis_is_logarithmic_where_the_values_lie_more_evenly_so():
    grids = [1, 2, 4, 8], [1, 10], [1, 4, 7, 10], [1, 5], [0, 1, 10, 100]
    assert list(map(spaced_by_ratios, grids)) == [True, True, False, False, False]


def test_words_among_the_numbers_are_left_out():
    text = "seeds: 3\ngrid: {data.variation: [single, 0.1, 0.2, 0.3, 0.4]}"
    [row] = rows(text, lambda row: row["data.variation"] in (0.3, 0.4), key="data.variation")
    assert (row["runs"], row["estimate"]) == (12, pytest.approx(0.25, abs=0.001))


@pytest.mark.parametrize(
    ("key", "message"),
    [("data.clases", "data.classes"), ("model.arch", "no numbers"), ("data.relabel", "no numbers")],
)
def test_a_key_that_cannot_have_one_is_refused(key, message):
    text = "grid: {data.classes: [100, 200], model.arch: [lstm, rnn], data.relabel: [true, false]}"
    results = made_up(text, lambda *_: 0.5)
    assert threshold_keys(results) == []
    with pytest.raises(InputError, match=message):
        analysis.thresholds(results, key)
