"""A file that a module reads beside itself travels and counts as code, or is refused at once."""

import contextlib
import importlib
import io
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import orchestrator
from analysis.store.files import Store
from analysis.store.manifest import Manifest
from orchestrator.driver.own_code import with_code
from search_spaces.errors import InputError
from search_spaces.files.loading import load_sweep
from search_spaces.user_code import beside
from search_spaces.user_code.finding import files_used, find_code
from search_spaces.user_code.importing import UserCode

TOP = """
import importlib.resources, os
from pathlib import Path
HERE, SIZE = Path(__file__).resolve().parent, 8
"""
# The file, and an expression for its path in nets/mine.py.
WAYS = [
    ("nets/sizes.json", 'Path(__file__).with_name("sizes.json")'),
    ("nets/mine.cfg", 'Path(__file__).with_suffix(".cfg")'),
    ("nets/my table", 'os.path.join(os.path.dirname(__file__), "my table")'),
    ("nets/a.txt", 'os.path.dirname(__file__) + "/a.txt"'),
    ("nets/assets/a.npy", 'HERE / "assets" / "a.npy"'),
    ("nets/assets/a.npy", 'f"{HERE}/assets/a.npy"'),
    ("nets/table_8.npy", 'HERE / f"table_{SIZE}.npy"'),
    ("nets/table_8.npy", 'HERE / ("table_%d.npy" % SIZE)'),
    ("nets/table_8.npy", 'HERE / "table_{}.npy".format(SIZE)'),
    ("nets/a.bin", 'next(HERE.glob("*.bin"))'),
    ("nets/deep/er/a.bin", 'next(HERE.rglob("*.bin"))'),
    ("nets/assets/anything", 'next((HERE / "assets").iterdir())'),
    ("shared.json", 'HERE.parent / "shared.json"'),
    ("nets/a.txt", 'importlib.resources.files("nets") / "a.txt"'),
    ("nets/chosen.json", "HERE / option"),
]
NET = """
import json
from pathlib import Path
import flax.linen as nn

class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        size = json.loads({path}.read_text())
        return x + self.param("shift", nn.initializers.ones, size).mean()
"""
BESIDE = 'Path(__file__).with_name("size.json")'


@pytest.fixture(scope="module")
def compiled_once():
    """In the place of the other laws', which leaves out our checks, and takes two modules of one
    name for the same."""


def write(folder, files):
    for name, content in files.items():
        (file := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())


def found(folder):
    sweep = load_sweep(f"{folder}/sweep.yaml")
    return sweep, find_code(sweep, ["nets.mine:Net"])


def project(folder, path):
    write(
        folder,
        {
            "sweep.yaml": "{model.arch: 'nets.mine:Net', model.options.file: chosen.json}",
            "nets/mine.py": f"{TOP}\ndef read(option):\n    return Path({path}).read_bytes()",
            "nets/__init__.py": "",
            "nets/notes.md": "which nothing reads",
        },
    )


@pytest.mark.parametrize(("file", "path"), WAYS)
@settings(max_examples=2)
@given(st.binary(max_size=20) | st.sampled_from([b"\xef\xbb\xbf1\r\n", b"base64,AA=="]))
def test_it_comes_back_from_a_manifest_byte_for_byte(file, path, content):
    with tempfile.TemporaryDirectory() as folder:
        project(folder, path)
        write(folder, {file: content})
        sweep, code = found(folder)
    manifest = Manifest(sweep=sweep, draws=[], data_fingerprint="", versions={})
    sources = Manifest.from_bytes(with_code(manifest, code, None, False).to_bytes()).sources
    assert sources.keys() == {"nets/__init__.py", "nets/mine.py", file}
    assert files_used(["nets.mine:Net"], sources | {"other": ""}, ["chosen.json"]) == sources
    with UserCode.stored(sources, "out").importable():
        assert importlib.import_module("nets.mine").read("chosen.json") == content


@pytest.mark.parametrize(
    ("before", "after"), [(b"1", b"2"), (b"\0", b"\0\0"), (b"1", None), (None, b"1")]
)
def test_a_store_stops_if_it_changes_goes_or_comes(before, after, tmp_path):
    def code_with(content):
        (tmp_path / "nets/sizes.json").unlink(missing_ok=True)
        write(tmp_path, {"nets/sizes.json": content} if content else {})
        return found(tmp_path)[1]

    project(tmp_path, WAYS[0][1])
    store, sweep = Store.at(tmp_path / "out"), found(tmp_path)[0]
    manifest = Manifest(sweep=sweep, draws=[], data_fingerprint="", versions={})
    manifest = with_code(manifest, code_with(before), store, False)
    with pytest.raises(InputError, match=r"^nets/sizes\.json has changed"):
        with_code(manifest, code_with(after), store, False)
    accepted = with_code(manifest, code_with(after), store, True)
    assert with_code(accepted, code_with(after), store, False).sources == code_with(after).local


def test_what_cannot_travel_is_refused(tmp_path, monkeypatch):
    project(tmp_path / "project", 'HERE.parent.parent / "outside.json"')
    write(tmp_path, {"outside.json": "1"})
    with pytest.raises(InputError, match=r"outside\.json: your code names this file"):
        found(tmp_path / "project")
    project(tmp_path, WAYS[0][1])
    write(tmp_path, {"nets/sizes.json": "12345"})
    monkeypatch.setattr(beside, "MAX_BYTES", 4)
    with pytest.raises(
        InputError, match=r"sizes\.json: the files .* are copied to the processes that train"
    ):
        found(tmp_path)


@pytest.mark.parametrize("name", ["../a.json", "/a.json", "a/../../b", ".bashrc", "a//b", "c:\\d"])
def test_a_store_cannot_name_a_file_outside_its_folder(name):
    with pytest.raises(InputError, match="not the name of a module"):
        UserCode.stored({name: ""}, "out")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr("analysis.report.pages.write_report", lambda *_, **__: [])
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    document = {"task.name": "regression", "model.arch": "mine:Net", "model.width": 4, "steps": 1}
    write(".", {"sweep.yaml": json.dumps(document), "size.json": "3"})

    def run(sweep="sweep.yaml", **options):
        with contextlib.redirect_stdout(printed := io.StringIO()):
            orchestrator.run_sweep(sweep, scale=sweep and "smoke", local=True, **options)
        return printed.getvalue()

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NET.format(path='Path("size.json")'), r"reads size\.json, which would be neither copied"),
        (NET.format(path='Path("size.json").absolute()'), r"size\.json, which would be neither"),
        (NET.format(path=BESIDE) + 'open("size.json").close()', "which would be neither copied"),
        (
            NET.format(path='Path(__file__).with_name("nosj.ezis"[::-1])'),
            "and the module's code names it",
        ),
    ],
)
def test_a_read_that_passes_by_the_copy_is_refused_before_anything_starts(text, message, run):
    write(".", {"mine.py": text})
    with pytest.raises(InputError, match=message):
        run(out="out")
    assert not Path("out/manifest.json").exists()


@pytest.mark.slow
def test_it_counts_in_a_resumed_repeated_and_reused_store_and_a_loaded_model(run, tmp_path):
    def size(out):
        return np.size(orchestrator.load_model(out).params["backbone"]["shift"])

    def copied(out):
        return any(orchestrator.launch.load(out).stretches["copied_from"].to_pylist())

    write(".", {"mine.py": NET.format(path=BESIDE)})
    run(out=(first := tmp_path / "first"))
    run(out="same", reuse=[first])
    write(".", {"size.json": "5"})
    with pytest.raises(InputError, match=r"size\.json has changed(.|\n)*-3\n  \+5"):
        run(out=first, overrides={"steps": 2})
    run(out="other", reuse=[first])
    assert [(copied(out), size(out)) for out in ("same", "other")] == [(True, 3), (False, 5)]
    assert "size.json differs" in run(None, from_store=first, out="old")
    run(None, from_store=first, out="new", accept_code=True)
    assert (size("old"), size("new")) == (3, 5)

    run(None, from_store=first, write_files=tmp_path / "files")
    assert (tmp_path / "files/size.json").read_text() == "3"
    Path("size.json").unlink()
    assert size(first) == 3
