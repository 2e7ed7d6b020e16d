"""A command, called in this process."""

from unittest import mock

import typer
from typer.testing import CliRunner

from orchestrator import signals


def call(command, *arguments, expect=0, answer=None):
    (app := typer.Typer()).command()(command)
    with mock.patch.object(signals, "STOPPING_SIGNALS", ()):
        words = list(map(str, arguments))
        result = CliRunner().invoke(app, words, input=answer, catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return result.output


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != ".lock")
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}
