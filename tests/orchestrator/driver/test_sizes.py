import functools
import math
import re
import shutil

import pytest

import analysis
from analysis.store.files import Store
from orchestrator import load_model
from orchestrator.driver.checks import check_plan
from orchestrator.driver.planning import make_plan
from orchestrator.hosts.placement import Execution
from orchestrator.reopen.added_scores import Variations, add_probes, add_variations
from search_spaces.errors import InputError
from search_spaces.files.loading import read_sweep
from search_spaces.settings.run import RunSettings
from search_spaces.settings.schedule import Schedule
from search_spaces.user_code.finding import CODE_PATH
from tests.shared_files import ROOT
from tests.trainers.short_runs import SMALL, few_shot
from trainers.checks.digest import same
from trainers.problem import build_probe
from trainers.tasks.few_shot import probes

SEARCH = ["search.sampler=tpe", "search.startup_draws=1"]


def check(out, *sets, **execution):
    sweep = read_sweep("arch_compare", sets=["model.arch=transformer", "model.depth=2", *sets])
    check_plan(make_plan(sweep, Store.at(out)), Store.at(out), Execution(**execution))


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        (
            ["model.width=65536"],
            "model.width=65536 with model.depth=2: a run needs at least 1.2 TB",
        ),
        (["data.classes=1e6", "data.features=65536"], "262.2 GB of it for its data"),
        ([*SEARCH, "search.space.model.width={log_uniform: [4, 65536]}"], "model.width=65536"),
    ],
)
def test_what_cannot_fit_is_refused_with_its_size(sets, message, tmp_path):
    with pytest.raises(InputError, match=re.escape(message)):
        check(tmp_path, *sets, address="auto")


def test_a_cluster_may_have_more_memory_than_this_machine(tmp_path, monkeypatch):
    memory = type("Memory", (), {"total": 10**9})
    monkeypatch.setattr("psutil.virtual_memory", memory)
    large = ["data.classes=1e6", "data.features=1000"]
    check(tmp_path, *large, address="auto")
    with pytest.raises(InputError, match=r"at least 4\.0 GB.*this machine has 1\.0 GB"):
        check(tmp_path, *large)


@pytest.fixture
def small_machine(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", type("Memory", (), {"total": 4 * 10**9}))


@pytest.fixture
def whole_patterns(monkeypatch):
    """As a subclass of the transformer holds them, and as their sizes are easy to work out."""
    monkeypatch.setattr("trainers.kernels.cpu.transformer._SHORTEST_BLOCKED", math.inf)


def test_attention_in_blocks_counts_for_what_it_holds(small_machine, tmp_path):
    """Whole patterns would take 128 sequences × 2 heads × 2,049² tokens × 4 bytes, or 4.3 GB."""
    long = ["eval_shots=256", "eval_sequences=92", "model.heads=2"]
    check(tmp_path, *long, "eval_ways=4")
    with pytest.raises(InputError, match=r"\(5889,\).* at least \d\.\d GB"):
        check(tmp_path, *long, "eval_ways=23")


@pytest.mark.usefixtures("whole_patterns")
def test_a_probe_that_cannot_be_scored_is_refused_with_its_size(small_machine, tmp_path):
    """128 sequences × 2 heads × 11,777² tokens × 4 bytes."""
    long = ["eval_shots=256", "eval_ways=23", "eval_sequences=46", "model.heads=2"]
    with pytest.raises(InputError, match=r"icl_holdout.*\(5889,\).* 142\.3 GB.* has 4\.0 GB"):
        check(tmp_path, *long)
    with pytest.raises(InputError, match=r"at least 1\.1 TB"):
        check(
            tmp_path,
            *long,
            "eval_ways=128",
            "eval_sequences=128",
            "data.holdout_classes=128",
            "data.labels=128",
            "model.heads=1",
        )


def test_a_long_probe_is_made_in_parts_that_change_nothing(monkeypatch):
    task = few_shot(RunSettings.from_dotted(SMALL | {"data.label_multiplicity": 2}))
    made = functools.partial(build_probe, task, "iwl", task.arrays(), Schedule(eval_sequences=16))
    whole, assign, sizes = made(), probes._assign_compiled, []
    monkeypatch.setattr(probes, "_PAIRS_AT_ONCE", 6 * 9**2)
    monkeypatch.setattr(
        probes, "_assign_compiled", lambda *a: (sizes.append(len(a[0])), assign(*a))[1]
    )
    assert same(made().sequences, whole.sequences)
    assert sizes == [6, 6, 4]


@pytest.mark.slow
def test_what_is_held_at_once_counts(small_machine, tmp_path):
    """A layer's attention takes 0.7 GB, and is freed before the next unless heads are scored."""
    long = ["eval_shots=150", "eval_ways=2", "model.heads=4", "model.depth=8"]
    check(tmp_path, *long)
    with pytest.raises(InputError, match="needs at least"):
        check(tmp_path, *long, "probes=[ablations]")


@pytest.fixture
def long_probe(tmp_path, monkeypatch):
    monkeypatch.setenv(CODE_PATH, str(tmp_path))
    (tmp_path / "long_probes.py").write_text(
        "def long(inputs_of, random):\n"
        "    return tuple(each[:2].repeat(600, axis=1) for each in inputs_of())\n"
    )
    return "long_probes:long"


def test_an_own_probe_that_cannot_be_scored_is_refused(small_machine, long_probe, tmp_path):
    with pytest.raises(InputError, match=r"the probe long, .*\(5400,\).* needs at least"):
        check(tmp_path / "out", f"probes=['{long_probe}']", "eval_sequences=16")


@pytest.mark.usefixtures("whole_patterns")
def test_a_stored_model_is_not_scored_on_what_cannot_fit(small_machine, long_probe, tmp_path):
    out = shutil.copytree(ROOT / "tests/orchestrator/format_1/store", tmp_path / "out")
    store, before = Store.at(out), analysis.load(out)
    for score in (
        lambda: add_variations(store, Variations(shots=[1, 256], ways=[4]), None, pytest.fail),
        lambda: add_probes(store, [long_probe], None, pytest.fail),
        lambda: load_model(out, {"seed": 0}).score(shots=256, ways=4),
    ):
        with pytest.raises(InputError, match=r"needs at least [\d.]+ GB"):
            score()
    after = analysis.load(out)
    assert (after.manifest, after.shots.num_rows) == (before.manifest, 0)
