"""Linear regression in context, after Raventós et al. (2023)."""

from collections.abc import Mapping
from typing import Any

from search_spaces.settings.constraints import Conflicts
from search_spaces.settings.sweep import Sweep
from search_spaces.tasks.pooled import describe_pooled, pool_conflicts

RIDGE, DMMSE = "ridge", "dmmse"

OPTION_MEANINGS = {
    "dimensions": "The size of each input x.",
    "context": "The pairs of an input and its value in each sequence.",
    "noise": "The standard deviation of the noise on each value.",
    "pool": "How many functions training draws from. A larger pool holds every smaller one.",
    "seed": "Seeds the pool and the probes.",
}

DESCRIPTION = describe_pooled(
    options={"dimensions": 8, "context": 16, "noise": 0.5, "pool": 1024, "seed": 0},
    counts=("dimensions", "context", "pool", "seed"),
    members="functions",
    loss="squared error per dimension",
    distance="squared distance to",
    predictors={RIDGE: "ridge", DMMSE: "dMMSE"},
    memoryless=(RIDGE,),
    position_title="pairs seen",
    explanation="Each sequence holds noisy values of one linear function, and the model predicts "
    "each value from the pairs before it. In-context learning (ICL) is the loss on fresh "
    "functions, and in-weights learning (IWL) that on the pool of functions that training uses. "
    "Ridge regression is the best predictor for fresh functions, and dMMSE, the posterior mean "
    "over the pool, for the pool's. Only a loss below ridge's on the pool's functions shows "
    "memory.",
)


def conflicts(sweep: Sweep, run: Mapping[str, Any]) -> Conflicts:
    yield from pool_conflicts(run, dimensions=(1, 1024), context=(1, 1024), noise=(0, 1000))
