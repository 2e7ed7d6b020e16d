"""A digest lets rounding pass, and nothing else."""

import jax
import numpy as np
import pytest

from trainers.checks.digest import agree, digest

RANDOM = np.random.RandomState(0)


@pytest.mark.parametrize("size", [1, 7, 1_200_000])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_rounding_passes_and_one_changed_value_does_not(size, scale):
    values = (scale * RANDOM.normal(size=size)).astype(np.float32)
    before = digest(values)
    assert agree(before, digest(values * np.float32(1 + 2e-6)))
    assert agree(before, digest(values * RANDOM.uniform(1 - 2e-6, 1 + 2e-6, size)))
    values[-1] += 0.05 * scale
    assert not agree(before, digest(values))


def test_order_shape_whole_numbers_keys_and_what_is_not_finite_count():
    values, whole = RANDOM.normal(size=64), np.arange(10**9, 10**9 + 64)
    trees = [
        (),
        values,
        np.roll(values, 32),
        values.reshape(8, 8),
        (values, values),
        np.r_[values[:-1], np.nan],
        np.r_[values[:-1], np.inf],
        np.r_[values[:-1], 0],
        np.zeros(0),
        whole,
        whole + (whole == 10**9),
        jax.random.key(0),
        jax.random.key(1),
        values.astype(jax.numpy.bfloat16) * 2,
    ]
    digests = list(map(digest, trees))
    assert [[agree(a, b) for a in digests] for b in digests] == np.eye(len(trees)).tolist()
