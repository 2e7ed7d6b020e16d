import collections
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from search_spaces.files.loading import load_sweep
from search_spaces.search.draws import draw
from search_spaces.search.plan import plan_runs
from search_spaces.settings.growth import forbidden_changes, grow
from search_spaces.settings.run import RUN_DEFAULTS, RunSettings


def sweep(*sets):
    return load_sweep("arch_compare", sets=sets)


def planned(*sets):
    return plan_runs(sweep(*sets), draw(sweep(*sets)), "gaussian")


def ids(*sets):
    return {run.run_id for run in planned(*sets)}


def test_six_architectures_share_fifteen_draws():
    by_architecture = collections.defaultdict(list)
    for run in planned():
        by_architecture[run.settings.model].append(
            (run.draw, run.settings.optimizer, run.settings.data, run.settings.seed)
        )
    first, *others = by_architecture.values()
    assert len(set(first)) == 15
    assert others == [first] * 5


@pytest.mark.parametrize("seed", range(8))
def test_sobol_covers_each_decade(seed):
    draws = draw(sweep(f"seed={seed}"))
    for key, lowest in [("optimizer.max_lr", -5), ("optimizer.warmup_steps", 0)]:
        decades = collections.Counter(math.floor(math.log10(values[key])) for values in draws)
        assert sorted(decades) == list(range(lowest, lowest + 4))
        assert all(3 <= count <= 5 for count in decades.values())
        assert all(float(f"{values[key]:.6g}") == values[key] for values in draws)


@pytest.mark.parametrize("sampler", ["sobol", "random"])
def test_more_draws_keep_the_earlier_ones(sampler):
    few, many = (draw(sweep(f"search.sampler={sampler}", f"search.draws={n}")) for n in (5, 20))
    assert many[:5] == few
    assert draw(sweep(f"search.sampler={sampler}", "seed=1"))[:5] != few


def test_stored_draws_win_over_fresh_ones():
    stored = [{"optimizer.max_lr": 0.5, "optimizer.warmup_steps": 2.0}]
    assert draw(sweep(), stored) == stored + draw(sweep())[1:]


def test_whole_number_settings_draw_whole_numbers():
    sizes = {
        run.settings.batch_size for run in planned("search.space.batch_size={uniform: [1, 4]}")
    }
    assert sizes == {1, 2, 3, 4}


def test_set_pins_after_the_whole_space_is_drawn():
    assert len(ids("model.arch=transformer")) == 30
    assert ids("model.arch=transformer") < ids()
    pinned = [run.settings.optimizer for run in planned("optimizer.max_lr=1e-3")]
    assert {optimizer.max_lr for optimizer in pinned} == {1e-3}
    assert [o.warmup_steps for o in pinned] == [
        r.settings.optimizer.warmup_steps for r in planned()
    ]
    assert len(ids("optimizer.max_lr=1e-3", "optimizer.warmup_steps=5")) == 6


def test_only_identity_settings_enter_an_id():
    assert ids("steps=7", "eval_every=3", "checkpoint_every=2", "name=other") == ids()


def test_released_ids_never_change():
    assert RunSettings().run_id("gaussian") == "6223404b7f1da4b7"
    assert planned()[0].run_id == "7c0c1c06ec179205"


SETTINGS = st.fixed_dictionaries(
    {},
    optional={
        "data.classes": st.sampled_from([100, 1600]),
        "data.zipf": st.sampled_from([0, 0.0, -0.0, 1, 1.0]),
        "data.variation": st.sampled_from([0, "single", 0.1, "0.1", "all"]),
        "model.arch": st.sampled_from(["lstm", "LSTM", "transformer"]),
        "optimizer.max_lr": st.sampled_from([3e-4, "3e-4", 3.00001e-4]),
        "seed": st.integers(0, 1),
    },
).map(RunSettings.from_dotted)


@given(SETTINGS, SETTINGS)
def test_ids_are_equal_exactly_when_settings_and_data_are(one, other):
    assert (one.run_id("a") == other.run_id("a")) == (one == other)
    assert one.run_id("a") != one.run_id("b")
    respelled = RunSettings.from_dotted(dict(reversed((RUN_DEFAULTS | one.dotted()).items())))
    assert respelled.run_id("a") == one.run_id("a")


@given(SETTINGS)
def test_a_setting_added_later_leaves_ids_alone(settings):
    class Later(RunSettings):
        dropout: float = 0.0

    assert Later(**dict(settings)).run_id("a") == settings.run_id("a")
    assert Later(**dict(settings), dropout=0.1).run_id("a") != settings.run_id("a")


@pytest.mark.parametrize(
    "change",
    [
        "steps=9000",
        "steps=10",
        "seeds=3",
        "search.draws=30",
        "model.depth=4",
        "model.arch=lstm",
        "data.p_bursty=[0, 0.9]",
        "checkpoint_every=7",
    ],
)
def test_allowed_changes(change):
    assert forbidden_changes(sweep(), sweep(change)) == []
    assert forbidden_changes(sweep(change), sweep()) == []


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("model.width=64", "model.width: stored 32, now 64"),
        ("data.classes=100", "data.classes: stored 1600, now 100"),
        ("data.p_bursty=[0, 0.5]", "data.p_bursty: stored 0.9, now [0, 0.5]"),
        ("seed=1", "seed: stored 0, now 1"),
        ("eval_every=100", "eval_every: stored 250, now 100"),
        ("eval_sequences=64", "eval_sequences: stored 1024, now 64"),
        ("search.sampler=random", "search.sampler: stored sobol, now random"),
        ("optimizer.max_lr=0.1", "optimizer.max_lr: stored not set, now 0.1"),
        ("search.space.optimizer.max_lr={uniform: [1, 2]}", "now {uniform: [1, 2]}"),
    ],
)
def test_forbidden_changes_are_named(change, named):
    [line] = forbidden_changes(sweep(), sweep(change))
    assert named in line


def test_a_grown_sweep_covers_both_and_its_caption_stays_true():
    stored = sweep("model.arch=rnn", "steps=100", "model.width=16")
    grown = grow(stored, sweep("model.arch=lstm", "steps=50", "model.width=16", "seeds=2"))
    assert grown.grid["model.arch"] == ["rnn", "lstm"]
    assert (grown.schedule.steps, grown.seeds) == (100, 2)
    flags = ["steps=100", "model.width=16", "seeds=2", "grid.model.arch=[rnn, lstm]"]
    assert grown.override_flags() == flags
    assert sweep(*flags).cells() == grown.cells()


def test_a_flag_that_chose_the_file_s_own_values_goes_when_the_file_is_run_plainly():
    stored = sweep("model.arch=[rnn, lstm, transformer]")
    assert grow(stored, sweep()).override_flags() == []
    assert grow(stored, sweep("model.arch=rnn")).override_flags() == stored.override_flags()


def augmented(augment, *sets):
    return load_sweep("arch_compare", data="omniglot", sets=[f"data.augment={augment}", *sets])


def test_a_cell_never_gets_a_second_class_count():
    both, pinned = augmented("[false, true]"), augmented("[false, true]", "data.classes=1600")
    assert forbidden_changes(both, pinned) == ["data.classes: stored [1600, 12800], now 1600"]
    assert forbidden_changes(pinned, both) == ["data.classes: stored 1600, now [1600, 12800]"]


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        (["[false, true]"], ["[false]", "data.classes=1600"]),
        (["[true]", "data.classes=1600"], ["[false]"]),
        (["[false]"], ["[true]"]),
    ],
)
def test_a_grown_sweep_covers_each_class_count(stored, asked):
    stored, asked = augmented(*stored), augmented(*asked)
    assert forbidden_changes(stored, asked) == []
    assert all(cell in grow(stored, asked).cells() for cell in stored.cells() + asked.cells())


def test_drawn_widths_suit_every_cell():
    runs = planned("search.space.model.width={uniform: [20, 70]}", "model.heads=[2, 3]")
    assert {run.settings.model.width for run in runs} == set(range(24, 70, 6))
