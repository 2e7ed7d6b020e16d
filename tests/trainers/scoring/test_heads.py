import pytest

from search_spaces.settings.run import RunSettings
from search_spaces.settings.schedule import Schedule
from tests.trainers.short_runs import SMALL, few_shot
from trainers.pack import Pack
from trainers.problem import Problem


def test_each_run_of_a_pack_gets_its_own_heads():
    runs = [RunSettings.from_dotted(SMALL | {"model.depth": 1, "seed": seed}) for seed in (0, 1)]
    problem = Problem.build(few_shot(runs[0]), Schedule(eval_sequences=130))

    first, second = Pack(runs, problem).score_heads(ablations=True)

    [alone] = Pack(runs[1:], problem).score_heads(ablations=True)
    assert second == [pytest.approx(row, abs=1e-6) for row in alone]
    assert first[0].icl_without != second[0].icl_without
