import codecs

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from search_spaces.errors import InputError
from search_spaces.files.loading import Repeat, built_in_sweeps, load_sweep, read_sweep
from search_spaces.search.draws import draw
from search_spaces.search.plan import plan_runs
from search_spaces.settings.run import RUN_DEFAULTS
from search_spaces.settings.sweep import SCALES, Sweep

CLEAN = """name: café
steps: 500000
optimizer: {max_lr: 0.00001}
grid:
  model.arch: [lstm, rnn]
"""


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mes expériences")

    def load(text, *sets, name="sweep.yaml", **options):
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_sweep(str(folder / name), sets=sets, **options)

    return load


@pytest.mark.parametrize("name", built_in_sweeps())
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("data", ["gaussian", "omniglot"])
def test_built_in_sweeps_load_and_survive_the_manifest(name, scale, data):
    sweep = load_sweep(name, scale, data if load_sweep(name).task.reads_data else None)
    assert Sweep.model_validate_json(sweep.model_dump_json()) == sweep
    assert sweep.schedule.eval_sequences >= 1024 or scale == "smoke"


@pytest.mark.parametrize("blank", ["description:", "description: ''"])
def test_a_blank_description_is_no_description(load, blank):
    assert load(f"{CLEAN}{blank}\n") == load(CLEAN)


def test_paper_scale_is_the_papers_setting():
    sweep = load_sweep("arch_compare", "paper")
    assert (sweep.source, sweep.schedule.steps, sweep.run_count) == ("omniglot", 500_000, 90)
    assert sweep.cells()[1] == RUN_DEFAULTS


def test_precedence(load):
    file = "steps: 7\nscales: {smoke: {steps: 8, sources: {images: {steps: 9}}}}"
    assert load("name: x").schedule.steps == 2500
    assert load(file).schedule.steps == 7
    assert load(file, scale="smoke").schedule.steps == 8
    assert load(file, scale="smoke", data="omniglot").schedule.steps == 9
    assert load(file, "steps=10", scale="smoke", data="omniglot").schedule.steps == 10
    assert load("data: {source: omniglot}", data="gaussian").source == "gaussian"
    assert load("name: x", "data.source=omniglot", data="gaussian").source == "omniglot"


def test_a_grid_overrides_a_plain_value_and_set_pins_it(load):
    file = "model: {depth: 5}\ngrid: {model.depth: [1, 2]}"
    assert load(file).values_of("model.depth") == [1, 2]
    assert load(file, "model.depth=3").values_of("model.depth") == [3]
    assert load(file, "model.depth=[3, 4]").values_of("model.depth") == [3, 4]


def test_augmentation_multiplies_the_classes_unless_they_are_given(load):
    def classes(text):
        return [cell["data.classes"] for cell in load(text, data="omniglot").cells()]

    assert classes("grid: {data.augment: [false, true]}") == [1600, 12_800]
    assert classes("data: {augment: true, classes: 100}") == [100]


def test_a_path_in_a_file_is_relative_to_the_file(load):
    sweep = load("data: {source: drawings.v2}")
    assert sweep.source == sweep.file.replace("sweep.yaml", "drawings.v2")
    assert sweep.data_name == "drawings"


def test_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "mine.yml").write_text("steps: 3")
    sweep = load_sweep("~/mine.yml", data="~/omniglot")
    assert (sweep.name, sweep.source) == ("mine", str(tmp_path / "omniglot"))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("500000", "5e5"),
        CLEAN.replace("500000", "500_000"),
        CLEAN.replace("500000", "0500000"),
        CLEAN.replace("500000", "'500000'"),
        CLEAN.replace("500000", "'5e5'"),
        CLEAN.replace("0.00001", "1e-5"),
        CLEAN.replace("0.00001", "1E-05"),
        CLEAN.replace("lstm, rnn", "LSTM, Rnn, lstm"),
        CLEAN.replace("optimizer: {max_lr: 0.00001}", "optimizer.max_lr: .00001"),
        CLEAN.replace("model.arch:", "model:\n    arch:"),
        CLEAN.replace("\n", "\r\n"),
        "---\n" + CLEAN + "search:\nscales:\n",
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
    ],
)
def test_files_as_people_save_them(load, text):
    assert load(text) == load(CLEAN)
    assert load(text).schedule.steps == 500_000


def test_numbers_that_only_resemble_grouped_ones_are_read(load):
    sweep = load("data: {p_bursty: 1.000, zipf: 1.500}", "data.classes=[100,200,400]")
    assert (sweep.fixed["data.p_bursty"], sweep.fixed["data.zipf"]) == (1, 1.5)
    assert sweep.grid["data.classes"] == [100, 200, 400]


def test_steps_can_be_log_spaced(load):
    schedule = load("eval_steps: [log:2, 1e3, 0]\nkeep_checkpoints: LOG").schedule
    assert [step for step in range(250) if schedule.is_due(step)] == [0, 1, 3, 10, 32, 100]
    assert schedule.due_between(250, 4000)[1] == [316, 3162]
    assert sorted(schedule.kept_steps)[:7] == [1, 2, 5, 10, 20, 50, 100]


def search(space):
    return f"search: {{space: {{optimizer.max_lr: {space}}}}}"


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(9)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stepz: 3", "stepz: unknown key. Did you mean steps?"),
        ("depth: 3", "Did you mean model.depth?"),
        ("grid: {model.dept: [1]}", "grid.model.dept: unknown key. Did you mean model.depth?"),
        ("scales: {papr: {}}", "Did you mean paper?"),
        ("scales: {paper: {stepz: 1}}", "scales.paper: stepz: unknown key"),
        ("steps: 1\nseeds: 2\nsteps: 3", "steps is given twice, on lines 1 and 3"),
        ("model: {depth: 1}\nmodel.depth: 2", "model.depth is given twice"),
        ("steps: 0", "steps: 0 should be greater than or equal to 1"),
        ("steps: 2.5", "steps: 2.5 should be a valid integer"),
        ("steps: 10.000", "steps: 10.000 is unclear. Write 10000 or 10."),
        ("optimizer: {warmup_steps: 1.500}", "Write 1500 or 1.5."),
        ("grid: {data.classes: [100, 1.000]}", "1.000 is unclear"),
        ("grid: {data.classes: [100, 12,800]}", "Write 12800, or 12, 800."),
        ("keep_checkpoints: [1,050]", "1,050 could be one number or two"),
        ("search: {space: {data.seed: {uniform: [0, 9]}}}", "data.seed: seeds are not drawn"),
        ("eval_steps: [1, logs]", "should hold steps, log, or log:N"),
        ("eval_steps: [-1]", "should be greater than or equal to 0"),
        ("start: {step: 5}", "start.step: needs start.store"),
        ("start: {store: a, run: 12e45}", "Put the run's id in quotes"),
        ("grid: {start.step: [1, 2]}", "all runs of a sweep share start.step"),
        ("steps: true", "steps: true should be a number"),
        ("steps: 1:30", "steps: 1:30 should be a valid integer"),
        ("eval_sequences: 33", "eval_sequences should be a multiple of 2"),
        ("data: {p_bursty: 90}", "data.p_bursty: 90 should be less than or equal to 1"),
        ("data: {zipf: nan}", "data.zipf: nan should be a finite number"),
        ("data: {variation: some}", "should be single, all, or a noise level"),
        ("data: 3", "data: should hold `key: value` pairs"),
        ("model: {arch: lsmt}", "Did you mean lstm?"),
        ("model: {arch: gla, width: 30, heads: 4}", "the number of heads must divide the width"),
        ("model: {arch: deltanet, positions: rotary}", "only the transformer and its subclasses"),
        (
            "model: {width: 30, heads: 4}",
            "model.width=30 with model.heads=4: the number of heads must",
        ),
        (
            "grid: {model.heads: [2, 3]}",
            "model.width=32 (from the laptop scale) with model.heads=3",
        ),
        ("data: {augment: true}", "only images can be rotated"),
        ("data: {label_multiplicity: 33}", "Raise data.labels"),
        ("grid: {model.depth: []}", "grid.model.depth: the list is empty"),
        ("grid: {steps: [1, 2]}", "all runs of a sweep share steps"),
        (search("{log_uniform: [0.1, 1e-5]}"), "is empty or reversed"),
        (search("{uniform: [0.1, 0.1]}"), "is empty or reversed"),
        (search("{log_uniform: [0, 1]}"), "should be greater than 0"),
        (search("[1, 2]"), "is not a range"),
        ("search: {draws: 3}", "search.space: is empty"),
        ("seeds: 1e9", "the limit is 20,000"),
        ("a: " + "[" * 5000, "nested deeper than the limit"),
        ("a: &a [*a]", "nested deeper than the limit"),
        (ALIAS_BOMB, "aliases expand beyond the limit"),
        ("#" * 70_000, "larger than the limit of 64 KiB"),
        ("model:\n\tdepth: 2", "line 2"),
        ("name: !!python/object/apply:os.getpid []", "could not determine a constructor"),
        ("", "holds `key: value` lines"),
        (b"name: caf\xe9\n", "Save it as UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals_name_the_file_and_the_cause(load, text, message):
    with pytest.raises(InputError) as refusal:
        load(text)
    assert "sweep.yaml" in str(refusal.value)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["arch_comapre"], "Did you mean arch_compare?"),
        (["missing.yaml"], "no such file"),
        (["arch_compare", "labtop"], "Did you mean laptop?"),
        (["arch_compare", "laptop", None, ["steps"]], "write KEY=VALUE"),
        (["arch_compare", "laptop", None, ["max_lr=1"]], "Did you mean optimizer.max_lr?"),
    ],
)
def test_refused_arguments(arguments, message):
    with pytest.raises(InputError) as refusal:
        load_sweep(*arguments)
    assert message in str(refusal.value)


KEYS = st.sampled_from(
    [*RUN_DEFAULTS, "name", "steps", "grid", "search", "space", "scales", "laptop", "uniform"]
)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3)
)


@given(st.dictionaries(KEYS, VALUES, max_size=3).map(yaml.safe_dump) | st.binary(max_size=40))
def test_any_file_is_planned_or_refused(load, text):
    try:
        sweep = load(text)
        outcome = len(plan_runs(sweep, draw(sweep), "data"))
    except InputError as refusal:
        outcome = str(refusal).count("sweep.yaml")
    assert outcome >= 1


@given(st.floats(1e-12, 1e3), st.sampled_from(["{!r}", "{:.17e}", "{:.17E}", "'{!r}'"]))
def test_a_number_means_the_same_in_a_file_and_a_flag(load, rate, spelling):
    typed = spelling.format(rate)
    for sweep in (
        load(f"optimizer: {{max_lr: {typed}}}"),
        load("name: x", f"optimizer.max_lr={typed}"),
    ):
        assert sweep.fixed["optimizer.max_lr"] == rate


def test_a_start_is_found_beside_the_file_and_holds_no_secret(load):
    sweep = load("start: {store: first}")
    assert sweep.start.store == sweep.file.replace("sweep.yaml", "first")
    assert load("start: {store: 'gs://bucket/first'}").start.store == "gs://bucket/first"
    with pytest.raises(InputError, match="store: The bucket's address holds access keys"):
        load("start: {store: 's3://key:secret@bucket/first'}")


def test_a_draft_is_read_once_and_resolved_under_any_stores_labels(tmp_path):
    file = tmp_path / "skewed.yaml"
    file.write_text("{data.zipf: 1, claims: [{says: It learns., above: chance}]}")
    draft = read_sweep(str(file))
    file.unlink()

    probes = [draft.resolve(labels).claims[0].of.probe for labels in (None, "commonest", "rarest")]
    assert probes == ["icl_rare_labels", "icl_holdout", "icl_rare_labels"]


def test_a_repeat_keeps_its_labels_where_the_grid_hides_a_skewed_value(load):
    stored = load("{data.zipf: 1, grid: {data.zipf: [0]}, eval_labels: commonest}")
    assert Repeat(stored, "a store", None, []).resolve().schedule.eval_labels == "commonest"
