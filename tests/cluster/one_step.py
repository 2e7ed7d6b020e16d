"""One step of the paper's model. Usage: one_step OUT KERNELS DEVICES [PROCESSES RANK PORT]"""

import dataclasses
import math
import re
import sys

import jax
import numpy as np
from flax.traverse_util import flatten_dict
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from search_spaces.settings.run import RunSettings
from tests.trainers.short_runs import few_shot
from trainers.kernels import PLAIN
from trainers.step import Program, loss_and_gradients, state_shapes, training_batch
from trainers.tasks.few_shot.sources.source import Images
from trainers.transfer import BATCH_AXIS

out, kernels, devices, *peers = sys.argv[1:]
jax.config.update("jax_num_cpu_devices", int(devices))
# In float32, rounding puts one of a million ReLU inputs on the other side of zero on some
# processors, and that one unit moves the gradients before it by more than the bounds.
jax.config.update("jax_enable_x64", True)
if peers:
    address = f"127.0.0.1:{peers[2]}"
    jax.distributed.initialize(
        address,
        *map(int, peers[:2]),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
mesh = Mesh(np.array(jax.devices()), (BATCH_AXIS,))

random = np.random.RandomState(0)
pixels = random.randint(256, size=(30, 105, 105, 1), dtype=np.uint8)
data = {"classes": 8, "holdout_classes": 2, "context": 2, "burst": 1}
run = RunSettings(data=data, model={"depth": 2}, batch_size=16)
task = few_shot(run, Images("", np.full(10, 3), pixels, pixels))
dataset = task.arrays()
program = Program.of(run, task, mesh if mesh.size > 1 else None)
program = dataclasses.replace(program, precision="float64", kernels=kernels)
shapes = state_shapes(program, run)
state = jax.tree.map(lambda s: random.normal(0, 0.2, s.shape).astype(s.dtype), shapes)


def step(state, dataset):
    batch = training_batch(program, dataset, 0, 1)
    scores, gradients, statistics = loss_and_gradients(program, state, dataset, batch)
    return {"loss": scores["loss"].mean(), "gradients": gradients, "statistics": statistics}


everywhere = NamedSharding(mesh, PartitionSpec())
inputs = jax.tree.map(
    lambda x: jax.make_array_from_process_local_data(everywhere, x), (state, dataset)
)
compiled = jax.jit(step, out_shardings=everywhere).lower(*inputs).compile()
assert ("all-reduce" in compiled.as_text()) == (mesh.size > 1)
# No device gathers even the last group's activations. The plain pooling's gradient does.
for shape in re.findall(r"\[([\d,]+)\]\S* all-(?:gather|to-all)", compiled.as_text()):
    assert kernels == PLAIN or math.prod(map(int, shape.split(","))) < 4 * 4 * 64 * 48, shape
np.savez(out, **flatten_dict(jax.device_get(compiled(*inputs)), sep="/"))
