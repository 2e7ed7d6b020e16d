"""The options, probes and predictors of the regression task."""

from search_spaces.tasks.pooled import describe_pooled

RIDGE, DMMSE = "ridge", "dmmse"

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
