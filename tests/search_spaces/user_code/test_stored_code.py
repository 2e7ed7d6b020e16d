import importlib
import sys
import textwrap

import pytest

from search_spaces.errors import InputError
from search_spaces.user_code.own_code import installed_text
from search_spaces.user_code.stored_code import StoredCode


def stored(size):
    files = {"nets/__init__.py": "from sizes import SIZE", "sizes.py": f"SIZE = {size}"}
    return StoredCode(files, "out")


def size(code):
    with code.importable(), code.importable():
        return importlib.import_module("nets").SIZE


def test_each_store_has_its_own_text_and_the_caller_keeps_theirs(monkeypatch):
    monkeypatch.setitem(sys.modules, "sizes", theirs := textwrap)
    path, first, second = list(sys.path), stored(1), stored(2)
    assert [size(first), size(second), size(first)] == [1, 2, 1]
    assert (sys.modules["sizes"], sys.path, "nets" in sys.modules) == (theirs, path, False)


def test_an_installed_package_is_used_only_as_it_was():
    with StoredCode({"yaml/loader.py": installed_text("yaml.loader")}, "out").importable():
        assert "site-packages" in importlib.import_module("yaml.loader").__file__
    with pytest.raises(InputError, match=r"installed yaml/loader\.py has changed"):
        StoredCode({"yaml/loader.py": "pass"}, "out")


@pytest.mark.parametrize("name", ["../outside.py", "{}/outside.py"])
def test_a_store_names_only_modules(tmp_path, name):
    with pytest.raises(InputError, match="not the name of a module"):
        StoredCode({name.format(tmp_path): ""}, "out")
