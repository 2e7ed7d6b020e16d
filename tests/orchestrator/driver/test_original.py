"""Repeating a store from itself."""

import shutil

import pytest

import analysis
from analysis.store.files import Store
from orchestrator.driver.agenda import Agenda
from orchestrator.driver.original import Original, write_files
from orchestrator.driver.planning import make_plan
from search_spaces.errors import InputError
from search_spaces.files.loading import read_sweep
from search_spaces.user_code.importing import UserCode
from tests.commands import metrics, run, runs, write_tiny
from tests.orchestrator.in_process import agenda_for, agenda_from, carry_out, work
from tests.shared_files import ROOT

MODULE = """import flax.linen as nn


class Mean(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(x.shape[-1])(x).cumsum(axis=1)
"""


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """Three of a grid's four cells, one of them longer; moved, and with its sweep file gone."""
    folder = tmp_path_factory.mktemp("uneven")
    file = write_tiny(folder, "grid: {data.p_bursty: [0, 1], data.zipf: [0]}")
    work(file, folder / "out", "steps=20")
    work(file, folder / "out", "data.p_bursty=1", "data.zipf=1")
    file.unlink()
    return (folder / "out").rename(folder / "moved here")


def places(rows):
    return sorted((row["data.p_bursty"], row["data.zipf"], row["steps"]) for row in rows)


def test_a_moved_store_is_repeated_from_itself(uneven, tmp_path):
    assert places(runs(uneven))[::2] == [(0, 0, 20), (1, 0, 20), (1, 1, 40)]
    carry_out(agenda_from(uneven, tmp_path))
    assert (metrics(tmp_path), runs(tmp_path)) == (metrics(uneven), runs(uneven))
    assert analysis.load(tmp_path).manifest.sweep == analysis.load(uneven).manifest.sweep
    assert agenda_from(uneven, uneven).to_train == []


def test_set_applies_to_the_runs_that_it_holds(uneven, tmp_path):
    wider = agenda_from(uneven, tmp_path, "model.width=16").rows
    assert places(wider) == places(runs(uneven))
    assert {row["model.width"] for row in wider} == {16}
    assert places(agenda_from(uneven, uneven, "data.zipf=1", "steps=60").rows) == [(1, 1, 60)] * 2
    hotter = agenda_from(uneven, tmp_path, "search.space.optimizer.max_lr={uniform: [1, 2]}").rows
    assert places(hotter) == places(runs(uneven))
    assert all(row["optimizer.max_lr"] >= 1 for row in hotter)
    assert len(agenda_from(uneven, uneven, "seeds=2").rows) == 4 * 2 * 2
    with pytest.raises(InputError, match="holds no run with these settings"):
        agenda_from(uneven, uneven, "data.zipf=1", "data.p_bursty=0")
    with pytest.raises(InputError, match=r"model\.width: stored 8, now 16"):
        agenda_from(uneven, uneven, "model.width=16")


def test_a_format_1_store_is_repeated_under_its_ids(tmp_path):
    store = ROOT / "tests/orchestrator/format_1/store"
    ids = [row["run_id"] for row in runs(store)]
    assert [each.run_id for each in agenda_from(store, tmp_path, "precision=float32").runs] == ids


@pytest.fixture
def own(tmp_path):
    """A store that is planned with a module of the user's."""
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/repeated_net.py").write_text(MODULE)
    file = write_tiny(tmp_path / "mine")
    file.write_text(file.read_text().replace("arch: rnn", "arch: 'repeated_net:Mean'"))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path / "mine")
        work(file, tmp_path / "out", packs=0, heard=False)
    return file, tmp_path / "out"


def test_a_changed_module_is_shown_and_can_be_accepted(own, tmp_path):
    file, out = own
    (file.parent / "repeated_net.py").write_text(MODULE + "# A remark\n")
    with pytest.raises(InputError, match=r"(?s)\n  \+# A remark\n.*--accept-code"):
        agenda_for(file, out)

    plan = make_plan(read_sweep(str(file)), Store.at(out), accept_code=True)
    carry_out(Agenda(plan, Store.at(out)), packs=0, heard=False)

    assert len(agenda_for(file, out).to_train) == 2
    written = {path.read_text(): path for path in write_files(str(out), str(tmp_path / "files"))}
    assert written[MODULE] == tmp_path / "files/replaced/1/repeated_net.py"
    assert written[MODULE + "# A remark\n"] == tmp_path / "files/repeated_net.py"


def test_a_repeat_takes_an_edit_only_when_it_is_accepted_and_says_which_text_runs(own):
    file, out = own
    store, edited = Store.at(out), MODULE + "import repeated_part\n"

    def repeat(accept):
        original, sweep = Original.open(str(out), None, (), accept)
        plan = make_plan(sweep, store, original=original, accept_code=accept)
        carry_out(Agenda(plan, store), packs=0, heard=False)
        assert store.read_manifest().sources == plan.code.local
        return plan.code.local, " ".join(original.warnings)

    assert repeat(False) == ({"repeated_net.py": MODULE}, "")
    assert "no edit to accept" in repeat(True)[1]
    (file.parent / "repeated_net.py").write_text(edited)
    (file.parent / "repeated_part.py").write_text("")
    sources, warning = repeat(False)
    assert sources == {"repeated_net.py": MODULE}
    assert "add --accept-code" in warning
    sources, warning = repeat(True)
    assert sources == {"repeated_net.py": edited, "repeated_part.py": ""}
    assert "is run and stored" in warning
    assert store.read_manifest().replaced == [{"repeated_net.py": MODULE}]


def test_a_new_module_in_a_repeat_imports_the_stores_text_and_not_an_edit(own, tmp_path):
    file, out = own
    (file.parent / "repeated_net.py").write_text(MODULE.replace("cumsum", "cumprod"))
    (file.parent / "further_net.py").write_text("from repeated_net import Mean")
    both = "model.arch=['further_net:Mean', 'repeated_net:Mean']"
    original, draft = Original.open(str(out), None, [both])
    plan = make_plan(draft, Store.at(tmp_path / "new"), original=original)
    assert plan.code.local["repeated_net.py"] == MODULE


def test_a_class_that_is_handed_to_a_repeat_runs_as_it_is_now(own, tmp_path):
    out, edited = own[1], {"repeated_net.py": MODULE.replace("cumsum", "cumprod")}
    with UserCode(edited).importable():  # as `run_sweep` does with a class among its overrides
        original, draft = Original.open(str(out), None, ["model.arch=repeated_net:Mean"])
        assert make_plan(draft, Store.at(tmp_path / "new"), original=original).code.local == edited
        with pytest.raises(InputError, match="has changed since it trained the runs"):
            make_plan(draft, Store.at(out), original=original)
    [warning] = original.warnings
    assert "repeated_net.py differs from the copy in the results folder, and is run" in warning


def test_written_files_overwrite_nothing_and_stay_in_their_folder(own, tmp_path):
    file, out = own
    (file.parent / "repeated_net.py").write_text("precious")
    with pytest.raises(InputError, match="is there and differs"):
        write_files(str(out), str(file.parent))
    assert not (file.parent / "sweep.yaml").exists()

    manifest = out / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"repeated_net.py"', '"../escaped.py"'))
    with pytest.raises(InputError, match="not the name of a module's file"):
        write_files(str(out), str(tmp_path / "files"))


@pytest.mark.slow
def test_the_command_repeats_a_store_with_the_module_that_it_carries(own, tmp_path):
    file, out = own
    shutil.rmtree(file.parent)
    run("--from", out, "--max-concurrent", 1)
    assert "Wrote" in run("--from", out, "--write-files", tmp_path / "files")
    assert "2, of which 0 to train" in run(tmp_path / "files/sweep.yaml", "--out", out, "--dry-run")
    assert "has its own sweep and scale" in run("--from", out, "--scale", "paper", expect=2)

    run("--from", out.rename(tmp_path / "moved"), "--out", out, "--max-concurrent", 1)

    assert len(metrics(out)) == 2 * 2 * 20
    assert metrics(out) == metrics(tmp_path / "moved")


def test_other_data_in_the_same_place_is_no_repeat(uneven, tmp_path):
    manifest = shutil.copytree(uneven, tmp_path / "copy") / "manifest.json"
    manifest.write_text(manifest.read_text().replace('print": "gaussian', 'print": "other'))
    with pytest.raises(InputError, match="is not the data that"):
        agenda_from(manifest.parent, tmp_path / "out")
