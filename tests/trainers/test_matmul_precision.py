"""What each product asks of an accelerator. A CPU gives the same values whatever that is."""

import collections
import dataclasses
import functools
import itertools
import re

import jax
import numpy as np
import pytest

from tests.trainers.kernels.test_kernels import IMAGES, programs
from trainers import kernels, numerics
from trainers.step import loss_and_gradients, state_shapes
from trainers.tasks.few_shot.sequences import Sequences

MODELS = {arch: {"model.arch": arch} for arch in ("lstm", "transformer")} | {"images": IMAGES}
CASES = [
    case if case == ("lstm", kernels.CPU) else pytest.param(*case, marks=pytest.mark.slow)
    for case in itertools.product(MODELS, kernels.SUBSTITUTES)
]


def precisions(module):
    """How many products and convolutions of a lowered program ask for each."""
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", module)
    return collections.Counter("highest" if "HIGHEST" in each else "default" for each in products)


@pytest.mark.parametrize(("model", "name"), CASES)
def test_it_reaches_the_gradients_of_each_set_of_kernels(model, name):
    run, _, program = programs(MODELS[model] | {"model.depth": 1}, name)
    state, labels = state_shapes(program, run), np.zeros((4, 5), np.int32)
    items = np.zeros((4, 5, *program.task.item_shape), np.float32)
    batch = (items, labels), Sequences(labels, labels, labels)

    def asked(setting, around):
        chosen = dataclasses.replace(program, matmul_precision=setting)
        with numerics.matmul_precision(around):
            gradients = jax.jit(functools.partial(loss_and_gradients, chosen))
            return precisions(gradients.lower(state, (), batch).as_text())

    assert asked("highest", around="default").keys() == {"highest"}
    usual = asked("default", around="highest")
    assert usual["default"]
    assert usual == asked("default", around="default")  # a kernel may name a precision itself
