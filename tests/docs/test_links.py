"""Every link within the repository leads somewhere."""

import functools
import itertools
import re
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import EVERY_PAGE, name_of, tokens_of


@functools.cache
def anchors_of(page):
    """As GitHub makes them from the headings."""
    slugs = Counter()
    for opening, heading in itertools.pairwise(tokens_of(page)):
        if opening.type == "heading_open":
            words = "".join(part.content for part in heading.children)
            slugs[re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-")] += 1
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def broken_links(page):
    for token in tokens_of(page):
        link = token.attrGet("href") or token.attrGet("src")
        if link and not (parts := urlsplit(link)).scheme:
            target = (page.parent / unquote(parts.path)).resolve() if parts.path else page
            anchor = unquote(parts.fragment)
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                yield link


@pytest.mark.parametrize("page", EVERY_PAGE, ids=name_of)
def test_every_link_resolves(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_image_or_heading_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# A `run`'s id\n[a](#a-runs-id) [b](a.md#a-run) ![c](c.png)\n\n| T |\n|---|\n| [d](d.md) |"
    )
    assert list(broken_links(page)) == ["a.md#a-run", "c.png", "d.md"]
