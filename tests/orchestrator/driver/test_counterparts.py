"""The seeds of a stage never begin from different draws of a search."""

import pytest

from orchestrator.driver.counterparts import counterpart
from search_spaces.errors import InputError
from search_spaces.settings.run import RunSettings
from tests.analysis.stats.made_up import made_up

SEARCH = "search: {draws: 3, confirm: 2, space: {optimizer.max_lr: {log_uniform: [0.001, 0.1]}}}"


@pytest.fixture(scope="module")
def draw_for():
    """Seed 0 has three draws, seed 1 only the first, and the fresh seeds only the last."""

    def fate(row):
        return {} if row["draw"] == {0: row["draw"], 1: 0}.get(row["seed"], 2) else None

    results = made_up(SEARCH, lambda *_: 0.5, fate, sets=["seeds=2"])
    candidates = [(row, RunSettings.of_row(row).dotted()) for row in results.runs.to_pylist()]

    def draw_for(seed, like):
        settings = next(each for row, each in candidates if row["draw"] == like)
        run = RunSettings.from_dotted(settings | {"seed": seed})
        return counterpart(run, candidates, results.manifest.sweep, "STORE")["draw"]

    return draw_for


def test_a_seed_that_lacks_the_draw_is_refused(draw_for):
    assert (draw_for(0, like=2), draw_for(1, like=0)) == (2, 0)
    with pytest.raises(InputError, match=r"with seed=1 only at optimizer\.max_lr=0\.0"):
        draw_for(1, like=2)


def test_fresh_seeds_of_one_draw_may_go_on_at_another_rate(draw_for):
    assert draw_for(100_000, like=0) == draw_for(100_001, like=0) == 2
