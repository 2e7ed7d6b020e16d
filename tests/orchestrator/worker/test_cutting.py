import itertools
import operator
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.worker.cutting import cut_for_devices, cut_to_fit
from trainers.pack import runs_to_a_batch

SEED = operator.attrgetter("seed")


def in_rows(*lengths):
    return [
        SimpleNamespace(seed=seed, draw=draw)
        for seed, length in enumerate(lengths)
        for draw in range(length)
    ]


def programs(packs):
    return sorted((len(pack), runs_to_a_batch(pack)) for pack in packs)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=5), st.integers(1, 20))
def test_each_run_is_in_one_pack_and_a_limit_is_kept(lengths, size):
    runs = in_rows(*lengths)
    fitted, spread = cut_to_fit(runs, size, SEED), cut_for_devices(runs, size, SEED)
    assert max(map(len, fitted)) <= size
    for packs in (fitted, spread):
        assert all(packs)
        assert sorted(map(id, itertools.chain(*packs))) == sorted(map(id, runs))


@pytest.mark.parametrize("at_most", range(4, 46))
def test_packs_that_are_cut_for_memory_have_a_batch_for_each_seed(at_most):
    for size, sharing in programs(cut_to_fit(in_rows(15, 15, 15), at_most, SEED)):
        assert sharing == min(size, 15) >= min(at_most // 2, 15)


@pytest.mark.parametrize(
    ("about", "expected"),
    [
        (45, [(45, 15)]),
        (23, [(21, 7), (24, 8)]),
        (15, [(15, 15)] * 3),
        (12, [(9, 3), (12, 4), (12, 4), (12, 4)]),
        (6, [(7, 7)] * 3 + [(8, 8)] * 3),
        (3, [(3, 3)] * 15),
    ],
)
def test_three_seeds_of_fifteen_draws_share_batches_on_any_number_of_devices(about, expected):
    assert programs(cut_for_devices(in_rows(15, 15, 15), about, SEED)) == expected


@pytest.mark.parametrize("cut", [cut_to_fit, cut_for_devices])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ((1, 1, 1), [(3, 1)]),
        ((1, 2, 1), [(4, 1)]),
        ((5, 5, 15), [(25, 5)]),
        ((15, 14, 15), [(14, 14), (30, 15)]),
    ],
)
def test_seeds_part_only_if_that_saves_many_batches(cut, rows, expected):
    assert programs(cut(in_rows(*rows), 100, SEED)) == expected
