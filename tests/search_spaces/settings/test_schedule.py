"""Every question about the steps of scores and checkpoints gets its answer from one rule."""

import itertools

import pytest

from search_spaces.settings.schedule import Schedule

SCHEDULE = Schedule(eval_every=20, eval_steps=[3, 40, 45], checkpoint_every=25, keep_checkpoints=7)
DUE = [3, 20, 40, 45, 60, 80]


def test_multiples_and_listed_steps_are_due_and_so_is_a_parents_step():
    assert [step for step in range(81) if SCHEDULE.is_due(step)] == DUE
    assert SCHEDULE.is_due(50, first_step=50)
    assert SCHEDULE.last_due(59, first_step=50) == 50


@pytest.mark.parametrize("step", [0, 2, 3, 19, 20, 40, 44, 45, 59])
def test_the_steps_around_one_are_those_that_are_due(step):
    later = [each for each in DUE if each > step]
    assert SCHEDULE.next_due(step) == later[0]
    assert SCHEDULE.last_due(step) == max(set(DUE) - set(later), default=0)
    assert sorted(itertools.chain(*SCHEDULE.due_between(step, 80))) == later


def test_checkpoints_are_saved_at_multiples_and_at_kept_steps():
    assert [step for step in range(1, 51) if SCHEDULE.is_saved(step)] == [7, 25, 50]
    assert [SCHEDULE.next_saved(step) for step in (0, 7, 24, 25)] == [7, 25, 25, 50]
