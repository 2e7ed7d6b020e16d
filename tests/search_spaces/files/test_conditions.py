"""Named sets of settings: reading, precedence, growth and writing back."""

import pytest

from search_spaces.errors import InputError
from search_spaces.files.loading import Repeat, load_sweep
from search_spaces.files.writing import as_file
from search_spaces.search.plan import plan_runs
from search_spaces.settings.growth import forbidden_changes, grow

ARMS = "conditions: {baseline: , deep: {model: {depth: 4}, data.p_bursty: 0}}"


def sweep_of(text, *sets, scale="laptop"):
    return load_sweep(f"{{{text}}}", scale, sets=sets)


def ids(sweep):
    return [run.run_id for run in plan_runs(sweep, [], "")]


def values(sweep, *keys):
    return [tuple(cell[key] for key in keys) for cell in sweep.cells()]


def test_conditions_are_crossed_with_the_grid_and_are_the_runs_that_plain_sweeps_have():
    grid = "seeds: 2, grid: {model.width: [8, 16]}"
    sweep = sweep_of(f"{ARMS}, {grid}")
    deep = sweep_of(f"{grid}, model.depth: 4, data.p_bursty: 0")
    assert ids(sweep) == ids(sweep_of(grid)) + ids(deep)
    assert (sweep.run_count, sweep.varied_keys) == (8, ["condition", "model.width"])


def test_a_condition_beats_fixed_values_at_any_level_and_gives_way_to_set():
    smoke = "{model.depth: 1, conditions.deep.data.p_bursty: 1}"
    text = f"{ARMS}, model.depth: 3, scales: {{smoke: {smoke}}}"
    keys = "model.depth", "data.p_bursty"
    assert values(sweep_of(text), *keys) == [(3, 0.9), (4, 0)]
    assert values(sweep_of(text, scale="smoke"), *keys) == [(1, 0.9), (4, 1)]
    assert values(sweep_of(text, "model.depth=5"), *keys) == [(5, 0.9), (5, 0)]
    assert values(sweep_of(text, "model.depth=[5, 6]", "condition=deep"), *keys) == [(5, 0), (6, 0)]
    added = "conditions.p 0.5.data.p_bursty=0.5", "conditions.p 0.5.model.depth=1"
    assert values(sweep_of(text, *added, "condition=[p 0.5, deep]"), *keys) == [(1, 0.5), (4, 0)]


def test_skew_in_any_condition_decides_the_labels_of_every_part():
    sweep = sweep_of("conditions: {flat: {}, skewed: {data.zipf: 1}}", "condition=flat")
    assert sweep.schedule.eval_labels == "rarest"


@pytest.mark.parametrize(
    "name", ["0.10", "010", "1e-3", "off", "null", "true", "condition", "<b>$é"]
)
def test_a_name_stays_as_it_was_typed(name, tmp_path):
    claim = f"claims: [{{says: x, of: {{condition: {name}}}, above: {{condition: [1]}}}}]"
    text = f"conditions: {{{name}: , 1: {{model.depth: 1}}}}, {claim}"
    sweep = sweep_of(text)
    assert list(sweep.conditions) == [name, "1"]
    assert [side.where["condition"] for side in sweep.claims[0].sides] == [[name], ["1"]]
    assert list(sweep_of(text, f"condition={name}").conditions) == [name]
    (file := tmp_path / "again.yaml").write_text(as_file(sweep, file.name))
    again = load_sweep(str(file))
    assert (again.conditions, again.claims, ids(again)) == (
        sweep.conditions,
        sweep.claims,
        ids(sweep),
    )


@pytest.mark.parametrize(
    "arms",
    [
        "interventions: FIRST, conditions: {a: , b: {interventions: SECOND}, c: {interventions: }}",
        "grid: {interventions: [FIRST, SECOND, []]}",
    ],
)
def test_a_list_of_interventions_is_one_value_and_is_written_back_as_a_list(arms, tmp_path):
    first, second = '[{"freeze": "head.*"}]', '[{"freeze": "*", "from": 5}, {"freeze": "x"}]'
    sweep = sweep_of(arms.replace("FIRST", first).replace("SECOND", second))
    assert values(sweep, "interventions") == [(first,), (second,), ("[]",)]
    (file := tmp_path / "again.yaml").write_text(text := as_file(sweep, file.name))
    assert second in text
    assert ids(load_sweep(str(file))) == ids(sweep)


def test_an_option_may_be_called_condition():
    assert (
        sweep_of("model: {arch: 'a:B', options: {condition: 1}}").fixed["model.options.condition"]
        == 1
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("conditions: [a, b]", "should hold names with their settings"),
        ("conditions: {a: 3}", "conditions.a: should hold `key: value` pairs"),
        ("conditions: {'': {}}", "should be a name"),
        ('conditions: {"a\\nb": {}}', "should be a name"),
        ("conditions: {a: , 'a ': }", "conditions.a is given twice"),
        ("conditions: {a: {model.dept: 1}}", "Did you mean model.depth"),
        ("conditions.a.model.dept: 1", "conditions.a: model.dept: unknown key"),
        ("conditions: {a: {steps: 1}}", "all runs of a sweep share steps"),
        ("conditions: {a: {seed: 1}}", "the same seeds"),
        ("conditions: {a: {model.depth: [1, 2]}}", "Put a list in the grid"),
        ("conditions: {a: {grid: {model.depth: [1, 2]}}}", "share the grid"),
        ("conditions: {a: {model.heads: 5}}", r"model.heads=5 \(from the condition a\)"),
        ("conditions: {a: , b: {model.depth: 2}}", "a and b have the same settings"),
        (
            "conditions: {a: , b: {optimizer: {name: sgd, b2: 0.9}}}",
            "b: optimizer.b2: has no effect",
        ),
        (
            "conditions: {a: {model.arch: 'a:B'}, b: {model.options.n: 1}}",
            "b: model.options.n: has no",
        ),
        ("task.name: markov, conditions: {a: {data.zipf: 1}}", "conditions.a: data.zipf: the task"),
        (f"{ARMS}, grid: {{model.depth: [1, 2]}}", "model.depth is in grid too"),
        (f"{ARMS}, search.space.data.p_bursty: {{uniform: [0, 1]}}", "is in search.space too"),
        (f"{ARMS}, condition: deeep", "Did you mean deep"),
        (
            f"{ARMS}, claims: [{{says: x, of: {{condition: deeep}}, above: chance}}]",
            "Did you mean deep",
        ),
        (
            f"{ARMS}, claims: [{{says: x, of: {{model.depth: 4}}, above: chance}}]",
            "set by a condition",
        ),
    ],
)
def test_a_mistake_is_named(text, said):
    with pytest.raises(InputError, match=said):
        sweep_of(text)


@pytest.mark.parametrize(
    ("stored", "asked", "names"),
    [
        ("steps: 9", ARMS, ["baseline", "deep"]),
        (ARMS, "steps: 9", ["baseline", "deep"]),
        (ARMS, "conditions: {wide: {model.width: 64}}", ["baseline", "deep", "wide"]),
        (ARMS, "conditions: {plain: {model.depth: 2}}", ["plain", "deep"]),
        (ARMS, "model.depth: 4, data.p_bursty: 0, conditions: {deep: }", ["baseline", "deep"]),
        (
            "conditions: {a: , b: {model.depth: 4}}",
            "conditions: {b: , a: {model.depth: 4}}",
            ["b", "a"],
        ),
        (ARMS, f"{ARMS}, grid: {{model.width: [32, 64]}}", ["baseline", "deep"]),
        (
            "conditions: {a: , b: {data.augment: true}}",
            "data.classes: 1600, conditions: {a: }",
            ["a", "b"],
        ),
        (
            "data.classes: 64, conditions: {a: }",
            "conditions: {b: {data.augment: true}}",
            ["a", "b"],
        ),
    ],
)
def test_a_grown_sweep_has_the_runs_of_both_and_no_others(stored, asked, names):
    stored, asked = (sweep_of(f"data.source: omniglot, {each}") for each in (stored, asked))
    assert forbidden_changes(stored, asked) == []
    whole = grow(stored, asked)
    assert list(whole.conditions) == names
    assert sorted(ids(whole)) == sorted({*ids(stored), *ids(asked)})
    assert ids(Repeat(whole, "store", None, []).resolve()) == ids(whole)


@pytest.mark.parametrize(
    ("stored", "asked", "said"),
    [
        (
            ARMS,
            ARMS.replace("4", "5"),
            "conditions.deep: stored {model.depth: 4}, now {model.depth: 5}",
        ),
        (ARMS, f"{ARMS}, model.depth: 3", "conditions.baseline: stored {model.depth: 2}"),
        (ARMS, f"{ARMS}, model.width: 64", "model.width: stored 32, now 64"),
        (ARMS, "model.depth: 3", "stored baseline, deep, now none of them"),
        ("model.depth: 3", ARMS, "`baseline: {model.depth: 3}`"),
        ("grid: {model.depth: [2, 4]}", ARMS, "model.depth: cannot move between"),
    ],
)
def test_a_change_that_would_misname_stored_runs_is_refused(stored, asked, said):
    [line] = forbidden_changes(sweep_of(stored), sweep_of(asked))
    assert said in line


def test_a_caption_names_the_chosen_conditions_only_while_the_store_has_no_others():
    part, whole = sweep_of(ARMS, "condition=deep"), sweep_of(ARMS)
    assert part.caption().endswith("condition=deep")
    assert grow(part, whole).caption() == grow(whole, part).caption() == whole.caption()


def test_a_set_that_overrules_only_some_of_a_stores_conditions_is_refused():
    arms = ARMS.replace("baseline: ,", "baseline: {data.p_bursty: 0.9},")
    overruled = sweep_of(arms, "condition=deep", "data.p_bursty=0.95")
    other = sweep_of(arms, "condition=baseline")
    for pair in ((overruled, other), (other, overruled)):
        [line] = forbidden_changes(*pair)
        assert line.startswith("data.p_bursty: --set gave it to deep, and not to the other")
    assert not forbidden_changes(overruled, sweep_of(arms, "data.p_bursty=0.95"))
    assert not forbidden_changes(overruled, sweep_of(arms.replace("bursty: 0}", "bursty: 0.95}")))


def test_a_set_does_not_give_a_stored_condition_the_name_of_another():
    arms = "conditions: {a: {model.depth: 3}, b: {model.depth: 4}, c: {batch_size: 4}}"
    stored = sweep_of(arms, "condition=[a, c]")
    [line] = forbidden_changes(stored, sweep_of(arms, "condition=b", "model.depth=3"))
    assert line.startswith("model.depth: --set gave it to b, and not to the other")


@pytest.mark.parametrize(
    "change", ["deep.model.depth=5", "baseline.data.p_bursty=0.1", "deep=null", "deep={}"]
)
def test_a_set_adds_conditions_and_changes_none(change):
    with pytest.raises(InputError, match="the sweep has this condition"):
        sweep_of(ARMS, f"conditions.{change}")
    assert sweep_of(ARMS, "conditions.deep.model.depth=4").conditions == sweep_of(ARMS).conditions


def test_a_repeat_does_not_give_the_name_of_a_claims_condition_to_other_settings():
    claim = "claims: [{says: Deep wins, of: {condition: deep}, above: {condition: baseline}}]"
    part = sweep_of(f"{ARMS}, {claim}", "condition=baseline")
    with pytest.raises(InputError, match=r"conditions\.deep: a claim names this condition"):
        Repeat(part, "a store", None, ["conditions.deep.model.depth=1"])
    added = Repeat(part, "a store", None, ["conditions.thin.model.depth=1"]).resolve()
    assert list(added.conditions) == ["baseline", "thin"]


@pytest.mark.parametrize("given", ["conditions={}", "start=null", "search=null", "grid={}"])
def test_a_set_that_would_be_ignored_is_refused(given):
    with pytest.raises(InputError, match="sets nothing"):
        sweep_of(ARMS, given)


def test_a_store_that_gains_a_chosen_condition_says_that_it_was_chosen():
    more = ARMS.replace("baseline: ,", "baseline: , a: {model.depth: 5}, b: {model.depth: 6},")
    assert "condition" in grow(sweep_of(ARMS), sweep_of(more, "condition=a")).overrides
    assert not grow(sweep_of(ARMS), sweep_of(ARMS, "condition=deep")).overrides
