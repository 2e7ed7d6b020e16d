"""`model.parameters`, from a sweep file to a store that grows, repeats and starts a stage."""

import pytest

import analysis
from analysis.store.files import Store
from orchestrator import InputError, run_sweep
from orchestrator.driver import widths
from orchestrator.driver.agenda import Agenda
from orchestrator.driver.checks import check_plan
from orchestrator.driver.original import Original, write_files
from orchestrator.driver.planning import make_plan
from orchestrator.driver.widths import either_side
from orchestrator.hosts.placement import Execution
from search_spaces.files.loading import load_sweep, read_sweep
from search_spaces.settings.run import ARCHITECTURES, BUILT_IN_TASKS
from tests.orchestrator.in_process import agenda_for, agenda_from, carry_out, work

SWEEP = """
task.name: markov
model: {arch: rnn, depth: 1, heads: 2}
steps: 2
eval_every: 2
eval_sequences: 8
batch_size: 2
"""
MODULES = """
import flax.linen as nn

class Sixteens(nn.Module):
    @nn.compact
    def __call__(self, x):
        assert x.shape[-1] % 16 == 0
        return nn.Dense(x.shape[-1])(x)

class Weightless(nn.Module):
    def __call__(self, x):
        return x.cumsum(axis=1)

class Broken(nn.Module):
    def __call__(self, x):
        raise KeyError("always")
"""


def rnn(width):
    """Two dense layers, the final norm, and the embedding and head of 10 states."""
    return 2 * (width * width + width) + 2 * width + 10 * width + (10 * width + 10)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "sized.py").write_text(MODULES)
    (path := tmp_path / "sweep.yaml").write_text(SWEEP)
    return path


def rows(file, *sets):
    return agenda_for(file, file.parent / "out", *sets).rows


@pytest.mark.parametrize("step", [2, 48, 256])
@pytest.mark.parametrize(
    "size", [lambda w: 24 * w * w, lambda w: 9000 + w, lambda w: w**3, lambda w: 500 * (w // 50)]
)
@pytest.mark.parametrize("target", [1, 9100, 25_000, 10**10])
def test_the_search_finds_the_counts_that_trying_every_width_does(step, size, target):
    every = {width: size(width) for width in range(4, 1025, 2) if width % step == 0}
    below = [width for width in every if every[width] < target]
    expected = below[-1:] + [width for width in every if width not in below][:1]
    assert list(either_side(every.get, range(4, 1025, 2), target)) == expected


def test_each_count_gets_its_nearest_width_and_the_id_of_that_width(file):
    found = rows(file, f"model.parameters=[{rnn(20) - 50}, {rnn(30) + 50}]")
    assert [row["model.width"] for row in found] == [20, 30]
    assert rows(file, "model.width=20")[0]["run_id"] == found[0]["run_id"]


def test_conditions_may_give_a_count_or_a_width(file):
    given = "conditions={a: {model.width: 8}, b: {model.parameters: 1290}, c: {}}"
    found = {row["condition"]: row["model.width"] for row in rows(file, given)}
    assert found == {"a": 8, "b": 20, "c": 32}


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        (["model.parameters=10"], f"of 10 parameters. The nearest it has: {rnn(4)} at width 4"),
        (["model.parameters=180"], f"{rnn(4)} at width 4 and {rnn(6)} at width 6"),
        (["model.parameters=[1290, 1300]"], "1290 and 1300 both give rnn the width 20"),
        (["model.parameters=1290", "model.width=8"], "model.width: has no effect"),
        (["model.parameters=1290", "model.width=[8, 16]"], "cannot be varied"),
        (["model.parameters=1290", "conditions={a: {model.width: 8}}"], "conditions.a: model.wid"),
        (["search.space.model.parameters={uniform: [900, 2000]}"], "Put it in the grid"),
        (
            ["model.parameters=1290", "search.space.task.options.states={uniform: [10, 20]}"],
            "task.options.states: changes the model's size",
        ),
    ],
)
def test_what_cannot_be_matched_is_refused(file, sets, message):
    with pytest.raises(InputError, match=message):
        rows(file, *sets)


@pytest.mark.slow
def test_own_modules_get_a_width_that_they_take(file):
    both = "model.arch=[sized:Sixteens, sized:Weightless]"
    found = rows(file, both, "model.parameters=3300")
    assert [row["model.width"] for row in found] == [48, 150]  # 22 weights a unit are the task's
    with pytest.raises(InputError, match=r"at width 32 and 3,418 at width 48.* other widths"):
        rows(file, "model.arch=sized:Sixteens", "model.parameters=2500")
    with pytest.raises(InputError, match=r"at any of .* KeyError: 'always' \(sized.py"):
        rows(file, "model.arch=sized:Broken", "model.parameters=2500")


@pytest.mark.slow
@pytest.mark.parametrize("task", BUILT_IN_TASKS)
def test_every_architecture_comes_near_on_every_task(file, task):
    sets = f"task.name={task}", f"model.arch=[{', '.join(ARCHITECTURES)}]", "model.depth=2"
    sets += ("task.options.vocabulary=128",) * (task == "recall")
    plan = make_plan(
        read_sweep(str(file), sets=[*sets, "model.parameters=25000"]), Store.at(file.parent / "out")
    )
    counts = [widths.parameter_count(run.settings, plan.data) for run in plan.runs]
    assert counts == pytest.approx([25_000] * len(ARCHITECTURES), rel=0.1)


@pytest.mark.slow
def test_a_dry_run_shows_the_width(file, capsys):
    overrides = {"model.parameters": 1290}
    run_sweep(file, out=file.parent / "out", overrides=overrides, dry_run=True)
    shown = " ".join(capsys.readouterr().out.split())
    assert "width parameters" in shown
    assert " 1 20 1,290" in shown
    assert "model.width" not in shown


@pytest.mark.slow
def test_a_store_keeps_its_widths_as_it_grows_repeats_and_starts_a_stage(file, monkeypatch):
    out, new = file.parent / "out", file.parent / "new"
    file.write_text(SWEEP + "grid: {model.parameters: [1290], model.depth: [1]}")
    work(file, out)
    # No width suits the grown grid's depth of 9 with 1,290, and nobody has asked for that.
    work(file, out, "model.parameters=2200", "model.depth=9")
    results = analysis.load(out)
    assert results.runs["model.width"].to_pylist() == [20, 10]
    assert analysis.condition_summary(results)["model.parameters"].to_pylist() == [1290, 2200]
    with pytest.raises(InputError, match="1290 and 1300 both give"):
        rows(file, "model.parameters=1300")

    monkeypatch.setattr(widths, "parameter_count", None)
    ids = results.runs["run_id"].to_pylist()
    assert [row["run_id"] for row in rows(file)] == ids[:1]
    assert [row["run_id"] for row in agenda_from(out, new).rows] == ids
    [written] = write_files(str(out), str(file.parent / "files"))
    assert load_sweep(str(written)).values_of("model.parameters") == [1290, 2200]
    stage = f"start.store={out}", "steps=4", "model.parameters=null", "model.width=20"
    assert agenda_for(file, new, *stage).rows[0]["start_run"] == ids[0]


def enlarge(module):
    dense = "nn.Dense(x.shape[-1])(x)"
    module.write_text(MODULES.replace(dense, "nn.Dense(x.shape[-1])(nn.Dense(40)(x))"))


@pytest.mark.slow
def test_a_repeat_with_an_edited_module_gets_the_width_that_now_fits(file):
    out, new = file.parent / "out", Store.at(file.parent / "new")
    file.write_text(SWEEP + "grid: {model.parameters: [3400]}")
    work(file, out, "model.arch=sized:Sixteens")
    enlarge(file.parent / "sized.py")

    def repeated_width(accept):
        original, draft = Original.open(str(out), None, (), accept)
        [run] = make_plan(draft, new, original=original, accept_code=accept).runs
        return run.settings.model.width

    assert (repeated_width(False), repeated_width(True)) == (48, 32)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "has_trained"),
    [("model.width=48", True), ("model.width=48", False), ("model.parameters=3400", False)],
)
def test_an_accepted_edit_leaves_no_run_with_a_stale_size(file, size, has_trained):
    store, sets = Store.at(file.parent / "out"), ["model.arch=sized:Sixteens", size]
    work(file, store.location, *sets, packs=int(has_trained), heard=has_trained)

    def accept():
        plan = make_plan(read_sweep(str(file), sets=[*sets, "seeds=2"]), store, accept_code=True)
        check_plan(plan, store, Execution())
        return Agenda(plan, store)

    (file.parent / "sized.py").write_text(MODULES + "# a comment")
    accept()
    enlarge(file.parent / "sized.py")
    if has_trained or "parameters" in size:
        with pytest.raises(InputError, match=r"from 3,418 parameters to 4,994"):
            accept()
    else:
        rows = carry_out(accept(), packs=0, heard=False).rows
        assert [row["n_params"] for row in rows] == [4994] * 2


@pytest.mark.slow
def test_nor_does_a_file_that_appears_beside_a_module(file):
    size = "__import__('pathlib').Path(__file__).with_name('wide.txt').exists() and 40 or 4"
    dense = "nn.Dense(x.shape[-1])"
    text = MODULES.replace(f"{dense}(x)", f"{dense}(nn.Dense({size})(x))")
    (file.parent / "sized.py").write_text(text)
    store, sets = Store.at(file.parent / "out"), ["model.arch=sized:Sixteens", "model.width=48"]
    work(file, store.location, *sets)
    (file.parent / "wide.txt").write_text("yes")
    plan = make_plan(read_sweep(str(file), sets=sets), store, accept_code=True)
    with pytest.raises(InputError, match="parameters to 4,994"):
        check_plan(plan, store, Execution())


@pytest.mark.slow
def test_nor_does_an_edit_that_was_accepted_for_another_module(file):
    out, width = file.parent / "out", "model.width=48"
    for name in "ab":
        (file.parent / f"{name}.py").write_text("from sized import Sixteens")
    file.write_text(SWEEP + "grid: {model.arch: ['a:Sixteens', 'b:Sixteens']}")
    work(file, out, width, "model.arch=a:Sixteens")
    enlarge(file.parent / "sized.py")
    draft, store = read_sweep(str(file), sets=[width, "model.arch=b:Sixteens"]), Store.at(out)
    check_plan(plan := make_plan(draft, store, accept_code=True), store, Execution())
    carry_out(Agenda(plan, store), packs=0, heard=False)
    with pytest.raises(InputError, match="a:Sixteens from 3,418 parameters to 4,994"):
        agenda_for(file, out, width, "seeds=2")


@pytest.mark.slow
def test_an_adaptive_search_has_its_own_draws_for_each_count(file):
    search = "search={sampler: tpe, draws: 2, startup_draws: 1, draws_at_once: 1, confirm: 1}"
    space = "search.space.optimizer.max_lr={log_uniform: [1e-4, 1e-2]}"
    work(file, file.parent / "out", search, space, "model.parameters=[330, 1290]")
    results = analysis.load(file.parent / "out")
    assert len(results.manifest.proposals) == 2
    assert sorted(results.runs["model.width"].to_pylist()) == [8] * 3 + [20] * 3
