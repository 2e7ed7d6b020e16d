import math
import statistics

import pytest

from search_spaces.errors import InputError
from search_spaces.files.loading import load_sweep
from search_spaces.search.adaptive import Performance, propose, pruning_thresholds, wave_of
from search_spaces.search.draws import draw
from search_spaces.settings.task_description import PROPORTION, Metric

RATE = "optimizer.max_lr"


def adaptive(*sets):
    return load_sweep("arch_compare", sets=["search.sampler=tpe", *sets])


def outcome(values):
    """Best at a rate of 1e-2, and diverging just above, after a fine start."""
    if values[RATE] > 0.04:
        return Performance(PROPORTION, {250: 1.0}, diverged=True)
    return Performance(PROPORTION, {250: -abs(math.log10(values[RATE]) + 2), 500: -9})


def test_tpe_homes_in_on_the_best_score_and_shuns_divergence():
    sweep = adaptive()
    draws = draw(sweep)
    assert draws == draw(load_sweep("arch_compare"))[:5]
    while len(draws) < 31:
        arguments = sweep.search, 0, draws, [[outcome(each)] for each in draws]
        wave = propose(*arguments)
        assert wave == propose(*arguments)
        draws += wave
    assert len({str(each) for each in draws}) == 31
    # Random draws would miss by a whole decade, in the median.
    assert statistics.median(abs(math.log10(each[RATE]) + 2) for each in draws[15:]) < 0.5


def test_waves_follow_the_startup_draws():
    search = adaptive("search.startup_draws=3").search
    assert [wave_of(search, index).start for index in range(8)] == [0, 0, 0, 3, 3, 5, 5, 7]


def test_the_bar_at_a_rung_is_the_median_of_those_that_reached_it():
    sweep = adaptive("search.pruner=asha", "search.grace_steps=400")
    earlier = [
        Performance(PROPORTION, {500: 0.9, 1000: 0.6}),
        Performance(PROPORTION, {500: 0.7, 1000: 0.8}),
        Performance(PROPORTION, {500: 0.5}),
    ]
    assert pruning_thresholds(sweep.search, sweep.schedule, earlier) == {500: 0.7, 1000: 0.9}
    assert pruning_thresholds(adaptive().search, sweep.schedule, earlier) == {}


def test_a_loss_counts_by_its_lowest_value_and_the_worse_half_is_pruned():
    sweep = adaptive("search.pruner=asha", "search.grace_steps=2000")
    curves = [{250: math.nan, 500: best, 2000: 9} for best in (4, 1, 3, 2)]
    earlier = [Performance(Metric(), curve) for curve in curves]
    threshold = pruning_thresholds(sweep.search, sweep.schedule, earlier)[2000]
    assert [each.best() >= threshold for each in earlier] == [False, True, False, True]
    assert earlier[0].best(until=250) == -math.inf


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        (["search.sampler=sobol", "search.pruner=asha"], "only an adaptive search"),
        (["search.probe=flip"], "Add it to `probes`"),
        (["search.probe=iwl", "search.metric=choice_accuracy"], "has no choice_accuracy"),
    ],
)
def test_an_objective_that_cannot_work_is_refused(sets, message):
    with pytest.raises(InputError, match=message):
        adaptive(*sets)
