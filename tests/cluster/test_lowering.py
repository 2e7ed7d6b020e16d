"""The training step becomes a program for a TPU and for a GPU. Neither is here to run it."""

import dataclasses
import re

import jax
import numpy as np
import pytest

from search_spaces.settings.run import BUILT_IN_TASKS, DEFAULT_TASK, RunSettings
from tests.trainers.short_runs import EACH_ARCHITECTURE, ON_IMAGES, SMALL, few_shot
from trainers.kernels import ACCELERATOR
from trainers.optimizer import Hyperparameters
from trainers.pack import training_loop
from trainers.step import Program, state_shapes
from trainers.task_data import TaskData
from trainers.tasks import task_of
from trainers.tasks.few_shot.sources.source import Images

PIXELS = np.zeros((30, 105, 105, 1), np.uint8)


def lower(settings, source=None, pack=2):
    """As a pack compiles it. `export` refuses callbacks and the kernels of one platform."""
    run = RunSettings.from_dotted(settings | {"model.depth": 1})
    task = few_shot(run, source) if run.task.name == DEFAULT_TASK else task_of(run, TaskData())
    program = dataclasses.replace(Program.of(run, task), kernels=ACCELERATOR)
    step = training_loop(program, pack if pack > 1 else None)
    own = state_shapes(program, run), jax.eval_shape(lambda: Hyperparameters.of(run))
    if pack > 1:
        own = jax.tree.map(lambda x: jax.ShapeDtypeStruct((pack, *x.shape), x.dtype), own)
    export = jax.export.export(jax.jit(step), platforms=["tpu", "cuda"])
    module = export(*own, jax.eval_shape(task.arrays), 1).mlir_module()
    assert "xf64>" not in module  # a TPU would emulate it
    assert "stablehlo.scatter" not in module  # a GPU repeats one only at a price
    return module


@pytest.mark.parametrize("arch", EACH_ARCHITECTURE)
def test_a_pack_of_each_architecture(arch):
    assert "stablehlo.dot_general" in lower(SMALL | {"model.arch": arch})


@pytest.mark.parametrize("task", sorted({*BUILT_IN_TASKS} - {DEFAULT_TASK}))
def test_a_pack_of_each_other_task(task):
    assert "stablehlo.dot_general" in lower({"task.name": task, "model.arch": "rnn"})


def test_labels_that_are_spelled_or_novel():
    assert "stablehlo.dot_general" in lower(SMALL | {"data.label_tokens": 2}, pack=1)
    assert "stablehlo.dot_general" in lower(
        SMALL | {"data.novel_labels": 2, "model.tie_labels": True}, pack=1
    )


def test_a_pack_on_images_in_bfloat16_has_one_wide_product_for_its_stems():
    images = Images("", np.full(10, 3), PIXELS, PIXELS)
    module = lower(SMALL | ON_IMAGES | {"data.features": None, "precision": "bfloat16"}, images)
    assert "stablehlo.convolution" not in module
    # Both runs' kernels, times patches that have no axis of runs.
    operands = "tensor<1x2x53x64x56xbf16>, tensor<1x53x56x53x40xbf16>"
    assert re.search(f"dot_general.*{operands}", module)
