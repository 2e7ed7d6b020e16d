"""Deals each law its cases. The package's docstring says how to add to them."""

import dataclasses
import itertools
from functools import partial

import pytest
from hypothesis import assume, given, seed, settings
from hypothesis import strategies as st

from tests.laws import of_clamps, of_conditions, of_interventions, of_own_code, of_stages, of_stores
from tests.laws.events import THEMES, histories
from tests.laws.experiments import STEPS, TASKS, Experiment, experiments
from tests.laws.lab import Lab

DEEPER = 2  # times as many examples


def cases(quick, deep):
    """Parametrises `deep` and `case`, for `make test` and for `make test-slow`."""
    slow = pytest.mark.slow
    params = [pytest.param(False, each, id=f"quick-{_name(each)}") for each in quick]
    params += [pytest.param(True, each, id=f"deep-{_name(each)}", marks=slow) for each in deep]
    return pytest.mark.parametrize(("deep", "case"), params)


def _name(case):
    return case if isinstance(case, str) else "-".join(case)


@pytest.fixture
def new_lab(tmp_path):
    numbers = itertools.count()
    return lambda experiment: Lab(tmp_path / str(next(numbers)), experiment)


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    """What one command stores of an experiment, with these probes added at every step."""
    labs, readings = {}, {}

    def read(experiment, probes=()):
        if experiment not in labs:
            labs[experiment] = Lab(tmp_path_factory.mktemp("straight") / "lab", experiment)
            labs[experiment].run({"keep_checkpoints": list(range(STEPS))})
        if (key := (experiment, frozenset(probes))) not in readings:
            lab = labs[experiment].copy()
            for probe in probes:
                lab.evaluate(probe)
            readings[key] = lab.read()
        return readings[key]

    return read


@pytest.fixture
def for_all(request, deep):
    """Checks a law on so many examples, which are others in each test."""

    def check(examples, strategy, law):
        calls = itertools.count()

        @seed(request.node.name)
        @settings(max_examples=examples * (DEEPER if deep else 1), report_multiple_bugs=False)
        @given(strategy)
        def run(example):
            assume(next(calls))  # the first is always the simplest, and few can be afforded
            law(example)

        run()

    return check


@cases(
    quick=[(theme.quick_task, name) for name, theme in THEMES.items()],
    deep=itertools.product(TASKS, THEMES),
)
def test_histories(case, deep, for_all, new_lab, straight):
    def law(history):
        experiment, events = history
        of_stores.check_history(new_lab(experiment), events, partial(straight, experiment), deep)

    task, theme = case
    for_all(2, histories(task, THEMES[theme], deep), law)


@cases(quick=["regression"], deep=TASKS)
def test_losing_any_one_file(case, deep, for_all, new_lab):
    def law(experiment):
        lab = new_lab(experiment)
        lab.run()
        whole = lab.read()
        for file in {file.parts[0]: file for file in lab.files()}.values():  # the last of each kind
            of_stores.a_lost_file_gives_the_same_answer_or_a_clear_error(lab.copy(), whole, file)

    for_all(1, experiments(case, deep, **{} if deep else {"search": st.none()}), law)


@cases(quick=["regression"], deep=TASKS)
def test_train_rows(case, for_all, new_lab):
    def law(example):
        parent_steps, *schedule = example
        lab = new_lab(Experiment(case, parent_steps=parent_steps))
        of_stores.a_train_row_is_the_mean_since_the_previous_row(lab, *schedule)

    steps = st.sampled_from(range(2, STEPS))
    eval_steps = st.lists(steps, min_size=1, max_size=2)
    for_all(3, st.tuples(st.integers(0, 1), steps, eval_steps, steps), law)


STAGES = [("gaussian", "optimizer"), ("gaussian", "classes"), ("whitened", "classes")]


@cases(quick=STAGES, deep=STAGES + [(task, "pool") for task in ("regression", "markov", "own")])
def test_stages(case, deep, for_all, new_lab):
    task, kind = case
    for_all(
        3 if kind == "optimizer" else 1,
        of_stages.curricula(kind, deep),
        lambda curriculum: of_stages.check_curriculum(new_lab(Experiment(task)), curriculum),
    )


@cases(quick=["gaussian"], deep=TASKS)
def test_setting(case, deep, for_all, new_lab):
    def law(example):
        of_interventions.a_change_equals_a_second_stage(new_lab(Experiment(case)), *example)

    changes = of_interventions.changes(Experiment(case), deep)
    for_all(1, st.tuples(of_interventions.routes(deep), changes, st.sampled_from([3, 1, 2])), law)


@cases(quick=[], deep=TASKS)
def test_freezing(case, deep, for_all, new_lab):
    def law(example):
        of_interventions.frozen_weights_stay_bit_for_bit(new_lab(Experiment(case)), *example)

    optimizers = st.sampled_from(of_interventions.OPTIMIZERS)
    prefixes = st.sampled_from(["backbone." if case == "own" else "layer0.", "head.", ""])
    spans = st.builds(range, st.integers(0, 3), st.integers(4, STEPS + 1))
    for_all(1, st.tuples(of_interventions.routes(deep), optimizers, prefixes, spans), law)


@cases(quick=[], deep=["gaussian", "markov", "own"])
def test_resetting(case, deep, for_all, new_lab):
    def law(example):
        route, every, optimizer = example
        lab = new_lab(Experiment(case))
        of_interventions.a_resets_draw_depends_on_seed_and_step_alone(lab, route, every)
        of_interventions.a_reset_leaves_nothing_of_what_came_before(lab, route, optimizer)

    optimizers = st.sampled_from(of_interventions.OPTIMIZERS)
    for_all(1, st.tuples(of_interventions.routes(deep), st.integers(1, 3), optimizers), law)


@cases(quick=[], deep=["gaussian", "regression", "markov", "recall"])
def test_clamping(case, deep, for_all, new_lab):
    def law(example):
        of_clamps.a_clamp_cuts_the_gradient_in_its_range_alone(new_lab(Experiment(case)), *example)

    targets = [0.25, "previous_token", "my_clamps:sharper", *["induction"] * (case != "regression")]
    spans = st.builds(range, st.integers(1, 3), st.integers(4, STEPS - 1))
    for_all(1, st.tuples(of_interventions.routes(deep), st.sampled_from(targets), spans), law)


@cases(quick=[], deep=["gaussian", "regression", "own"])
def test_conditions(case, deep, for_all, new_lab):
    def law(example):
        of_conditions.a_condition_equals_a_sweep_of_its_own(new_lab(Experiment(case)), *example)

    orders = st.permutations(of_conditions.NAMES)
    for_all(1, st.tuples(of_interventions.routes(case != "gaussian"), orders), law)


@cases(quick=["gaussian", "regression"], deep=TASKS)
def test_copied_probes(case, for_all, new_lab):
    def law(settings):
        lab = new_lab(Experiment(case))
        of_own_code.a_copied_probe_gets_the_same_scores_and_verdicts(lab, settings)

    skew = {"data.zipf": st.sampled_from([0, 1, 2])} if Experiment(case).is_few_shot else {}
    for_all(1, st.fixed_dictionaries({"seeds": st.sampled_from([1, 2, 3]), **skew}), law)


@cases(quick=["own"], deep=["own"])
def test_a_copied_task_and_architecture(case, deep, for_all, straight):
    def law(copy):
        original = dataclasses.replace(copy, task="regression")
        of_own_code.a_copied_task_and_architecture_get_the_same_scores_and_verdicts(
            straight(copy), straight(original)
        )

    for_all(1, experiments(case, deep), law)
