import pytest

from search_spaces.errors import InputError
from search_spaces.files.loading import load_sweep
from search_spaces.search.plan import plan_runs
from search_spaces.settings.growth import forbidden_changes
from search_spaces.user_code.finding import find_code

SWEEP = "grid: {model.arch: [lstm, 'nets.mine:Net'], model.options.size: [1, 2]}"


@pytest.fixture
def load(tmp_path):
    (tmp_path / "sweep.yaml").write_text(SWEEP)
    return lambda *sets: load_sweep(str(tmp_path / "sweep.yaml"), sets=sets)


def ids(sweep):
    return [run.run_id for run in plan_runs(sweep, [], "gaussian")]


def test_options_name_only_the_runs_that_take_them(load):
    lstm, *own = ids(load())
    assert len(own) == 2
    assert ids(load("model.arch=lstm", "model.options.size=7")) == [lstm]
    assert ids(load("model.arch=nets.mine.py:Net", "model.options.size=2e0")) == own[1:]


def test_options_grow_like_any_setting_but_keep_their_kind(load):
    assert forbidden_changes(load(), load("model.options.size=[2, 2.5]")) == []
    assert forbidden_changes(load(), load("model.options.size=big")) != []
    assert forbidden_changes(load(), load("model.options.gate=true")) == [
        "model.options.gate: stored null, now true"
    ]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.options.size=[1, true]", "only numbers"),
        ("model.options.size={a: 1}", "should be a number"),
        ("model.arch=a/b.py:Net", "MODULE:CLASS"),
        ("model.positions=rotary", "only the transformer"),
        ("data.burst=9", "must fit in the context"),
        ("eval_ways=3", "multiple of 3"),
        ("data.novel_labels=1", "at least 2"),
    ],
)
def test_impossible_settings_are_refused(load, setting, message):
    with pytest.raises(InputError, match=message):
        load(setting)


def test_the_source_is_followed_through_its_imports(load, tmp_path):
    def found():
        return find_code(load(), ["lstm", "nets.mine:Net"])

    with pytest.raises(InputError, match=r"found no nets/mine\.py"):
        found()
    (tmp_path / "nets").mkdir()
    (tmp_path / "nets/mine.py").write_text("import jax\nfrom . import blocks\n")
    (tmp_path / "nets/blocks.py").write_text("def f():\n    from helpers import g\n")
    (tmp_path / "unused.py").touch()
    (tmp_path / "helpers.py").write_text("g = 1\n")
    stored = found().files
    assert stored.keys() == {"nets/mine.py", "nets/blocks.py", "helpers.py"}

    (tmp_path / "helpers.py").write_bytes(b"\xef\xbb\xbfg = 1\r\n")
    assert found().files == stored
    (tmp_path / "helpers.py").write_text("g = 2\n")
    assert found().files["helpers.py"] != stored["helpers.py"]
    (tmp_path / "helpers.py").write_text("\ng = (")
    with pytest.raises(InputError, match=r"helpers\.py, line 2"):
        found()


@pytest.mark.parametrize("helper", ["helpers.py", "helpers/__init__.py", "helpers/g.py"])
def test_what_only_this_process_could_import_is_followed_too(helper, load, tmp_path, monkeypatch):
    (tmp_path / "nets").mkdir()
    (tmp_path / "nets/mine.py").write_text("import jax, sys, absent\nfrom helpers import g\n")
    file = (notebooks := tmp_path / "notebooks") / helper
    file.parent.mkdir(parents=True)
    file.write_text("import deeper\n")
    (notebooks / "deeper.py").touch()
    monkeypatch.syspath_prepend(notebooks)
    found = find_code(load(), ["nets.mine:Net"])
    assert found.local.keys() == {"nets/mine.py", helper, "deeper.py"}

    monkeypatch.setenv("PYTHONPATH", str(notebooks))  # which is to install it
    assert find_code(load(), ["nets.mine:Net"]).files.keys() == {"nets/mine.py"}
