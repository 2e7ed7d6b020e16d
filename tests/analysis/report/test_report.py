import ast
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import analysis
from analysis.report.contents import Split, report_plots
from analysis.report.pages import render_comparison, render_report, write_report
from search_spaces.settings.meanings import meaning_of
from search_spaces.settings.run import BUILT_IN_TASKS
from search_spaces.settings.task_description import LOSS, TRAIN
from search_spaces.tasks.lookup import describe_built_in
from tests.analysis.report.commands import MARKUP, run, text_of
from tests.analysis.simulated import write_store
from tests.analysis.simulated_losses import write_loss_store
from tests.analysis.stats.made_up import BY_LOSS, DIVERGED, made_up

SEARCH = "search: {draws: 3, space: {optimizer.max_lr: {log_uniform: [0.001, 0.1]}}}\n"
DEPTHS = "grid: {model.depth: [1, 2]}\n"


def report_of(*arguments, **named):
    return text_of(render_report(made_up(*arguments, **named)))


@pytest.mark.parametrize("name", ["arch_compare", "zipf"])
@pytest.mark.parametrize(("status", "step"), [("pending", 0), ("failed", 0), ("diverged", 2)])
def test_a_sweep_without_scores_gets_a_report(tmp_path, name, status, step):
    fate = {"status": status, "last_step": step, "n_params": None, "error": MARKUP}
    lines = write_report(write_store(tmp_path, name, fate=lambda row: fate))
    assert "undecided" in lines[0]
    assert not re.search("supported|contradicted", " ".join(lines))
    assert MARKUP not in (tmp_path / "report.html").read_text()


def test_a_store_without_runs_gets_a_report():
    assert "0 runs" in report_of(DEPTHS + SEARCH, lambda *_: 0.5, fate=lambda row: None)


def test_an_unfinished_sweep_is_provisional_on_the_page_and_in_its_figures():
    def fate(row):
        return {"status": "running", "last_step": 500} if row["model.depth"] == 2 else {}

    going, ended = made_up(DEPTHS, lambda *_: 0.9, fate), made_up(DEPTHS, lambda *_: 0.9)
    assert "Stopped. The sweep is not running. 1 of 2 runs have ended" in text_of(
        render_report(going)
    )
    assert "steps 1000 (1 unfinished at 500)" in text_of(render_report(going))
    assert all("provisional" in plot.captions[0] for plot in report_plots(going, Split()).values())
    assert "provisional" not in render_report(ended).decode().lower()


def test_the_settings_are_those_of_the_runs_and_the_command_repeats_the_store(tmp_path):
    def fate(row):
        return {"steps": 20, "last_step": 20} if row["model.depth"] == 1 else None

    text = report_of(DEPTHS + "steps: 600", lambda *_: 0.9, fate)
    assert " steps 20 " in text
    assert " model.depth 1 " in text
    assert " 600" not in text
    page = render_report(analysis.load(write_store(tmp_path / "a b", "zipf", ["seeds=1"]).location))
    assert f"icl-sweep run --from '{tmp_path}/a b' --out NEW" in text_of(page)


@pytest.mark.parametrize(("level", "said"), [(0.5, "near chance"), (1, "near the best possible")])
def test_an_empty_verdict_says_so(level, said):
    claim = "claims: [{of: {model.depth: 1}, near: {model.depth: 2}, margin: 0.1}]"
    assert f"? undecided both scores are {said}" in report_of(
        "seeds: 2\n" + DEPTHS + claim, lambda *_: level
    )
    assert "both scores are" not in report_of(DEPTHS + claim, lambda *_: 0.75)


def test_the_run_behind_a_verdict_is_named_beside_the_score_that_picked_it():
    def truth(row, probe):
        return {"icl_train": [0.6, 0.875, 0.7], "icl_holdout": [0.9, 0.8, 0.7]}.get(probe, [0] * 3)[
            row["draw"]
        ]

    results = made_up(SEARCH + "claims: [{above: chance}]", truth)
    picked = results.runs["run_id"][1].as_py()
    text = text_of(render_report(results))
    assert f"run {picked[:8]} at 250" in text
    assert "Best validation score Final validation score Best ICL Final ICL" in text
    assert re.search(rf"{picked} ★ \S+ 0 finished 1,000 250 250 0.875 0.875 0.800", text)


def test_captions_tell_only_of_what_happened():
    def said(text):
        return [part in text for part in ("A cross marks", "For reference", "band is ±", "iverged")]

    assert said(report_of(DEPTHS, lambda *_: 0.9)) == [False] * 4
    busy = report_of(
        DEPTHS + "seeds: 2",
        lambda *_: 0.9,
        lambda row: DIVERGED if row["seed"] else {},
        predictors={"nearest_neighbour": (0.8, None)},
    )
    assert said(busy) == [True] * 4


def test_a_description_can_point_to_another_sweep():
    page = render_report(made_up("description: See `arch_weights` <i>", lambda *_: 0.9))
    assert b"See <code>arch_weights</code> &lt;i&gt;" in page


def test_a_task_of_a_users_own_is_reported_in_its_own_words():
    results = made_up(DEPTHS + SEARCH, lambda *_: [1.9, 1.5, 0.9, 0.8], task=BY_LOSS)
    page = re.sub(r"<script>/\*.*?</script>", "", render_report(results).decode(), flags=re.S)
    assert "The scores are “fresh” and “pool”; lower is" in text_of(page.encode())
    assert not re.search(r"icl_holdout|icl_train|accuracy|held-out|nearest n", page)


def test_figures_and_reports_know_no_probe_metric_or_predictor_by_name():
    tasks = list(map(describe_built_in, BUILT_IN_TASKS))
    names = {name for task in tasks for name in (*task.probes, *task.metrics, *task.predictors)}
    names = (names | set(BUILT_IN_TASKS)) - {TRAIN, LOSS, "iwl"}  # the last is a role's name too
    package = Path(analysis.__file__).parent
    for path in [*package.glob("figures/**/*.py"), *package.glob("report/*.py")]:
        nodes = ast.walk(ast.parse(path.read_text()))
        texts = " ".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
        assert not names & set(re.findall(r"\w+", texts)), path
    for path in package.glob("report/templates/*"):
        assert not names & set(re.findall(r"\w+", path.read_text())), path


def test_a_comparison_lists_what_differs_and_nothing_else():
    first = made_up(DEPTHS, lambda *_: 0.9)
    second = made_up(DEPTHS + "steps: 500\nmodel: {width: 16}", lambda *_: 0.7)
    text = text_of(render_comparison([first, second]))
    width = f"model.width {meaning_of('model.width')} 32 16"
    assert f"Setting mine (1) mine (2) steps 1000 500 {width} Together" in text
    assert "No setting differs" in text_of(render_comparison([first, first]))


def test_sweeps_of_different_tasks_are_compared_without_a_shared_axis(tmp_path):
    losses = analysis.load(write_loss_store(tmp_path).location)
    text = text_of(render_comparison([made_up(DEPTHS, lambda *_: 0.9), losses]))
    assert "task.name few_shot regression" in text
    assert "share no axis" in text


def test_bad_input_and_storage_failures_have_their_own_status(tmp_path):
    result = run(tmp_path)
    assert (result.exit_code, "no manifest.json" in result.stderr) == (2, True)
    write_store(tmp_path, "zipf", ["seeds=1"])
    (tmp_path / "report.html").mkdir()
    result = run(tmp_path)
    assert (result.exit_code, "report.html" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("modules", "heavy"),
    [
        ("analysis.store.files, analysis.cli", {"plotly", "scipy", "pandas"}),
        ("analysis.report.pages", {"tensorboardX", "kaleido", "scipy.special", "narwhals"}),
    ],
)
def test_imports_stay_light(modules, heavy):
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not (heavy | {"jax", "ray"}) & set(loaded)


def test_completion_offers_the_public_calls():
    public = [name for name in dir(analysis) if not name.startswith("_")]
    assert {"load", "curve_table", "verdicts", "figures"} <= set(public)
    assert all(getattr(analysis, name) for name in public)
    assert public == sorted(analysis.__all__)


def test_the_notebook_runs_before_any_sweep_has():
    folder = Path(analysis.__file__).parent
    notebook = nbformat.read(folder / "arch_compare.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("application/vnd.plotly.v1+json" in each.get("data", {}) for each in outputs) == 6
    assert "Transformers learn in context" in outputs[-1].text
