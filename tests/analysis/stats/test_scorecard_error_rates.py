"""How often a scorecard ranks equal models apart, over simulated scorecards.

`pytest -s -m slow` prints the rates of the docs.
"""

from collections import Counter

import numpy as np
import pytest

from analysis.stats.levels import Levels
from analysis.stats.scored_runs import Cell, Curve, ScoredRun
from analysis.stats.standings import LEVEL_WITHIN, standing
from search_spaces.files.loading import load_sweep
from search_spaces.tasks.scorecard import TESTS
from tests.analysis.made_up_scorecards import ENDS, LEVELS

pytestmark = pytest.mark.slow
SCORECARDS = 200


def normal(mean, sd):
    """How far of the way from chance to the best predictor each run ends."""
    return lambda rng, count: np.clip(rng.normal(mean, sd, count), 0, 1)


def all_or_nothing(rng, count):
    return normal(0.9, 0.02)(rng, count) * (rng.random(count) < 0.5)


def simulated_cell(rng, test, sweep, arch, shares):
    """Two draws, of which the first is picked. Fresh seeds never saw the pick, so more draws would
    change nothing. Each run meets other sequences, which is noisier than a shared probe."""
    (start, goal), spread, n = ENDS[test], LEVELS[test][2], sweep.schedule.eval_sequences
    truths = start + (goal - start) * np.r_[1, 0, shares(rng, sweep.search.confirm)]
    values = rng.normal(truths, spread / np.sqrt(n)) if spread else rng.binomial(n, truths) / n
    errors = (spread or np.sqrt(values * (1 - values))) * np.ones_like(values) / np.sqrt(n)
    steps, scores = sweep.schedule.steps, (sweep.claims[0].of.score, sweep.task.picking)
    runs = []
    for place, (value, error) in enumerate(zip(values, errors, strict=True)):
        curve = Curve(np.array([steps]), np.array([value]), np.array([error]), n, None)
        row = sweep.fixed | {"run_id": f"{arch}{place}", "status": "finished", "steps": steps}
        row |= {"seed": max(place, 1), "draw": int(place == 1), "confirms": place > 1}
        levels = dict.fromkeys(scores, Levels(start, start, goal))
        runs.append(ScoredRun(row | {"data.classes": 1600}, dict.fromkeys(scores, curve), levels))
    return Cell({"model.arch": arch}, runs[:2], {1: 2}, 0, runs[2:])


def ranks(newcomer, baseline, baselines=1):
    """For each simulated scorecard, a row for each test with a rank for each baseline."""
    rng = np.random.default_rng(0)
    sweeps = {test: load_sweep(f"scorecard_{test}") for test in TESTS}

    def on(test, sweep):
        ours = simulated_cell(rng, test, sweep, "ours", newcomer)
        margin = LEVEL_WITHIN * abs(ENDS[test][1] - ENDS[test][0])
        others = (simulated_cell(rng, test, sweep, "theirs", baseline) for _ in range(baselines))
        return [standing(sweep, sweep.claims[0].of, ours, each, margin).rank for each in others]

    return np.array([[on(*each) for each in sweeps.items()] for _ in range(SCORECARDS)])


@pytest.mark.parametrize(
    "shares",
    [normal(0.6, 0.02), normal(0.6, 0.15), all_or_nothing],
    ids=["steady", "noisy", "all or nothing"],
)
def test_a_copy_of_a_baseline_is_rarely_ahead_or_behind_on_any_test(shares):
    apart = np.isin(ranks(shares, shares, baselines=5), ["ahead", "behind"])
    of_one, of_any = apart.any(axis=1).mean(), apart.any(axis=(1, 2)).mean()
    print(f"\nagainst one equal baseline: {of_one:.1%}; any of five equal ones: {of_any:.1%}")
    assert of_one < 0.05


@pytest.mark.parametrize(
    ("gap", "sd", "expected", "least", "most"),
    [
        (0, 0.02, "level", 0.5, 1),
        (LEVEL_WITHIN * 1.01, 0.05, "level", 0, 0.025),
        (0.3, 0.05, "ahead", 0.8, 1),
        (0.3, 0.15, "behind", 0, 0),
    ],
)
def test_how_often_a_true_rank_is_found(gap, sd, expected, least, most):
    found = Counter(ranks(normal(0.5 + gap, sd), normal(0.5, sd)).flat)
    shares = {str(rank): count / found.total() for rank, count in found.items()}
    print(f"\n{gap=} {sd=}: {shares}")
    assert least <= shares.get(expected, 0) <= most
