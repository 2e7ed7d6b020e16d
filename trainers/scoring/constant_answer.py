"""What the best answer that ignores its sequence scores, on sequences that a user made."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from search_spaces.settings.run import ModelSettings
from search_spaces.settings.task_description import LOSS
from trainers import numerics
from trainers.models.network import Network
from trainers.scoring.lineage import Shown
from trainers.task import Arrays, Probe, Scores, Sequences, Task

_MODEL = ModelSettings(depth=1, width=8, heads=1)  # only the shape of its outputs is read
_ITERATIONS = 200
_SAMPLING = 0.1  # the share by which a probe's level may miss its distribution's


def best_constant_scores(
    task: Task,
    arrays: Arrays,
    probe: Probe,
    inputs: Shown,
    built_in: Callable[[str], tuple[Probe, Shown] | None],
) -> Mapping[str, float]:
    """By metric. `built_in` gives one of the task's probes, with its inputs."""
    if (given := task.constant_scores(probe.sequences)) is not None:
        return given
    found, metrics = _fitted(task, arrays, probe, inputs), task.description.metrics
    name = probe.origin or task.description.icl.probe

    def stricter(scores: Mapping[str, float], by: float) -> dict[str, float]:
        stated = task.chance(name, scores) if scores else {}
        return {
            metric: float(level)
            for metric, level in stated.items()
            if metric in scores
            and metrics[metric].oriented(level - scores[metric]) > by * abs(scores[metric])
        }

    # A task may set chance beyond any constant answer even on its own probe, as where a guess can
    # be copied from the context. That bar is not lowered.
    if (stated := stricter(found, 0)) and (usual := built_in(name)):
        meant = stricter(_fitted(task, arrays, *usual), _SAMPLING)
        found |= {metric: level for metric, level in stated.items() if metric in meant}
    return found


def _fitted(task: Task, arrays: Arrays, probe: Probe, inputs: Shown) -> dict[str, float]:
    """The scores of the one output that has the lowest loss on all the sequences. Empty if none
    with a finite loss is found."""
    from scipy.optimize import minimize  # slow to import

    network = Network(_MODEL, task.token_count)
    init = functools.partial(network.init_with_output, jax.random.key(0), task.predict)
    shape = jax.eval_shape(init, *inputs)[0].shape

    def scored(answer: Array, arrays: Arrays, sequences: Sequences, shown: Any) -> Any:
        outputs = jnp.broadcast_to(answer.reshape(shape[1:]), shape)
        loss = task.score(arrays, sequences, outputs)[LOSS].mean()
        scores: Scores = task.evaluate(arrays, sequences, shown, lambda *_, **__: outputs)
        return loss, {name: jnp.mean(each) for name, each in scores.items()}

    compiled = numerics.jit(jax.value_and_grad(scored, has_aux=True))
    fixed = jax.device_put((arrays, probe.sequences, inputs))

    def loss_and_slope(answer: np.ndarray) -> tuple[float, np.ndarray]:
        (loss, _), slope = compiled(answer.astype(np.float32), *fixed)
        return float(loss), np.asarray(slope, np.float64)

    options = {"maxiter": _ITERATIONS, "gtol": 0, "ftol": 0}  # until float32 shows no gain
    start = np.zeros(int(np.prod(shape[1:])))
    best = minimize(loss_and_slope, start, jac=True, method="L-BFGS-B", options=options).x
    (loss, means), slope = compiled(best.astype(np.float32), *fixed)
    if not (np.isfinite(loss) and np.isfinite(slope).all()):
        return {}
    return {name: float(mean) for name, mean in means.items()}
