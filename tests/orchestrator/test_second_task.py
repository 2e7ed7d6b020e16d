"""The task contract, shown with a task that the package knows nothing of."""

import ast
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import analysis
import orchestrator
from analysis.report.pages import write_report
from analysis.store.files import Store
from search_spaces.errors import OWN_PACKAGES, InputError
from search_spaces.files.loading import load_sweep
from search_spaces.search.plan import plan_runs
from search_spaces.settings.run import BUILT_IN_TASKS
from search_spaces.tasks.lookup import describe_built_in
from tests.commands import metrics, runs
from tests.orchestrator.in_process import work
from tests.shared_files import ROOT

SWEEP = Path(__file__).with_name("second_task") / "sweep.yaml"


def test_it_goes_from_sweep_file_to_report(tmp_path):
    folder, out = shutil.copytree(SWEEP.parent, tmp_path / "project"), tmp_path / "out"
    work(folder / "sweep.yaml", out)
    shutil.rmtree(folder)  # a store needs no more of a user's files

    results = analysis.load(out)
    verdicts = analysis.verdicts(results)
    assert [each.outcome for each in verdicts] == ["unreplicated", "unreplicated", "supported"]
    assert [each.direction for each in verdicts] == ["for", "against", None]
    best = max(runs(out), key=lambda row: (row["task.options.pool"], row["optimizer.max_lr"]))
    stored = metrics(out)[best["run_id"], 300, "fresh", "loss"]
    assert verdicts[0].comparisons[0].value == stored < 0.25
    # The mean of n readings misses the next by the noise's variance times 1 + 1/n.
    for row in results.baselines.to_pylist():
        assert row["by_position"] == pytest.approx(0.09 * (1 + 1 / np.arange(1, 6)), rel=0.35)

    model = orchestrator.load_model(out, best["run_id"])
    [readings] = model.probe()
    errors = np.asarray(model(readings))[:, :-1] - readings[:, 1:]
    rows = results.metrics.to_pylist()
    [row] = (row for row in rows if row["value"] == stored)
    assert row["by_position"][:-1] == pytest.approx((errors**2).mean(axis=0), rel=1e-4)

    write_report(Store.at(out))
    page = re.sub(r"<script>.*?</script>", "", (out / "report.html").read_text(), flags=re.S)
    assert "Fresh levels" in page
    assert "running mean" in page
    assert re.findall(r"icl_holdout|accuracy|p_bursty|gaussian|held-out class", page) == []


def test_an_option_at_its_default_leaves_the_run_id_alone():
    def ids(*sets):
        sweep = load_sweep(str(SWEEP), sets=sets)
        return [each.run_id for each in plan_runs(sweep, [{"optimizer.max_lr": 0.01}], "")]

    assert ids("task.options.noise=0.3") == ids()
    assert len({*ids(), *ids("task.options.noise=0.2")}) == 4


@pytest.mark.parametrize(
    ("sweep", "options", "message"),
    [
        (SWEEP, {"sets": ["task.options.pol=2"]}, "no such option. Did you mean pool"),
        (SWEEP, {"sets": ["task.options.pool=[2, 2.5]"]}, "2.5 should be a whole number"),
        (SWEEP, {"sets": ["task.options.noise=low"]}, "low should be a number"),
        (SWEEP, {"sets": ["data.zipf=1"]}, "data.zipf: the task level_task:Level makes its own"),
        (SWEEP, {"data": "omniglot"}, "--data: data.source: the task"),
        (SWEEP, {"sets": ["probes=flip"]}, "flip is unknown"),
        (
            SWEEP,
            {"sets": ["task.name=level_task:Lever"]},
            "no task called Lever. Did you mean Level",
        ),
        (SWEEP, {"sets": ["task.name=[few_shot, level_task:Level]"]}, "all runs of a sweep share"),
        ("burstiness", {"sets": ["task.options.pool=2"]}, "It takes none"),
        ("task_diversity", {"sets": ["task.options.pool=0"]}, "from 1 to 16,777,216"),
        ("task_diversity", {"sets": ["model.tie_labels=true"]}, "has no labels"),
        ("markov_phases", {"sets": ["task.options.noise=1"]}, "markov has no such option"),
        ("markov_phases", {"sets": ["task.options.states=1"]}, "from 2 to 256"),
    ],
)
def test_what_a_task_would_ignore_or_cannot_take_is_refused(sweep, options, message):
    with pytest.raises(InputError, match=message):
        load_sweep(str(sweep), **options)


def test_only_the_tasks_folders_name_a_task_or_its_scores():
    names = set(BUILT_IN_TASKS)
    for task in map(describe_built_in, BUILT_IN_TASKS):
        names |= {*task.probes, *task.metrics, *task.predictors}
    names -= {"train", "loss", "iwl"}  # every task has these, the last as a role

    def named_in(file):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        modules = (node.module for node in nodes if isinstance(node, ast.ImportFrom))
        words = {node.value for node in nodes if isinstance(node, ast.Constant)}
        return names & words.union(*(module.split(".") for module in modules if module))

    files = [path for name in OWN_PACKAGES for path in (ROOT / name).rglob("*.py")]
    found = {path.relative_to(ROOT): named_in(path) for path in files}
    assert any(found.values())
    assert {
        str(path): each for path, each in found.items() if each and "tasks" not in path.parts
    } == {
        "analysis/store/manifest_format.py": {"few_shot"},  # what format 1 left unsaid
        "search_spaces/settings/run.py": set(BUILT_IN_TASKS),  # the values of task.name
    }
