"""A scorecard's page: one HTML file, with a link to each test's own report."""

from collections.abc import Callable

from analysis.report import scorecard_words as words
from analysis.report.pages import TEMPLATES
from analysis.stats.scorecard import Scorecard, TestScores, load_scorecard
from analysis.stats.standings import LEVEL_WITHIN
from analysis.store.files import Store
from analysis.store.layout import REPORT

# The bars run from chance to the best predictor, with this much of that way beyond either end.
_BEYOND = 0.12


def write_scorecard_page(folder: Store) -> None:
    folder.write(REPORT, render_scorecard(load_scorecard(folder.location)))


def render_scorecard(scorecard: Scorecard) -> bytes:
    page = TEMPLATES.get_template("scorecard.html").render(
        scorecard=scorecard,
        name=scorecard.name_of,
        words=words,
        place_on=_place_on,
        level_within=LEVEL_WITHIN,
        report=REPORT,
    )
    return page.encode(errors="replace")


def _place_on(test: TestScores) -> Callable[[float], float]:
    """In percent of a bar. Better is to the right, for a loss too."""

    def place(value: float) -> float:
        share = (value - test.chance) / (test.best - test.chance or 1)
        return round(100 * min(max((share + _BEYOND) / (1 + 2 * _BEYOND), 0), 1), 1)

    return place
