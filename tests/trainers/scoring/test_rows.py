"""Standard errors against the real spread of repeated probes."""

import math

import numpy as np
import pytest
from scipy import stats

from trainers.scoring.rows import standard_error


def pairs(rng, classes, size):
    first = rng.integers(classes, size=size)
    return np.column_stack([first, (first + rng.integers(1, classes, size=size)) % classes])


def test_independent_sequences_give_the_usual_error():
    scores = np.random.default_rng(0).exponential(size=50)
    assert standard_error(scores) == pytest.approx((stats.sem(scores), 50))
    assert standard_error(scores, np.arange(50)[:, None]) == pytest.approx((stats.sem(scores), 50))


def test_equal_clusters_give_the_error_of_their_means():
    means, units = np.array([0.1, 0.9, 0.4, 0.7]), np.array([70, 3, 12, 5]).repeat(25)[:, None]
    for listed in (units, units.repeat(2, axis=1)):  # a class and its rotation are one unit
        error, count = standard_error(means.repeat(25), listed)
        assert (error, count) == pytest.approx((stats.sem(means), 4))


@pytest.mark.parametrize(("classes", "spread"), [(23, 0.15), (23, 0), (1600, 0.15)])
def test_the_error_matches_the_spread_over_fresh_classes(classes, spread):
    rng, means, errors = np.random.default_rng(0), [], []
    for _ in range(400):
        ease, units = 0.7 + spread * rng.uniform(-2, 2, classes), pairs(rng, classes, 1024)
        scores = (rng.random(1024) < ease[units].mean(axis=1)).astype(np.float32)
        means.append(scores.mean())
        errors.append(standard_error(scores, units)[0])
    assert 0.92 < math.hypot(*errors) / 20 / np.std(means, ddof=1) < 1.2


def test_a_unit_that_is_in_every_sequence_makes_them_one_draw():
    scores = np.array([0.0, 1, 1, 1])
    assert standard_error(scores, np.tile([0, 1], (4, 1))) == pytest.approx((0.5, 2))


@pytest.mark.filterwarnings("error")
def test_equal_scores_have_no_error_and_an_infinite_one_has_an_unknown_error():
    units = pairs(np.random.default_rng(0), 5, 40)
    assert standard_error(np.ones(40), units) == (0, 5)
    assert math.isnan(standard_error(np.r_[np.ones(39), np.inf], units)[0])
