import jax
import numpy as np
import pytest

from search_spaces.settings import ModelSettings
from trainers.models.classifier import Classifier
from trainers.optimizer import Hyper, learning_rate, make_optimizer

RANDOM = np.random.RandomState(0)
ITEMS = RANDOM.standard_normal((4, 9, 5)).astype(np.float32)
LABELS = RANDOM.randint(6, size=(4, 9))


@pytest.mark.parametrize("arch", ["transformer", "lstm", "rnn"])
def test_the_querys_label_cannot_affect_the_output(arch):
    model = Classifier(ModelSettings(arch=arch, depth=2, width=8, heads=2), outputs=7)
    shapes = jax.eval_shape(model.init, jax.random.key(0), ITEMS, LABELS)
    weights = jax.tree.map(lambda s: RANDOM.normal(0, 0.4, s.shape).astype(s.dtype), shapes)
    apply = jax.jit(model.apply)

    def with_label_changed(position):
        return apply(weights, ITEMS, np.where(np.arange(9) == position, 6, LABELS))

    logits = apply(weights, ITEMS, LABELS)
    np.testing.assert_array_equal(with_label_changed(8), logits)
    assert (with_label_changed(7) != logits).any()


def test_the_schedule_warms_up_linearly_and_decays_as_a_square_root():
    hyper = Hyper(max_lr=3e-4, warmup_steps=4000.0, seed=0)
    rates = learning_rate(np.array([1, 2000, 4000, 16_000]), hyper)
    np.testing.assert_allclose(rates, [7.5e-8, 1.5e-4, 3e-4, 1.5e-4], rtol=1e-6)


def test_the_first_update_uses_the_rate_of_step_one():
    optimizer = make_optimizer(Hyper(max_lr=0.1, warmup_steps=10.0, seed=0))
    gradient = np.float32([3, -5])
    update, _ = optimizer.update(gradient, optimizer.init(gradient))
    np.testing.assert_allclose(update, [-0.01, 0.01], rtol=1e-4)
