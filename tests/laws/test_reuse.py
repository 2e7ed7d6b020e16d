"""A store built with `--reuse` equals one that is trained, and its source stays as it was."""

import itertools
import shutil
from unittest import mock

import pyarrow.parquet as pq
import pytest

from analysis.store import layout, lock, run_tables
from analysis.store.files import Store
from orchestrator.driver.reuse.choosing import Reuse
from orchestrator.drop import drop
from orchestrator.status import status
from published.add import publish
from tests.laws.copies import POOL_SEED
from tests.laws.experiments import IN_TRAINING, LATER, STEPS, Experiment
from tests.laws.lab import Lab
from tests.laws.reading import assert_same
from tests.orchestrator.terminal.calling import call, contents

pytestmark = pytest.mark.slow
PLAIN = Experiment("regression", diverges=True, eval_steps=(0, 1, 5))
EXPERIMENTS = [
    pytest.param(PLAIN, id="grid"),
    pytest.param(Experiment("regression", search="tpe"), id="pruned"),
    pytest.param(Experiment("regression", search="sobol"), id="confirmed"),
    pytest.param(Experiment("regression", search="boundary"), id="boundary"),
    pytest.param(Experiment("regression", parent_steps=1), id="stage"),
    pytest.param(Experiment("own", own_probe=True), id="own-code"),
    pytest.param(Experiment("gaussian", heads=True, intervenes=True), id="heads"),
]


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
    assert contents(out / "checkpoints") == contents(lab.out / "checkpoints") != {}

    publish(Store.at(lab.out), bare := lab.new_folder())
    copied = lab.read(reusing(lab, bare))
    assert_same(held(copied), held(straight))
    assert not trained_here(copied)


@pytest.mark.parametrize("experiment", [EXPERIMENTS[index] for index in (0, 1, 4)])
def test_so_does_one_whose_source_has_other_extents(experiment, tmp_path):
    lab = Lab(tmp_path / "lab", experiment)
    stores = {steps: lab.new_folder().with_name(f"steps{steps}") for steps in (3, 4, STEPS, 9)}
    for steps, out in stores.items():
        lab.run({"steps": steps}, out=str(out))
    for theirs, ours in [(3, STEPS), (4, STEPS), (9, STEPS), (STEPS, 4), (STEPS, 3)]:
        reading = lab.read(reusing(lab, stores[theirs], {"steps": ours}))
        assert_same(held(reading), held(lab.read(stores[ours])))
        assert len(trained_here(reading)) < len(reading.results.stretches)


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


def said(lab, source, sets=()):
    """What the command tells of its copies, and the store that it makes."""
    lines, news = [], Reuse.news

    def overheard(reuse):
        lines.extend(fact for _, fact in news(reuse))
        return []

    with mock.patch.object(Reuse, "news", overheard):
        out = reusing(lab, source, sets)
    return "\n".join(lines), lab.read(out)


def append(file, text):
    file.write_text(file.read_text() + text)


def test_an_edit_stops_the_copies_of_the_runs_that_use_the_file(tmp_path):
    lab = Lab(tmp_path / "lab", Experiment("regression"))
    (lab.folder / "my_model.py").write_text("from my_code import CopiedRNN\n")
    both = {"task.options.pool": 8, "seeds": 1, "model.arch": ["rnn", "my_model:CopiedRNN"]}
    lab.run(both)
    append(lab.folder / "my_code.py", "# edited\n")

    words, reading = said(lab, lab.out, both)
    assert "1 run copied" in words
    assert f"1 run of {lab.out}: it has a different version of my_code.py" in words
    [(run_id, _)] = trained_here(reading)
    assert reading.runs[run_id]["model.arch"] == "my_model:CopiedRNN"

    lab.run(both, accept_code=True)
    words, reading = said(lab, lab.out, both)
    assert "2 runs copied" in words
    assert reading.results.manifest.replaced == lab.read().results.manifest.replaced != []


def test_so_does_a_file_that_the_task_reads(tmp_path):
    lab = Lab(tmp_path / "lab", Experiment("own"))
    lab.run(one := {"task.options.pool": 8, "seeds": 1})
    (lab.folder / POOL_SEED).write_text("1")
    assert "arrays() returned other values there" in said(lab, lab.out, one)[0]


@pytest.mark.parametrize("is_whole", [True, False])
def test_so_may_the_rest_of_an_installed_package(is_whole, tmp_path, monkeypatch):
    lab = Lab(tmp_path / "lab", Experiment("regression"))
    (package := tmp_path / f"editable/lab_{is_whole}").mkdir(parents=True)
    layer = "import flax.linen as nn\nclass Net(nn.Module):\n  __call__ = lambda self, x: x\n"
    (package / "__init__.py").touch()
    (package / "layers.py").write_text(layer)
    (package / "nets.py").write_text(layer if is_whole else "from .layers import Net")
    monkeypatch.syspath_prepend(package.parent)
    one = {"task.options.pool": 8, "seeds": 1, "model.arch": f"{package.name}.nets:Net"}
    lab.run(one)
    append(package / "layers.py", "# edited\n")
    expected = "1 run copied" if is_whole else "is not saved with the results"
    assert expected in said(lab, lab.out, one)[0]


def test_so_do_other_weights_of_the_parent(tmp_path):
    lab = Lab(tmp_path / "lab", Experiment("regression", parent_steps=1))
    lab.run(one := {"task.options.pool": 8, "seeds": 1})
    lab.run_alone("other", {"steps": 1, "optimizer.max_lr": 0.01})
    assert "began from other weights" in said(lab, lab.out, one | {"start.store": "other"})[0]


@pytest.mark.parametrize("own", [None, "model", "task"])
def test_an_earlier_release_ran_own_code_by_other_rules(own, tmp_path):
    lab = Lab(tmp_path / "lab", Experiment("own" if own == "task" else "regression"))
    (lab.folder / "my_model.py").write_text("from my_code import CopiedRNN\n")
    one = {"task.options.pool": 8, "seeds": 1}
    one |= {"model.arch": "my_model:CopiedRNN" if own == "model" else "rnn"}
    lab.run(one)
    for file in (lab.out / layout.STRETCHES).iterdir():  # as in a store that began in format 2
        pq.write_table(pq.read_table(file).drop(["kernels"]), file)
    assert ("an earlier release" if own else "1 run copied") in said(lab, lab.out, one)[0]


def test_scores_that_were_not_asked_for_stay_behind(tmp_path):
    lab = Lab(tmp_path / "lab", Experiment("regression"))
    one = {"task.options.pool": 8, "seeds": 1}
    lab.run(one, out=str(plain := lab.new_folder()))
    lab.run(one | {"probes": [IN_TRAINING]})
    lab.evaluate(LATER)
    words, reading = said(lab, lab.out, one)
    assert "1 run copied" in words
    assert "`evaluate` added" in words
    assert_same(held(reading), held(lab.read(plain)))


def test_names_of_conditions_are_the_new_stores_own(tmp_path):
    lab = Lab(tmp_path / "lab", Experiment("regression"))
    lab.run(one := {"task.options.pool": 8, "seeds": 1})
    words, reading = said(
        lab, lab.out, one | {"conditions": {"usual": {}, "again": {"optimizer.b1": 0.5}}}
    )
    assert "1 run copied" in words
    assert [row["condition"] for row in reading.runs.values()] == ["usual", "again"]


@pytest.mark.parametrize("with_weights", [True, False])
@pytest.mark.parametrize("again", [True, False], ids=["copied-again", "trained"])
def test_a_copy_grows(with_weights, again, tmp_path, monkeypatch):
    for module in (layout, run_tables):
        monkeypatch.setattr(module, "EVALUATIONS_PER_PART", 2)
    lab = Lab(tmp_path / "lab", PLAIN)
    lab.run({"seeds": 1, "steps": 4}, out=str(short := lab.new_folder()))
    lab.run({"seeds": 1})
    for each in () if with_weights else (short, lab.out):
        shutil.rmtree(each / "checkpoints")
    out = reusing(lab, short, {"seeds": 1, "steps": 4})

    lab.run({"seeds": 1}, out=str(out), reuse=[lab.out] * again)

    assert_same(held(lab.read(out)), held(lab.read()))
    began = [step for _, step in trained_here(lab.read(out))]
    assert began == ([] if again else [4 * with_weights])


def test_a_shorter_source_gives_what_leads_up_to_a_sound_checkpoint(tmp_path):
    lab = Lab(tmp_path / "lab", Experiment("regression"))
    one = {"task.options.pool": 8, "seeds": 1}
    lab.run(one, out=str(straight := lab.new_folder()))
    lab.run(one | {"steps": 4})
    [run_id] = lab.read().runs
    (lab.out / layout.checkpoint_file(run_id, 4)).write_text("damaged")
    words, reading = said(lab, lab.out, one)
    assert "1 run copied in part" in words
    assert trained_here(reading) == [(run_id, 2)]
    assert_same(held(reading), held(lab.read(straight)))


def test_so_does_one_that_is_being_written(tmp_path):
    lab = Lab(tmp_path / "lab", Experiment("regression"))
    one, began = {"task.options.pool": 8, "seeds": 1}, set()
    lab.run(one)
    for writes in range(2, 16):
        source = lab.folder / f"source{writes}"
        with lab.killed_after(writes):
            lab.run(one, out=str(source))
        with lock.hold(Store.at(source)):
            reading = lab.read(reusing(lab, source, one))
        assert_same(held(reading), held(lab.read()))
        began.add(tuple(step for _, step in trained_here(reading)))
    assert began == {(0,), (2,), (4,), ()}


def test_reuse_status_and_drop_work_in_a_bucket(tmp_path, buckets):
    lab = Lab(tmp_path / "lab", Experiment("regression"))
    one = {"task.options.pool": 8, "seeds": 1}
    first, second = (buckets.uri("s3", f"month/{name}") for name in ("first", "first2"))
    lab.run(one, out=first)
    lab.run(one, out=second, reuse=[first])
    copied = lab.read(second)
    assert_same(held(copied), held(lab.read(first)))
    assert copied.results.stretches["copied_from"].to_pylist() == ["s3://bucket/month/first"]

    listed = call(status, buckets.uri("s3", "month")).splitlines()[1:]
    assert [line.split()[0] for line in listed] == [f"s3://bucket/month/first{n}" for n in ("", 2)]
    files = contents(buckets.download("month/first", tmp_path / "first"))
    assert Store.at(first).sizes() == {name: len(data) for name, data in files.items()}

    with lab.process():
        call(drop, second, *copied.runs, "--yes")
    assert not lab.read(second).scores
    assert not [key for key in buckets.keys("month/first2") if key.endswith(".ckpt")]


def test_a_search_prunes_a_copy_where_it_would_have_pruned_the_run(tmp_path):
    lab = Lab(tmp_path / "lab", Experiment("regression", search="tpe"))
    more = {"search.draws": 5, "search.confirm": 0}
    lab.run(more)
    lab.run(more | {"search.pruner": "none", "search.grace_steps": None}, out="unpruned")
    reading = lab.read(reusing(lab, lab.folder / "unpruned", more))
    assert_same(held(reading), held(lab.read()))
    pruned = {key for key, row in reading.runs.items() if row["status"] == "pruned"}
    assert pruned - {key for key, _ in trained_here(reading)}
