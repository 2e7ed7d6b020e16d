import functools
import json

import jax
import numpy as np

from orchestrator.reopen.run_probes import ProblemProbes, RunProbes
from orchestrator.reopen.trained_model import TrainedModel
from search_spaces.files.loading import load_sweep
from search_spaces.settings.run import RunSettings
from search_spaces.user_code.importing import UserCode
from trainers.inspection import Passes
from trainers.step import Program, state_shapes
from trainers.tasks import data_class

SMALL = {"eval_sequences": 6, "model.width": 8, "model.heads": 2, "model.depth": 3}
FEW_SHOT = {"data.classes": 40, "data.labels": 5, "data.features": 3, "data.context": 4}


@functools.cache
def random_model(*sets, task="few_shot"):
    """As `load_model` would give it, but with no weight at 0 or 1."""
    given = SMALL | (FEW_SHOT if task == "few_shot" else {"task.name": task})
    sweep = load_sweep(json.dumps(given), sets=sets)
    run, random = RunSettings.from_dotted(sweep.cells()[0]), np.random.RandomState(0)
    data = data_class(task).open(sweep.source).for_training([run])
    probes = RunProbes(ProblemProbes(sweep, run, data), run)
    like = state_shapes(Program.of(run, probes.task), run)
    params = jax.tree.map(lambda leaf: np.float32(random.normal(0, 0.5, leaf.shape)), like.params)
    state = jax.tree.map(lambda leaf: np.ones(leaf.shape, leaf.dtype), like)._replace(params=params)
    return TrainedModel(run, state, probes, Passes(), UserCode({}), "a run")
