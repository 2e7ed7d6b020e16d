"""The reference lists the keys and commands that the code has."""

import re

import pytest
import typer

from docs.tables import PAGES, TABLES
from orchestrator.cli import every_command
from published.pages import with_fresh_tables
from search_spaces.files.keys import _TYPES
from search_spaces.settings.run import BUILT_IN_TASKS, TASK_OPTIONS
from search_spaces.tasks.lookup import describe_built_in
from tests.docs.pages import DOCS, name_of


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_table_is_stale(page):
    text = page.read_text()
    assert text == with_fresh_tables(text, TABLES), "Run `make reference`."
    assert text == with_fresh_tables(text.replace("-->\n", "-->\n| edited |\n", 1), TABLES)


def test_every_key_is_listed():
    """A field is listed once a string under it gives its meaning."""
    text = (DOCS / "reference/keys.md").read_text()
    in_a_grid = dict(re.findall(r"(?m)^\| `([\w.]+)` \|.* \| (yes|no) \|$", text))
    assert in_a_grid.keys() == {*_TYPES, "model.options.NAME", "task.options.NAME"}
    assert [in_a_grid[key] for key in ("model.arch", "task.name", "steps")] == ["yes", "no", "no"]
    for task in BUILT_IN_TASKS:
        for option in describe_built_in(task).options:
            assert f"| `{task}` | `{TASK_OPTIONS}{option}` |" in text


def test_every_command_is_listed():
    listed = re.findall(r"<!-- command (\w+) -->", (DOCS / "reference/commands.md").read_text())
    assert listed == list(typer.main.get_command(every_command()).commands)
