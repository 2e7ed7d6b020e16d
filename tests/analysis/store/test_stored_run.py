import pyarrow as pa

from analysis.store.layout import METRICS_SCHEMA
from analysis.store.stored_run import StoredRun
from search_spaces.tasks.few_shot.description import DESCRIPTION


def test_a_search_does_not_credit_a_run_with_its_parents_score():
    score = DESCRIPTION.picking
    curve = {100: 0.99, 110: 0.7, 120: 0.6}
    rows = [score._asdict() | {"step": step, "value": value} for step, value in curve.items()]
    stored = StoredRun(pa.Table.from_pylist(rows, METRICS_SCHEMA), None)
    assert stored.performance(DESCRIPTION, score, first_step=100).best() == 0.7
    assert stored.performance(DESCRIPTION, score, first_step=0).best() == 0.99
