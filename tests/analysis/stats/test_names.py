import ast
from pathlib import Path

import analysis.stats
from search_spaces.settings.run import BUILT_IN_TASKS
from search_spaces.settings.task_description import LOSS, TRAIN
from search_spaces.tasks.lookup import describe_built_in


def test_the_statistics_know_no_probe_metric_or_predictor_by_name():
    tasks = list(map(describe_built_in, BUILT_IN_TASKS))
    names = {name for task in tasks for name in (*task.probes, *task.metrics, *task.predictors)}
    for path in Path(analysis.stats.__file__).parent.glob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text()))
        literals = {node.value for node in nodes if isinstance(node, ast.Constant)}
        assert not literals & names - {TRAIN, LOSS}, path
