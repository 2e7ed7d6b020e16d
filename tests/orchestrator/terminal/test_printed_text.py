"""What must not reach a terminal or an export: keys in an address, and control characters."""

import json
import re
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import typer
from typer.testing import CliRunner

import analysis
from analysis.cli import report
from analysis.store.files import Store
from orchestrator import load_model, signals
from orchestrator.driver.planning import default_out
from orchestrator.evaluate import evaluate
from orchestrator.status import status
from orchestrator.sweep import run
from orchestrator.terminal.text import make_console, numbers_table
from search_spaces.addresses import without_keys
from search_spaces.errors import InputError
from search_spaces.files.loading import read_sweep
from tests.commands import runs, write_tiny
from tests.shared_files import ROOT

ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b31m\rfine\u202e"
SPELLED = r"\x1b]0;title\x07\x1b[2J\x9b31m\rfine\u202e"
WITH_KEYS = {
    "s3://MADEUP:HUSH@bucket/x": "s3://bucket/x",
    "s3://MADEUP:HU/SH+HUSH@bucket/x@y": "s3://bucket/x@y",
    "s3://MADEUP:HUSH@HUSH@bucket/x": "s3://bucket/x",
    "s3://MADEUP:HUSH?HUSH@bucket/x": "s3://bucket/x",
    "S3A://MADEUP@bucket/x": "S3A://bucket/x",
    "s3:/MADEUP:HUSH@bucket/x": "s3:/bucket/x",
    "gs://anonymous:HUSH@bucket/x": "gs://bucket/x",
    "gs://anonymous@bucket/x?access_token=HUSH": "gs://anonymous@bucket/x",
    "s3://bucket/a b?access_key=MADEUP&region=r&secret_key=HU/SH": "s3://bucket/a b?region=r",
    "s3://bucket/x?endpoint_override=MADEUP:HUSH@127.0.0.1:9": "s3://bucket/x",
}


@pytest.fixture
def call(monkeypatch, tmp_path):
    """A command, in this process."""
    monkeypatch.setattr(signals, "STOPPING_SIGNALS", ())
    monkeypatch.chdir(tmp_path)

    def call(command, *arguments, expect):
        app = typer.Typer()
        app.command()(command)
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == expect, result.output
        return result.output

    return call


@pytest.fixture
def old_store(tmp_path):
    return shutil.copytree(ROOT / "tests/orchestrator/format_2/store", tmp_path / "old")


def change_sweep(out, change):
    manifest = json.loads((out / "manifest.json").read_text())
    change(manifest["sweep"])
    (out / "manifest.json").write_text(json.dumps(manifest))


def fail_with(out, error):
    rows = [row | {"status": "failed", "error": error} for row in runs(out)]
    schema = pq.read_schema(out / "runs.parquet")
    pq.write_table(pa.Table.from_pylist(rows, schema), out / "runs.parquet")


@pytest.mark.parametrize("address", WITH_KEYS)
def test_keys_in_an_address_are_refused_and_not_repeated(address):
    assert without_keys(f"at {address} today") == f"at {WITH_KEYS[address]} today"
    for opener in (analysis.load, load_model):
        with pytest.raises(InputError, match="AWS_SECRET_ACCESS_KEY") as refusal:
            opener(address)
        assert not re.search("MADEUP|HUSH", str(refusal.value))


@pytest.mark.parametrize(
    "address",
    [
        "gs://anonymous@bucket/x?endpoint_override=127.0.0.1:9&scheme=http",
        "s3://bucket/me@lab/12:30@home?tls_ca_file_path=/etc/keys/ca.pem",
        "/results/me:you@lab/what?key=1",
    ],
)
def test_an_address_without_keys_stays_as_it_is(address):
    assert Store.at(address).location == without_keys(address) == address


@pytest.mark.parametrize(
    ("root", "before", "after"),
    [
        ("s3://bucket/x/?region=r&scheme=http", "s3://bucket/x", "?region=r&scheme=http"),
        ("gs://bucket?endpoint_override=http://h/", "gs://bucket", "?endpoint_override=http://h/"),
        ("/results/why?/", "/results/why?", ""),
    ],
)
def test_a_sweeps_folder_goes_before_the_options_of_the_root(root, before, after, monkeypatch):
    monkeypatch.setenv("ICL_SWEEP_OUT_ROOT", root)
    out, folder = default_out(read_sweep("burstiness")), f"{before}/burstiness-laptop-gaussian"
    assert (out, Store.at(out).describe("a")) == (folder + after, f"{folder}/a")


def test_every_command_refuses_keys(call, tmp_path, monkeypatch):
    address, file = "s3://MADEUP:HU/HUSH@bucket/x", write_tiny(tmp_path)
    monkeypatch.setenv("ICL_SWEEP_OUT_ROOT", address)
    for arguments in [
        (run, file),
        (run, file, "--out", address, "--dry-run"),
        (run, file, "--out", "new", "--set", f"start.store={address}"),
        (run, "--from", address, "--out", "new"),
        (run, "--from", address, "--write-files", "new"),
        (status, address),
        (report, address),
        (evaluate, address, "--probe", "flip"),
    ]:
        output = call(*arguments, expect=2)
        assert "AWS_ACCESS_KEY_ID" in output
        assert not re.search("MADEUP|HUSH", output)
    assert "HUSH" not in call(run, file, "--out", "new", "--data", address, expect=2)
    assert list(tmp_path.iterdir()) == [file]


def test_the_keys_that_an_old_store_holds_are_neither_printed_nor_exported(call, old_store):
    address = "s3://MADEUP:HU/HUSH@bucket/first"

    def with_keys(sweep):
        sweep["start"]["store"] = sweep["overrides"]["start.store"] = address

    change_sweep(old_store, with_keys)
    fail_with(old_store, f"OSError: cannot read {address}")

    shown = call(status, old_store, expect=1)
    shown += call(report, old_store, "--export", "csv", "--to", "new", expect=0)
    shown += call(run, "--from", old_store, "--write-files", "new", expect=0)
    written = {path.name: path.read_text() for path in Path("new").rglob("*.*")}
    for text in (shown, written["report.html"], written["sweep.yaml"]):
        assert "s3://bucket/first" in text
    assert not re.search("MADEUP|HUSH", shown + "".join(written.values()))


def test_a_stores_control_characters_are_spelled_out(call, old_store):
    fail_with(old_store, f"Traceback\nValueError: {ESCAPES}")
    change_sweep(old_store, lambda sweep: sweep.update(name=ESCAPES))

    shown = call(status, old_store, expect=1)
    assert f"ValueError: {SPELLED}" in shown
    shown += call(report, old_store, expect=0)
    shown += call(status, ESCAPES, expect=2) + call(report, ESCAPES, expect=2)
    assert shown.count(SPELLED) == 5
    assert shown.replace("\n", "").isprintable()


def test_the_console_spells_them_out_in_lines_and_tables(capsys):
    table = numbers_table([""], [])
    table.add_row(ESCAPES)
    make_console().print(ESCAPES, table)
    assert capsys.readouterr().out.count(SPELLED) == 2
