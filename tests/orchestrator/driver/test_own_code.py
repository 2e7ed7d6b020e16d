"""Sweeps of a user's code, one after another in one process."""

from orchestrator.driver.ledger import parameter_count
from search_spaces.settings.run import RunSettings
from search_spaces.user_code.importing import UserCode
from tests.orchestrator.second_task.level_task import Level
from trainers.pack import Pack
from trainers.problem import Problem
from trainers.task_data import TaskData

MODEL = """
import flax.linen as nn

class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        return x + self.param("shift", nn.initializers.ones, {size}).sum()
"""


def test_an_edited_architecture_is_counted_and_compiled_as_it_is_now():
    run = RunSettings.from_dotted({"task.name": "regression", "model.arch": "edited:Net"})
    problem, counts = Problem(Level(), (), {}, Level.description), []
    for size in (1, 3):
        with UserCode({"edited.py": MODEL.format(size=size)}).importable():
            counts.append(parameter_count(run, TaskData()))
            [state] = Pack([run], problem).states
        assert state.params["backbone"]["shift"].shape == (size,)
    assert counts[1] == counts[0] + 2
