"""A module gets the options that were written, and a setting that it never reads repeats no run."""

import contextlib
import io
import itertools
import json
import tempfile

import jax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import analysis
import orchestrator
from analysis.stats.scored_runs import cells_of
from analysis.store.files import Store
from orchestrator.driver.original import write_files
from orchestrator.driver.planning import make_plan
from search_spaces.errors import InputError
from search_spaces.files.loading import read_sweep
from search_spaces.settings.model_use import OF_LAYERS, built_in_ignores
from search_spaces.settings.run import ARCH, ARCHITECTURES, RunSettings
from search_spaces.settings.segments import settings_after_sets
from tests.laws.planned import MODULE, Folder
from trainers.models import custom
from trainers.models.network import Network
from trainers.task_data import TaskData
from trainers.tasks import task_of

NET, DEEP, DEPTH = "mine:Net", "mine:Deep", "model.depth"
WINDOW = "model.options.window"
TASK, SHARE, UNHEARD = {"task.name": "mine:Task"}, "task.options.share", "task.options.unheard"
# For each field: what may be written, and what the class gets for it.
VALUES = {
    "window": {None: None, 2: 2, 4.0: 4},
    "cap": {None: None, 1.0: 1.0, 2: 2.0},
    "start": {1.0: 1.0, 0.25: 0.25},
    "share": {1.0: 1.0, 2: 2, 0.5: 0.5},
}


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def ids(plan):
    return [run.run_id for run in plan.runs]


def received(plan, name, runs=None):
    """As text, since 1 == 1.0."""
    with plan.code.importable():
        return [
            repr(getattr(custom.build(run.model), name))
            if run.model.arch == NET
            else repr(getattr(task_of(run, TaskData()), name))
            for run in runs or [each.settings for each in plan.runs]
        ]


def quick_and_deep(*strategies, examples):
    """A law as a test of a few examples, and as a slow one of many."""

    def as_test(law):
        counts = [examples, pytest.param(14 * examples, marks=pytest.mark.slow)]

        @pytest.mark.parametrize("count", counts)
        def test(count):
            settings(max_examples=count, report_multiple_bugs=False)(given(*strategies)(law))()

        return test

    return as_test


@quick_and_deep(
    st.sampled_from(["model", "task"]),
    st.sampled_from(["grid", "conditions", "set"]),
    st.data(),
    examples=3,
)
def test_a_class_gets_what_was_written_by_every_route(owner, route, data):
    name = data.draw(st.sampled_from(list(VALUES)))
    values, key = data.draw(st.permutations(list(VALUES[name]))), f"{owner}.options.{name}"
    document, sets = {ARCH: NET} if owner == "model" else {"task.name": "mine:Task"}, []
    if route == "conditions":
        document["conditions"] = {f"c{n}": {key: value} for n, value in enumerate(values)}
    elif route == "grid":
        document["grid"] = {key: values}
    else:
        sets = [f"{key}={json.dumps(values)}"]
    expected = [repr(VALUES[name][value]) for value in values]
    with tempfile.TemporaryDirectory() as path, pytest.MonkeyPatch.context() as patch:
        patch.setattr("orchestrator.driver.planning.with_digests", lambda manifest, *_: manifest)
        folder = Folder(path)
        first = folder.keep(folder.plan(document, *sets))
        write_files(folder.store.location, f"{path}/files")
        written = make_plan(read_sweep(f"{path}/files/sweep.yaml", "smoke"), folder.store)
        for plan in (first, folder.plan(document, *sets), folder.repeat(), written):
            assert (ids(plan), received(plan, name)) == (ids(first), expected)
        results = analysis.load(folder.store.location)
        stored = map(results.manifest.run_of, results.runs.to_pylist())
        assert received(first, name, [run.settings for run in stored]) == expected
        assert [len(cell.runs) for cell in cells_of(results)] == [1] * len(values)


def test_a_set_gives_a_task_what_was_written(folder, monkeypatch):
    monkeypatch.setattr("orchestrator.driver.planning.with_digests", lambda manifest, *_: manifest)
    entries = [{"set": {SHARE: value}, "from": step} for step, value in ((1, 1.0), (2, 2))]
    first = folder.keep(folder.plan(TASK | {"interventions": entries}))
    for plan in (first, folder.repeat()):
        segments = settings_after_sets(plan.runs[0].settings)
        assert received(plan, "share", segments) == ["3", "1.0", "2"]
    with pytest.raises(InputError, match=r"share: is given both 1 and 1\.0"):
        folder.plan(TASK | {SHARE: 1, "interventions": entries}, store=Store.at(folder.path / "b"))


@pytest.mark.parametrize(
    ("line", "is_refused"),
    [
        ('jax.config.update("jax_enable_x64", True)', True),
        ('jax.config.update("jax_enable_x64", False)', False),
        ('if __name__ == "__main__": jax.config.update("jax_enable_x64", True)', False),
    ],
)
def test_a_module_that_changes_how_jax_computes_is_refused(line, is_refused, folder):
    (folder.path / "mine.py").write_text(f"import jax\n{line}\n{MODULE}")
    refusal = pytest.raises(InputError, match=r"mine\.py, line 2: sets jax_enable_x64")
    try:
        with refusal if is_refused else contextlib.nullcontext():
            folder.plan({ARCH: NET})
    finally:
        jax.config.update("jax_enable_x64", False)


def test_null_is_not_the_same_as_leaving_an_option_out(folder):
    document = {ARCH: NET, "conditions": {"usual": {}, "whole": {WINDOW: None}}}
    alone = folder.keep(folder.plan(document, "condition=usual"))
    plan = folder.keep(folder.plan(document))
    assert (received(plan, "window"), ids(plan)[:1]) == (["2", "None"], ids(alone))
    assert folder.store.read_runs()["condition"].to_pylist() == ["usual", "whole"]
    with pytest.raises(InputError, match="usual and whole would train the same runs"):
        folder.plan({ARCH: NET, "conditions": {"usual": {}, "whole": {"model.options.cap": None}}})


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ({WINDOW: None}, {}, "stored null, now not set"),
        ({}, {WINDOW: None}, "stored not set, now null"),
        ({"model.options.share": 1}, {"model.options.share": 1.0}, r"got 1, and these .* 1\.0"),
        ({"grid": {DEPTH: [2]}}, {"grid": {DEPTH: [3]}}, "model.depth: is never read"),
    ],
)
def test_a_store_does_not_change_its_meaning(before, after, message, folder):
    folder.keep(folder.plan({ARCH: NET} | before))
    with pytest.raises(InputError, match=message):
        folder.plan({ARCH: NET} | after)


def test_a_claim_can_be_about_null(folder):
    claim = {"says": "No window is better", "of": {WINDOW: None}, "above": {WINDOW: 2}}
    plan = folder.keep(folder.plan({ARCH: NET, "grid": {WINDOW: [None, 2]}, "claims": [claim]}))
    [pair] = folder.compared()
    assert pair.label == "window null vs window 2"
    assert [cell.runs[0].row["run_id"] for cell in pair.cells] == ids(plan)


def test_a_released_stores_null_is_still_the_default(folder):
    document = {ARCH: NET, "grid": {WINDOW: [None, 3], "model.options.cap": [None, 1.0]}}
    held = folder.keep_as_a_release_did(document)
    for out in ("out", "again", "out"):
        plan = folder.repeat(out=out)
        assert (ids(plan), received(plan, "window")) == (held, ["2", "2", "3", "3"])
        folder.keep(folder.repeat(out="out"))
    with pytest.raises(InputError, match=r"window: .* left the field at its default, 2\. Now"):
        folder.plan(document)
    assert ids(folder.plan(document, f"{WINDOW}=3")) == held[2:]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({ARCH: NET, "grid": {DEPTH: [1, 2]}}, "field called `depth`, or .* num_layers"),
        ({ARCH: NET, "search.space": {DEPTH: {"uniform": [1, 4]}}}, "never read by mine:Net"),
        ({ARCH: NET, "grid": {"model.options.spare": [1, 2]}}, "none of its lines uses it"),
        ({ARCH: DEEP, "grid": {"model.heads": [1, 2]}}, "none of its lines uses it"),
        ({ARCH: DEEP, "model.options.depth": 3, "grid": {DEPTH: [1, 2]}}, "takes its place"),
        ({"grid": {ARCH: ["lstm", "ssm"], "model.heads": [1, 2]}}, "never read by lstm or ssm"),
        ({ARCH: "gru", "conditions": {"a": {}, "b": {"model.heads": 4}}}, "never read by gru"),
        ({"conditions": {"a": {}, "b": {ARCH: NET}, "c": {ARCH: NET, DEPTH: 3}}}, "b and c would"),
        (TASK | {"grid": {UNHEARD: [1, 2]}}, "unheard: is never read by mine:Task"),
        (TASK | {"interventions": [{"set": {UNHEARD: 1}, "from": 1}]}, "never read by mine:Task"),
    ],
)
def test_a_swept_setting_that_nothing_reads_is_refused(document, message, folder):
    with pytest.raises(InputError, match=message):
        folder.plan(document)


@quick_and_deep(
    st.sampled_from([(DEEP, NET, DEPTH), ("transformer", "lstm", "model.heads")])
    | st.just((NET, DEEP, "model.options.num_layers")),
    st.lists(st.lists(st.sampled_from([1, 2, 4]), min_size=1, unique=True), min_size=1, max_size=3),
    st.booleans(),
    examples=3,
)
def test_what_never_reads_a_setting_trains_once_however_the_store_grows(case, commands, by_name):
    reader, other, key = case
    claim = {"says": "It is ahead", "of": {ARCH: reader}, "above": {ARCH: other}}
    with tempfile.TemporaryDirectory() as path:
        folder = Folder(path)
        for values in commands:
            document = {"seeds": 2, "grid": {ARCH: [reader, other]}, "claims": [claim]}
            if by_name:
                document["conditions"] = {f"c{value}": {key: value} for value in values}
            else:
                document["grid"][key] = values
            folder.keep(folder.plan(document))
        rows, tried = folder.store.read_runs().to_pylist(), set(itertools.chain(*commands))
        assert [row["seed"] for row in rows if row[ARCH] == other] == [0, 1]
        assert sorted(ids(folder.repeat())) == sorted(row["run_id"] for row in rows)
        sides = [[[run.row[ARCH] for run in c.runs] for c in p.cells] for p in folder.compared()]
        assert sides == [[[reader] * 2, [other] * 2]] * len(tried)


def test_one_run_is_never_both_sides_of_a_claim(folder):
    claim = {"says": "Heads help", "of": {"model.heads": 4}, "above": {"model.heads": 2}}
    document = {"grid": {ARCH: ["lstm", "transformer"], "model.heads": [2, 4]}, "claims": [claim]}
    assert len(folder.keep(folder.plan(document)).runs) == 3
    assert [bool(pair.cells) for pair in folder.compared()] == [True]
    part = folder.plan(document, f"{ARCH}=lstm", store=Store.at(folder.path / "part"))
    assert (len(part.runs), part.sweep.varied_keys) == (1, [])


def test_a_released_store_keeps_its_copies_and_decides_nothing_by_them(folder):
    claim = {"says": "Heads help", "of": {"model.heads": 4}, "above": {"model.heads": 2}}
    document = {ARCH: "lstm", "grid": {"model.heads": [2, 4]}, "claims": [claim]}
    held = folder.keep_as_a_release_did(document)
    for _ in range(2):
        [pair] = folder.compared()
        assert "lstm never reads model.heads" in pair.obstacle
        assert ids(folder.keep(folder.plan(document))) == held


@pytest.mark.slow
def test_a_draw_of_an_unread_setting_is_no_other_run(folder):
    search = {"draws": 3, "space": {DEPTH: {"uniform": [1, 30]}}}
    plan = folder.plan({"grid": {ARCH: [DEEP, NET]}, "search": search})
    assert [run.settings.model.arch for run in plan.runs] == [DEEP, DEEP, DEEP, NET]


@pytest.mark.slow
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_the_list_of_what_built_in_architectures_ignore_is_true(arch):
    def program(changes):
        """Of drawing the weights and of using them."""
        usual = {ARCH: arch, DEPTH: 1, "model.width": 8, "model.heads": 2}
        network = Network(RunSettings.from_dotted(usual | changes).model, length=4)

        def first(x):
            return network.init_with_output(jax.random.key(0), Network.backbone, x)

        return jax.jit(first).lower(jax.ShapeDtypeStruct((1, 4, 8), "float32")).as_text()

    for key, value in zip(OF_LAYERS, (2, 4, True), strict=True):
        assert (program({key: value}) == program({})) == built_in_ignores(arch, key), key


@pytest.mark.slow
def test_such_a_sweep_trains_reports_loads_and_starts_a_stage(folder):
    grid = {ARCH: [NET, DEEP], DEPTH: [1, 2], WINDOW: [None, 2]}
    claim = {"says": "Net is ahead", "of": {ARCH: NET}, "below": {ARCH: DEEP}}
    document = {"task.name": "regression", "steps": 2, "model.options.start": 1.0, "grid": grid}

    def run(out, document):
        with contextlib.chdir(folder.path), contextlib.redirect_stdout(io.StringIO()):
            return orchestrator.run_sweep(document, scale="smoke", out=out, local=True)

    results = run("out", document | {"claims": [claim]})
    assert results.runs["status"].to_pylist() == ["finished"] * 4
    assert len(analysis.verdicts(results)[0].comparisons) == 4
    for window, size in ((None, 7), (2, 2)):
        model = orchestrator.load_model(folder.store.location, {ARCH: NET, WINDOW: window})
        assert model.params["backbone"]["gain"].shape == (size,)
    part = {"steps": 3, "start.store": "out", "grid": {ARCH: [NET], DEPTH: [2], WINDOW: [None]}}
    assert run("stage", document | part).runs["start_run"][0] == results.runs["run_id"][0]


@pytest.mark.slow
def test_the_arguments_of_an_nnx_constructor_are_fields_like_any(folder):
    (folder.path / "in_nnx.py").write_text(
        "from flax import nnx\n"
        "class Net(nnx.Module):\n"
        "    got = []\n"
        "    def __init__(self, depth, start=0.5, size: int = 1, window=2):\n"
        "        self.got.append(repr((start, size, window)))\n"
        "    def __call__(self, x):\n"
        "        return x\n"
    )
    document = {ARCH: "in_nnx:Net", "model.options": {"start": 1.0, "size": 1e3, "window": None}}
    plan = folder.plan(document)
    with plan.code.importable():
        module = custom.build(plan.runs[0].settings.model)
        module.init(jax.random.key(0), jax.numpy.ones((1, 2, 4)), False, method=custom.call)
        assert set(custom.class_of(module).got) == {"(1.0, 1000, None)"}
    with pytest.raises(InputError, match="`depth`, but none of its lines uses it"):
        folder.plan(document, f"{DEPTH}=[1, 2]")
