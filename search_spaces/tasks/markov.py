"""A finite mixture of Markov chains, after Park et al. (2024)."""

from collections.abc import Mapping
from typing import Any

from search_spaces.settings.constraints import Conflicts
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import Metric, ProbeDescription
from search_spaces.tasks.pooled import describe_pooled, pool_conflicts

UNIGRAM_RETRIEVAL, BIGRAM_RETRIEVAL = "unigram_retrieval", "bigram_retrieval"
UNIGRAM_INFERENCE, BIGRAM_INFERENCE = "unigram_inference", "bigram_inference"
TRUE_CHAIN, KL_TO_CHAIN = "true_chain", "kl_to_chain"
TRUE_CHAIN_CONTEXT = 400  # states, as in Park et al. (2024)
RANGES = {"states": (2, 256), "length": (2, 4096)}

OPTION_MEANINGS = {
    "states": "The states of each chain.",
    "length": "The length of each sequence.",
    "pool": "How many chains training draws from. A larger pool holds every smaller one.",
    "seed": "Seeds the pool and the probes.",
}

DESCRIPTION = describe_pooled(
    options={"states": 10, "length": 512, "pool": 128, "seed": 0},
    counts=("states", "length", "pool", "seed"),
    members="chains",
    loss="cross-entropy",
    distance="KL divergence from",
    predictors={
        name: name.replace("_", " ")
        for name in (UNIGRAM_RETRIEVAL, BIGRAM_RETRIEVAL, UNIGRAM_INFERENCE, BIGRAM_INFERENCE)
    },
    memoryless=(UNIGRAM_INFERENCE, BIGRAM_INFERENCE),
    position_title="transitions seen",
    explanation="Each sequence is a walk on one Markov chain, and the model predicts each next "
    "state. In-context learning (ICL) is the loss on fresh chains, and in-weights learning (IWL) "
    "that on the pool of chains that training uses. The predictors count the context's states "
    "(unigram) or its transitions (bigram), and either weigh the pool's chains by those counts "
    "(retrieval) or predict from the counts alone (inference). Only a loss below inference's on "
    "the pool's chains shows memory.",
    probes={
        TRUE_CHAIN: ProbeDescription(
            title="Distance to a fresh chain",
            metrics=(KL_TO_CHAIN,),
            optional=True,
            explanation="true_chain compares the model's prediction with the chain's own "
            f"probabilities, after {TRUE_CHAIN_CONTEXT} states or as many as a walk has.",
        )
    },
    metrics={KL_TO_CHAIN: Metric(title="KL divergence to the true chain")},
)


def conflicts(sweep: Sweep, run: Mapping[str, Any]) -> Conflicts:
    yield from pool_conflicts(run, **RANGES)
