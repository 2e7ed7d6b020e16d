"""A store built with `--reuse` equals one that is trained, and its source stays as it was."""

import itertools
import shutil

import pytest

from analysis.store.files import Store
from published.add import publish
from tests.laws.experiments import STEPS, Experiment
from tests.laws.lab import Lab
from tests.laws.reading import assert_same

slow = pytest.mark.slow
PLAIN = Experiment("regression", diverges=True, eval_steps=(0, 1, 5))
EXPERIMENTS = [
    pytest.param(PLAIN, id="grid"),
    pytest.param(Experiment("regression", search="tpe"), id="pruned", marks=slow),
    pytest.param(Experiment("regression", search="sobol"), id="confirmed", marks=slow),
    pytest.param(Experiment("regression", search="boundary"), id="boundary", marks=slow),
    pytest.param(Experiment("regression", parent_steps=1), id="stage", marks=slow),
    pytest.param(Experiment("own", own_probe=True), id="own-code", marks=slow),
    pytest.param(Experiment("gaussian", heads=True, intervenes=True), id="heads", marks=slow),
]


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def held(reading):
    names = ("runs", "scores", "baselines", "verdicts", "summary")
    return {name: getattr(reading, name) for name in names}


def trained_here(reading):
    rows = reading.results.stretches.to_pylist()
    return [(row["run_id"], row["from_step"]) for row in rows if not row["copied_from"]]


def reusing(lab, source, sets=()):
    before, out = contents(source), lab.new_folder()
    lab.run(sets, out=str(out), reuse=[source])
    assert contents(source) == before
    return out


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_a_store_built_by_reuse_equals_one_that_was_trained(experiment, tmp_path):
    lab = Lab(tmp_path / "lab", experiment)
    lab.run()
    straight = lab.read()

    out = reusing(lab, lab.out)
    assert_same(held(lab.read(out)), held(straight))
    assert not trained_here(lab.read(out))
    weights = [
        {f.relative_to(o): b for f, b in contents(o / "checkpoints").items()}
        for o in (out, lab.out)
    ]
    assert weights[0] == weights[1] != {}

    publish(Store.at(lab.out), bare := lab.new_folder())
    copied = lab.read(reusing(lab, bare))
    assert_same(held(copied), held(straight))
    assert not trained_here(copied)


@slow
@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_so_does_one_whose_source_has_other_extents(experiment, tmp_path):
    lab = Lab(tmp_path / "lab", experiment)
    stores = {steps: lab.new_folder().with_name(f"steps{steps}") for steps in (3, 4, STEPS, 9)}
    for steps, out in stores.items():
        lab.run({"steps": steps}, out=str(out))
    for theirs, ours in [(3, STEPS), (4, STEPS), (9, STEPS), (STEPS, 4), (STEPS, 3)]:
        reading = lab.read(reusing(lab, stores[theirs], {"steps": ours}))
        assert_same(held(reading), held(lab.read(stores[ours])))
        assert len(trained_here(reading)) < len(reading.results.stretches)


@slow
@pytest.mark.parametrize("experiment", EXPERIMENTS[:2])
@pytest.mark.parametrize("again", [True, False], ids=["copied-again", "trained"])
def test_a_kill_at_any_write_of_a_copy_changes_nothing_in_the_end(experiment, again, tmp_path):
    lab = Lab(tmp_path / "lab", experiment)
    small = {} if experiment.search else {"seeds": 1}
    small |= {"search.confirm": 0, "grid": {"task.options.pool": [8]}} if experiment.search else {}
    lab.run(small)
    straight, out, has_ended = held(lab.read()), lab.folder / "copy", False
    for writes in itertools.count():
        with lab.killed_after(writes):
            lab.run(small, out=str(out), reuse=[lab.out])
            has_ended = True
        lab.run(small, out=str(out), reuse=[lab.out] * again)
        assert_same(held(lab.read(out)), straight)
        assert not (again and trained_here(lab.read(out)))
        shutil.rmtree(out)
        if has_ended:
            break
