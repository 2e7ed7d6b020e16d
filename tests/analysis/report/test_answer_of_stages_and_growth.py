"""The opening stays true of a store that grew unevenly, or that began from another's weights."""

import dataclasses

import pytest

from analysis.report.answer import answer
from analysis.store.files import Store
from search_spaces.settings.start import Parent, Start
from tests.analysis.report.test_answer import DEPTHS, FROM, SEARCH, only_deep, scores
from tests.analysis.stats.made_up import DIVERGED, made_up


def with_sweep(results, **changes):
    sweep = results.manifest.sweep.model_copy(update=changes)
    return dataclasses.replace(
        results, manifest=results.manifest.model_copy(update={"sweep": sweep})
    )


def stage(text, icl):
    """Its runs begin at their first evaluation."""
    return made_up(text, scores(icl), lambda _: {"start_run": "parent", "start_step": 250})


def test_cells_with_unequal_fresh_seeds_give_their_range():
    def fate(row):
        return None if (row["seed"], row["model.depth"]) == (100_002, 1) else {}

    results = made_up(SEARCH + DEPTHS, scores(only_deep), fate, sets=["search.confirm=3"])
    assert "trains on 2 to 3 fresh seeds" in str(answer(results))


def test_icl_that_a_stage_began_with_is_kept_or_fades_and_does_not_emerge():
    curves = {1: [0.99, 0.5, 0.5, 0.5], 2: [0.99, 0.99, 0.99, 0.5], 3: 0.99}
    text = "seeds: 2\ngrid: {model.depth: [1, 2, 3]}"
    said = answer(stage(text, lambda row: curves[row["model.depth"]]))
    assert said.found[:2] == [
        "ICL was already in the starting weights with “depth 3”, and at the last evaluation it "
        "was still there.",
        "ICL was already in the starting weights with “depth 1” and “depth 2”, and at the last "
        "evaluation it had faded to less than halfway.",
    ]
    assert not said.steps


@pytest.mark.parametrize(
    ("other", "ending"),
    [
        ([0.5, 0.5, 0.99, 0.99], "ICL emerged, in 1 of the 2 runs (1 more began with it)."),
        (0.5, "weights, in 1 of 2 runs, and at the last evaluation it was still there."),
        ([0.99, 0.5, 0.5, 0.5], "it was still there in 1 of those 2 runs."),
    ],
)
def test_a_stage_counts_the_seeds_that_began_with_icl(other, ending):
    said = answer(stage("seeds: 2", lambda row: other if row["seed"] else 0.99))
    assert said.found[0].endswith(ending)


@pytest.mark.parametrize("store", ["/nowhere/second", "gs://bucket/second"])
def test_a_stage_whose_parent_is_out_of_reach_says_what_more_seeds_need(store, monkeypatch):
    if "://" in store:
        monkeypatch.delattr(Store, "read_manifest")
    parent = Parent(run_id="parent", step=250, digest="")
    start = Start(store=store, parents={"": parent})
    [step] = answer(with_sweep(made_up("seeds: 1", scores(lambda _: 0.9)), start=start)).steps
    assert "If it has earlier stages, give them the seeds first" in step.why
    assert f"--from {store} --set seeds=3 --set 'keep_checkpoints=[250]' && " in step.command


@pytest.mark.parametrize("later", [{}, DIVERGED | {"last_step": 1600}])
def test_steps_that_only_some_runs_were_given_are_left_out_and_said_to_be(later):
    def fate(row):
        return {"steps": 1000, "last_step": 1000} if row["model.depth"] == 2 else later

    icl = scores(lambda row: 0.99 if row["model.depth"] == 2 else [0.5] * 5 + [0.99] * 3)
    found = answer(made_up("steps: 2000\n" + DEPTHS, icl, fate)).found
    assert found[1].endswith("“depth 1”: the score stayed near chance, or worse.")
    assert "leaves out training after step 1,000" in found[2]


def test_seeds_and_draws_that_only_some_settings_were_given():
    def fate(row):
        return None if row["model.depth"] == 2 and (row["seed"] or row["draw"]) else {}

    icl = scores(lambda row: 0.99 if row["draw"] else 0.5)
    said = answer(made_up("seeds: 3\n" + DEPTHS + SEARCH, icl, fate))
    assert "tries 1 to 2 draws" in said.design[1]
    assert "Each setting has 1 to 3 seeds" in said.design[2]
    assert "beyond 1 draw" in said.found[1]


def test_a_sweep_without_runs_has_an_answer():
    results = made_up(DEPTHS + SEARCH, scores(only_deep), lambda _: None)
    assert answer(results).found == ["So far: No run has been scored yet."]


def test_one_high_score_is_not_called_part_of_the_way():
    said = answer(made_up("seeds: 2", scores(lambda _: [0.5, 0.99, 0.5, 0.5])))
    assert "halfway at single evaluations only" in said.found[0]


def test_no_command_puts_one_rate_in_the_place_of_a_grid_of_them():
    def fate(row):
        return DIVERGED if row["optimizer.max_lr"] == 1 else {}

    text = "seeds: 2\ngrid: {optimizer.max_lr: [0.001, 0.1, 1]}"
    [step] = answer(made_up(text, scores(lambda _: 0.9), fate)).steps
    assert ("diverge" in step.why, step.command) == (True, None)


@pytest.mark.parametrize(
    ("decay", "options"),
    [
        ("optimizer.decay_steps: 4000", ""),
        (
            "optimizer.decay_steps: 1000",
            " --set optimizer.decay_steps=4000 --out results/STORE-longer",
        ),
        ("grid: {optimizer.decay_steps: [1000, 2000]}", None),
    ],
)
def test_longer_training_is_never_advised_at_a_rate_of_zero(decay, options):
    text = f"seeds: 2\noptimizer.schedule: cosine\n{decay}"
    [step] = answer(made_up(text, scores(lambda _: 0.5))).steps
    assert step.command == (None if options is None else f"{FROM}--set steps=4000{options}")
    assert ("new folder" in step.action) == bool(options)


@pytest.mark.parametrize(
    ("text", "advised"),
    [
        ("steps: 20", "--set steps=80"),
        ("seeds: 2", "--scale laptop"),
        ("{steps: 20, scales: {laptop: {steps: 500}}}", "--scale laptop"),
    ],
)
def test_a_larger_scale_is_advised_only_if_it_trains_longer(text, advised, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    results = made_up("{steps: 20, seeds: 2}", scores(lambda _: 0.5))
    [step] = answer(with_sweep(results, scale="smoke", folder=str(tmp_path))).steps
    assert advised in step.command
