from hypothesis import given
from hypothesis import strategies as st

from orchestrator.driver.packing import makespan, training_order


@given(st.lists(st.tuples(st.floats(0, 100), st.integers(0, 5)), min_size=1), st.integers(1, 9))
def test_an_early_result_never_costs_a_long_tail(packs, slots):
    costs, cells = zip(*packs, strict=True)
    order = training_order(costs, cells, slots)
    assert sorted(order) == list(range(len(packs)))
    longest_first = makespan(sorted(costs, reverse=True), slots)
    assert makespan([costs[pack] for pack in order], slots) <= 1.0301 * longest_first


def test_one_long_run_starts_at_once_and_cheap_cells_beside_it():
    costs, cells = [3, 3, 1, 1, 2, 2, 20], "bbaaccd"
    assert "".join(cells[pack] for pack in training_order(costs, cells, 2)) == "daaccbb"
