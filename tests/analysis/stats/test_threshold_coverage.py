"""Simulated runs with a known threshold. `pytest -s -m slow` prints the docs' figures.

Places run from 0 to 1. `scale` is the logistic's: 10% to 90% takes 4.4 times that.
"""

import numpy as np
import pytest
from scipy.special import expit

from analysis.stats.thresholds import estimate
from search_spaces.search.boundary import next_values
from search_spaces.search.draws import Axis

AXIS = Axis(0, 1, log=False)


def grid(values, seeds, bound_to_seed=False):
    """If `bound_to_seed`, each seed has a sharp threshold of its own: the worst case."""

    def runs(rng, chance):
        places, seed = np.linspace(0, 1, values).repeat(seeds), np.tile(np.arange(seeds), values)
        luck = rng.random(len(places))
        if bound_to_seed:
            return places, luck[seed] < chance(places), seed
        return places, luck < chance(places), seed if seeds > 1 else np.arange(values)

    return runs


def search(draws, at_once=2):
    def runs(rng, chance):
        places, succeeded, wave = [], [], np.linspace(0, 1, 5)
        while True:
            places += list(wave)
            succeeded += list(rng.random(len(wave)) < chance(np.array(wave)))
            if len(places) == draws:
                return places, succeeded, range(draws)
            wave = next_values(AXIS, places, succeeded, min(at_once, draws - len(places)))

    return runs


def measure(name, design, scale, sets):
    """A set without an interval counts as a miss, and as the whole range wide."""
    rng, covered, widths = np.random.default_rng(0), 0, []
    for truth in rng.uniform(0.2, 0.8, sets):
        found = estimate(AXIS, *design(rng, lambda x, truth=truth: expit((x - truth) / scale)))
        low, high = (0, 1) if found.estimate is None else (found.low, found.high)
        covered += found.estimate is not None and low <= truth <= high
        widths.append(min(high, 1) - max(low, 0))
    print(f"\n{name}, {scale=}: covered {covered / sets:.1%}, median width {np.median(widths):.3f}")
    return covered / sets, np.median(widths)


@pytest.mark.parametrize("sets", [60, pytest.param(400, marks=pytest.mark.slow)])
@pytest.mark.parametrize("scale", [0.01, 0.03, 0.06])
def test_a_grids_interval_covers_the_threshold(scale, sets):
    assert measure("8 values, 3 seeds", grid(8, 3), scale, sets)[0] >= 0.9
    assert measure("12 values, 3 bound seeds", grid(12, 3, True), scale, sets)[0] >= 0.9


@pytest.mark.parametrize(
    ("scale", "sets"),
    [(0.01, 10), *(pytest.param(each, 100, marks=pytest.mark.slow) for each in (0.01, 0.03, 0.06))],
)
def test_a_search_covers_it_and_needs_half_the_runs_of_a_grid_unless_it_is_gradual(scale, sets):
    coverage, width = measure("search of 32", search(32), scale, sets)
    grid_coverage, of_as_many = measure("grid of 32", grid(32, 1), scale, sets)
    of_twice_as_many = measure("grid of 64", grid(64, 1), scale, sets)[1]
    assert min(coverage, grid_coverage) >= 0.9
    assert width <= (of_twice_as_many if scale <= 0.03 else of_as_many)


def test_a_large_wave_spreads_over_where_the_threshold_may_be():
    wave = next_values(AXIS, [0, 0.25, 0.5, 0.75, 1] * 3, [False, False, True, True, True] * 3, 8)
    assert len(set(wave)) >= 5
    assert 0.2 < min(wave) < 0.35 < 0.4 < max(wave) < 0.55


def test_a_search_without_a_crossing_tries_the_ends():
    assert sorted(next_values(AXIS, [0.2, 0.4, 0.6, 0.8], [False] * 4, 2)) == pytest.approx(
        [0, 1], abs=0.11
    )
