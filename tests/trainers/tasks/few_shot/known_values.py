"""What the paper's three models compute from seeded weights and inputs.

`python -m tests.trainers.tasks.few_shot.known_values` writes the file anew. That is right only if
weights were renamed, and only where the comparison with the authors' values runs and passes.
"""

import dataclasses
import json
import math
import zlib
from pathlib import Path

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from search_spaces.settings.run import RunSettings
from tests.trainers.short_runs import few_shot
from trainers.kernels import PLAIN
from trainers.optimizer import Hyperparameters
from trainers.step import Program, initial_state, loss_and_gradients
from trainers.tasks.few_shot.sequences import Sequences

FILE = Path(__file__).with_suffix(".json")
# The three share their encoder, which is slow to compile.
ITEMS = {
    "transformer": {"data.image_size": 35},
    "lstm": {"data.features": 6},
    "rnn": {"data.features": 6},
}


def two_layers(arch, changes=None):
    settings = {"model.arch": arch, "model.depth": 2, "data.labels": 32}
    return RunSettings.from_dotted(settings | (changes or {}))


def _shapes(program, run):
    return jax.eval_shape(lambda: initial_state(program, Hyperparameters.of(run)))


def weight_shapes(run):
    params = _shapes(Program.of(run, few_shot(run)), run).params
    return {name: leaf.shape for name, leaf in flatten_dict(params, sep="/").items()}


def forward_and_backward(run, weights, items, labels, kernels, dtype):
    """The logits, the loss and the gradients by name, in training mode."""
    program = Program.of(run, few_shot(run))
    program = dataclasses.replace(program, precision=dtype.__name__, kernels=kernels)
    shapes = _shapes(program, run)
    state = shapes._replace(
        batch_stats=jax.tree.map(lambda s: np.zeros(s.shape, s.dtype), shapes.batch_stats)
    )

    @jax.jit
    def compute(params, items, labels):
        trained = state._replace(params=params)
        logits, _ = program.apply(trained, items, labels, training=True, mutable=["batch_stats"])
        batch = (items, labels), Sequences(labels, labels, labels)
        return logits, *loss_and_gradients(program, trained, (), batch)

    params = unflatten_dict({name: dtype(each) for name, each in weights.items()}, "/")
    logits, scores, gradients, _ = jax.device_get(compute(params, dtype(items), labels))
    return logits, scores["loss"].mean(), flatten_dict(gradients, sep="/")


def on_seeded_inputs(arch, kernels, dtype):
    """For each gradient: its length, and its component along a seeded direction."""
    run = two_layers(arch, ITEMS[arch] | {"data.labels": 5})
    weights = {name: _weights(name, shape) for name, shape in weight_shapes(run).items()}
    items = _random("items").uniform(size=(2, 9, *few_shot(run).item_shape))
    labels = _random("labels").randint(5, size=(2, 9))
    logits, loss, gradients = forward_and_backward(run, weights, items, labels, kernels, dtype)
    found = {"logits": logits.ravel(), "loss": [loss]}
    for name, gradient in gradients.items():
        direction = _random(f"along {name}").normal(size=gradient.shape)
        found[name] = np.linalg.norm(np.float64(gradient)), (gradient * direction).sum()
    return {name: [float(f"{value:.9g}") for value in values] for name, values in found.items()}


def _random(name):
    return np.random.RandomState(zlib.crc32(name.encode()))


def _weights(name, shape):
    """No scale is 1 and no bias is 0, since that would hide a weight that is not read."""
    normal = _random(name).normal(size=shape)
    if name.endswith("scale"):
        return 1 + 0.3 * normal
    inputs = shape["/layers/" in name : -1]
    return normal / math.sqrt(math.prod(inputs)) if inputs else 0.3 * normal


if __name__ == "__main__":
    with jax.enable_x64():
        known = {arch: on_seeded_inputs(arch, PLAIN, np.float64) for arch in ITEMS}
    blocks = (
        f' "{arch}": {{\n' + ",\n".join(f'  "{k}": {json.dumps(v)}' for k, v in values.items())
        for arch, values in known.items()
    )
    FILE.write_text("{\n" + "\n },\n".join(blocks) + "\n }\n}\n")
