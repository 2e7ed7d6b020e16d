"""How a list of interventions is read and stored, and when an entry is in force."""

import itertools

import pytest

from analysis.store.layout import runs_table
from orchestrator.driver.packing import shape_of
from search_spaces.errors import InputError
from search_spaces.files.keys import check_value, never_chose_labels
from search_spaces.files.loading import load_sweep, read_sweep
from search_spaces.settings.interventions import changing_steps, read_interventions
from search_spaces.settings.run import RunSettings

EVERY_VERB = [
    {"set": {"data.p_bursty": 0.5, "optimizer.max_lr": 1e-5}, "ramp": 4, "from": 2},
    {"freeze": "layer0.*", "until": 9},
    {"reset": "head.*", "every": 5},
    {"clamp": "layer0.pattern", "heads": [1], "to": 0},
]


def run_with(entries):
    return RunSettings.from_dotted({"interventions": entries})


def test_a_run_without_any_keeps_its_id():
    assert {run_with(none).run_id("") for none in ([], None, "[]")} == {RunSettings().run_id("")}
    assert "interventions" not in RunSettings().model_dump(exclude_defaults=True)


def test_each_entry_is_part_of_the_id_and_of_a_packs_shape():
    runs = [RunSettings(), *(run_with([entry]) for entry in EVERY_VERB)]
    assert len({run.run_id("") for run in runs}) == len(set(map(shape_of, runs))) == len(runs)


def test_a_list_has_one_spelling():
    one = [{"from": 0, "until": 1e3, "set": {"optimizer": {"max_lr": 1.0}, "data.zipf": 2}}]
    text = '[{"set": {"data.zipf": 2, "optimizer.max_lr": 1}, "until": 1000}]'
    assert check_value("interventions", one) == run_with(one).dotted()["interventions"] == text


def test_a_row_gives_the_run_back():
    run = run_with(EVERY_VERB)
    stored, older = runs_table([run.dotted(), {}]).to_pylist()
    assert RunSettings.of_row(stored) == run
    assert RunSettings.of_row(older).interventions == ()


def test_a_list_on_the_command_line_is_one_value():
    draft = read_sweep("{steps: 9}", sets=["interventions=[{freeze: a}, {freeze: b}]"])
    assert draft._merged["interventions"].value == '[{"freeze": "a"}, {"freeze": "b"}]'


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"frozen": "a"}, "just one of set, freeze, reset, clamp"),
        ({"freeze": "a", "reset": "a"}, "just one of"),
        ("freeze", "just one of"),
        ({"freeze": "a", "every": 3}, "freeze takes no `every`"),
        ({"freeze": "a", "untill": 3}, "Did you mean until"),
        ({"freeze": "a", "from": 3, "until": 3}, "`until` should be later"),
        ({"reset": "a", "every": 0}, "`every` should be greater"),
        ({"set": {}}, "`set` should hold"),
        ({"clamp": "a"}, "`to` is missing"),
    ],
)
def test_a_mistake_is_named_with_its_place(entry, said):
    with pytest.raises(InputError, match=f"entry 2: .*{said}"):
        check_value("interventions", [{"freeze": "a"}, entry])


def test_a_range_holds_its_first_step_and_not_its_last():
    (entry,) = read_interventions({"freeze": "a", "from": 2, "until": 4})
    assert [step for step in range(6) if entry.in_force(step)] == [2, 3]
    assert [entry.acts_between(*span) for span in [(0, 2), (0, 3), (3, 9), (4, 9)]] == [0, 1, 1, 0]


def test_the_steps_that_a_figure_marks():
    assert changing_steps(run_with(EVERY_VERB).dotted()["interventions"], 15) == [2, 5, 6, 9, 10]


def test_a_reset_is_marked_just_where_it_is_due():
    for start, until, every in itertools.product([0, 1, 4], [None, 5, 7], [None, 1, 3]):
        (entry,) = read_interventions({"reset": "a", "from": start, "until": until, "every": every})
        due = [step for step in range(10) if entry.is_due(step)]
        assert changing_steps([entry], 10) == due
        for first in range(10):
            assert entry.acts_between(first, 10) == any(step >= first for step in due)


@pytest.mark.parametrize("pattern", ["*.bias", "*embedding"])
def test_a_pattern_that_yaml_takes_for_an_alias_is_told_to_use_quotes(pattern):
    with pytest.raises(InputError, match="put it in quotes"):
        read_sweep(f"{{interventions: [{{freeze: {pattern}}}]}}")


@pytest.mark.parametrize(
    "place", ["interventions: {}", "grid.interventions: [[], {}]", "conditions.a.interventions: {}"]
)
@pytest.mark.parametrize(("zipf", "labels"), [("1", "rarest"), ("'0'", "commonest")])
def test_skew_that_is_set_chooses_the_rarest_labels_as_any_skew_does(place, zipf, labels):
    entries = f"[{{set: {{data.zipf: {zipf}}}, from: 5}}]"
    sweep = load_sweep(f"{{{place.format(entries)}}}")
    assert sweep.schedule.eval_labels == labels
    assert never_chose_labels(sweep) == (labels == "commonest")
