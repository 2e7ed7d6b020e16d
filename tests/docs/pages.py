"""Reading the manual's pages, and following one as a reader would.

A page's fenced blocks run in order, in a folder that has only `examples/` and `published/`:

- A block with `title="NAME"` after its language is written to that file.
- An `sh` block runs in a bash of its own, so `cd` and `export` last to the block's end.
- The `python` blocks are the cells of one notebook.
- A block after `<!-- not run: REASON -->` is skipped, and so is one in any other language.
"""

import os
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from markdown_it import MarkdownIt

from tests.commands import PATIENCE
from tests.shared_files import ROOT

DOCS = ROOT / "docs"
EVERY_PAGE = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md"), *ROOT.glob("published/*.md")])

_STRICT_AND_PLAIN = "set -euo pipefail; unset FORCE_COLOR CLICOLOR_FORCE"  # a kernel sets these
_NOT_RUN = re.compile(r"<!-- not run: \S.*-->\s*", re.DOTALL)


class Block(NamedTuple):
    language: str
    file: str | None
    text: str
    is_excused: bool

    @property
    def runs(self):
        return self.language in ("sh", "python") and not (self.file or self.is_excused)


def name_of(page):
    return str(page.relative_to(ROOT))


def tokens_of(page):
    """With those inside a paragraph, a heading or a table's cell."""
    for token in MarkdownIt("commonmark").enable("table").parse(page.read_text()):
        yield token
        yield from token.children or ()


def blocks_of(page):
    before = ""
    for token in tokens_of(page):
        if token.type == "fence":
            title = re.search(r'title="(.+?)"', token.info)
            language, is_excused = token.info.partition(" ")[0], bool(_NOT_RUN.fullmatch(before))
            yield Block(language, title and title[1], token.content, is_excused)
        before = token.content


def follow(page, folder):
    """Returns what the page's blocks printed. The first that fails raises an error."""
    from nbclient import NotebookClient  # slow to import
    from nbformat.v4 import new_code_cell, new_notebook

    # A copy, since a page may edit an example or run a sweep beside it.
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "published").symlink_to(ROOT / "published")
    notebook = new_notebook(cells=list(map(new_code_cell, _cells(page))))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    client = NotebookClient(
        notebook, timeout=3 * PATIENCE, resources={"metadata": {"path": folder}}
    )
    with mock.patch.dict(os.environ, PATH=path, PYTHONPATH=str(ROOT)):
        client.execute()
    return "".join(
        output.get("text") or output.get("data", {}).get("text/plain", "")
        for cell in notebook.cells
        for output in cell.outputs
    )


def _cells(page):
    for block in blocks_of(page):
        if block.file and not block.is_excused:
            yield f"%%bash\nmkdir -p '{Path(block.file).parent}'"
            yield f"%%writefile {block.file}\n{block.text}"
        elif block.runs and block.language == "sh":
            yield f"%%bash\n{_STRICT_AND_PLAIN}\n{{\n{block.text}\n}} </dev/null"
        elif block.runs:
            yield block.text
