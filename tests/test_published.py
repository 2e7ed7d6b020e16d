"""The docs say of the published stores what those hold."""

import re

import pytest

from analysis.store.layout import CHECKPOINTS, MANIFEST, PUBLISHED, SAMPLES
from analysis.store.status import has_ended
from published import FOLDER
from published.pages import IMAGES, PAGES, linked_figures, with_fresh_tables
from published.tables import results_of

NAMES = sorted(file.parent.name for file in FOLDER.glob(f"*/{MANIFEST}"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_table_is_stale(page):
    text = page.read_text()
    assert text == with_fresh_tables(text), "Run `make results`."
    edited = re.sub(r"(<!-- \w+ .* -->\n)\|", r"\1| edited |", text, count=1)
    assert edited != text == with_fresh_tables(edited)


def test_each_store_is_shown_and_each_figure_is_linked():
    assert set(linked_figures()) == set(IMAGES.iterdir())
    assert {name for name, _ in linked_figures().values()} == set(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_a_store_is_finished_read_only_and_names_no_local_path(name):
    results, files = results_of(name), {each.name for each in (FOLDER / name).iterdir()}
    assert all(map(has_ended, results.runs.to_pylist()))
    assert PUBLISHED in files
    assert not files & {CHECKPOINTS, SAMPLES}
    assert '"/' not in (FOLDER / name / MANIFEST).read_text()


def test_the_stores_fit_in_25_megabytes():
    assert 0 < sum(file.stat().st_size for file in FOLDER.rglob("*.*")) <= 25e6
