"""Each how-to works as it is written. `test_promises.py` follows the tutorial."""

import re

import pytest

from tests.docs.pages import DOCS, blocks_of, follow, name_of
from tests.docs.test_promises import PROMISING

_IS_SLOW = re.compile(
    r"(icl-sweep (run|scorecard)|-m orchestrator\.(sweep|scorecard))"
    r"(?!.*--(dry-run|list|write-files))|run_sweep\(|--export pdf"
)


def is_slow(page):
    """Whether it trains, or starts a browser."""
    return any(_IS_SLOW.search(block.text) for block in blocks_of(page) if block.runs)


@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=name_of(page), marks=[pytest.mark.slow] * is_slow(page))
        for page in sorted(DOCS.glob("how-to/*.md"))
        if page not in PROMISING
    ],
)
def test_a_page_can_be_followed(page, tmp_path):
    blocks = [block for block in blocks_of(page) if block.language != "text"]
    assert not {block.language for block in blocks} & {"", "bash", "console", "py", "shell"}
    if any(block.runs for block in blocks):
        print(follow(page, tmp_path))
    else:
        assert blocks, "The page shows nothing to do."
        assert all(block.is_excused for block in blocks), "Nothing on the page runs."


def test_blocks_run_in_order_until_one_fails(tmp_path):
    from nbclient.exceptions import CellExecutionError

    page = tmp_path / "page.md"
    page.write_text(
        '```yaml title="in/a.yaml"\nsteps: 3\n```\n'
        "```python\nsteps = open('in/a.yaml').read()\n```\n"
        "<!-- not run: needs a GPU -->\n```sh\ntouch skipped\n```\n"
        "```python\nopen('b', 'w').write(steps)\n```\n"
        "```sh\ncp b c\necho the reason; false | cat\ntouch too_far\n```\n"
    )
    with pytest.raises(CellExecutionError, match="the reason"):
        follow(page, tmp_path)
    assert (tmp_path / "c").read_text() == "steps: 3\n"
    assert not {"skipped", "too_far"} & {file.name for file in tmp_path.iterdir()}
