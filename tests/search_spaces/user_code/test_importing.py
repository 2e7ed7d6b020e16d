import importlib
import sys
import textwrap

import pytest

from search_spaces.errors import InputError
from search_spaces.user_code.finding import find_modules
from search_spaces.user_code.importing import UserCode, installed_text, write_files


def stored(size):
    files = {"nets/__init__.py": "from sizes import SIZE", "sizes.py": f"SIZE = {size}"}
    return UserCode.stored(files, "out")


def size(code):
    with code.importable(), code.importable():
        return importlib.import_module("nets").SIZE


def test_each_store_has_its_own_text_and_the_caller_keeps_theirs(monkeypatch):
    monkeypatch.setitem(sys.modules, "sizes", theirs := textwrap)
    path, first, second = list(sys.path), stored(1), stored(2)
    assert [size(first), size(second), size(first)] == [1, 2, 1]
    assert (sys.modules["sizes"], sys.path, "nets" in sys.modules) == (theirs, path, False)


def test_an_installed_package_is_used_only_as_it_was():
    with UserCode.stored({"yaml/loader.py": installed_text("yaml.loader")}, "out").importable():
        assert "site-packages" in importlib.import_module("yaml.loader").__file__
    with pytest.raises(InputError, match=r"installed yaml/loader\.py has changed"):
        UserCode.stored({"yaml/loader.py": "pass"}, "out")


@pytest.mark.parametrize("name", ["../outside.py", "{}/outside.py"])
def test_a_store_names_only_modules(tmp_path, name):
    with pytest.raises(InputError, match="not the name of a module"):
        UserCode.stored({name.format(tmp_path): ""}, "out")


def test_a_block_shares_the_modules_of_the_one_around_it_only_if_their_text_is_the_same():
    def module(code):
        with code.importable():
            return importlib.import_module("sizes")

    with stored(1).importable():
        outer = importlib.import_module("sizes")
        assert module(UserCode({"sizes.py": "SIZE = 1"})) is outer
        assert module(stored(2)).SIZE == 2
        assert sys.modules["sizes"] is outer
    assert module(stored(1)) is not outer  # since a file that it reads may have changed


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Imports `nets.mine` as a notebook would, and edits a file that it imports."""

    def imported(folder, files):
        blocks = {"nets/mine.py": "from . import blocks", "nets/blocks.py": "SIZE = 1"}
        write_files(files | blocks, str(tmp_path / folder))
        monkeypatch.syspath_prepend(tmp_path / folder)
        theirs = importlib.import_module("nets.mine")
        (tmp_path / folder / "nets/blocks.py").write_text("SIZE = 22")
        return theirs

    yield imported
    for name in ("nets", "nets.mine", "nets.blocks"):
        del sys.modules[name]


@pytest.mark.parametrize(
    ("folder", "files"),
    [("", {}), ("", {"nets/__init__.py": ""}), ("editable", {"nets/__init__.py": ""})],
)
def test_an_edit_is_run_though_the_caller_has_imported_the_old_text(
    project, tmp_path, folder, files
):
    theirs = project(folder, files)
    code = find_modules({"model.arch": ["nets.mine:Net"]}, str(tmp_path), "sweep.yaml")
    assert bool(code.installed) == (folder == "editable")
    for _ in range(2):
        with code.importable():
            assert importlib.import_module("nets.mine").blocks.SIZE == 22
        assert sys.modules["nets"].mine is sys.modules["nets.mine"] is theirs
        assert sys.modules["nets"].blocks.SIZE == 1


def test_of_a_library_only_the_named_module_is_imported_afresh(project, tmp_path):
    theirs = project("site-packages", {"nets/__init__.py": ""})
    (tmp_path / "site-packages/nets/mine.py").write_text("from . import blocks\nNEW = True")
    with find_modules({"model.arch": ["nets.mine:Net"]}, None, "sweep.yaml").importable():
        ours = importlib.import_module("nets.mine")
        assert (ours.NEW, ours.blocks) == (True, theirs.blocks)
    assert sys.modules["nets"].mine is sys.modules["nets.mine"] is theirs


def test_an_error_names_the_file_that_the_user_edits_and_leaves_no_trace(tmp_path):
    write_files({"mine.py": "import sizes.small\n1 / 0", "sizes/small.py": ""}, str(tmp_path))
    code, path = find_modules({"probes": ["mine:f"]}, str(tmp_path), ""), list(sys.path)
    with pytest.raises(ZeroDivisionError) as caught, code.importable():
        importlib.import_module("mine")
    assert caught.traceback[-1].path == tmp_path / "mine.py"
    assert (sys.path, "sizes" in sys.modules) == (path, False)


def test_code_that_is_importable_is_found_before_any_file(tmp_path):
    (tmp_path / "sizes.py").write_text("SIZE = 5")
    names = {"model.arch": ["sizes:Net"]}
    with stored(1).importable():
        assert find_modules(names, str(tmp_path), "").local == {"sizes.py": "SIZE = 1"}
    assert find_modules(names, str(tmp_path), "").local == {"sizes.py": "SIZE = 5"}
