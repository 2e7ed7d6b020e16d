"""Multi-query associative recall, after Arora et al. (2023)."""

from collections.abc import Mapping
from typing import Any

from search_spaces.settings.constraints import Conflicts
from search_spaces.settings.run import TASK_OPTIONS
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import (
    LOSS,
    TRAIN,
    Metric,
    ProbeDescription,
    Score,
    TaskDescription,
)
from search_spaces.tasks.pooled import ICL_HOLDOUT, ICL_PICKING, range_conflicts

RECALL_ACCURACY = "recall_accuracy"
CONTEXT_GUESS, ELIMINATION, KEY_LOOKUP = "context_guess", "elimination", "key_lookup"

_VOCABULARY, _LENGTH, _PAIRS = (TASK_OPTIONS + name for name in ("vocabulary", "length", "pairs"))
_METRICS = (RECALL_ACCURACY, LOSS)

OPTION_MEANINGS = {
    "vocabulary": "How many different tokens there are. At least 2 × `pairs` + 2.",
    "length": "The tokens in each sequence. At least 4 × `pairs`.",
    "pairs": "The pairs of a key and a value in each sequence. At least 2.",
}

DESCRIPTION = TaskDescription(
    options={"vocabulary": 8192, "length": 64, "pairs": 4},
    counts=("length", "pairs", "vocabulary"),
    icl=Score(ICL_HOLDOUT, RECALL_ACCURACY),
    picking=Score(ICL_PICKING, RECALL_ACCURACY),
    probes={
        TRAIN: ProbeDescription(title="Training batches", metrics=_METRICS),
        ICL_HOLDOUT: ProbeDescription(title="Recall on fresh sequences", metrics=_METRICS),
        ICL_PICKING: ProbeDescription(title="Recall on other fresh sequences", metrics=_METRICS),
    },
    metrics={
        RECALL_ACCURACY: Metric(better="higher", high=1.0, title="share of keys recalled"),
        LOSS: Metric(title="cross-entropy"),
    },
    predictors={
        CONTEXT_GUESS: "guessing a listed value",
        ELIMINATION: "guessing by elimination",
        KEY_LOOKUP: "looking the key up",
    },
    shortcuts=(CONTEXT_GUESS, ELIMINATION),
    scores_heads=True,
    heads_explanation="The previous-token score is the attention that values pay to their own "
    "keys. The induction score is the attention that a repeated key pays to its value, less that "
    "to another key's.",
    position_title="keys asked before",
    position_explanation="A model that recalls should do as well at the first key as at the last. "
    "A score that only improves from left to right may come from ruling out the values already "
    "asked for.",
    explanation="Each sequence lists pairs of a key and a value, and then repeats each key. "
    "In-context learning (ICL) is answering a repeated key with its value. Guessing among the "
    "listed values takes no recall of that key, even if those already asked for are ruled out, so "
    "only a score above both counts. Every sequence has new pairs, which leaves nothing to "
    "memorise.",
)


def conflicts(sweep: Sweep, run: Mapping[str, Any]) -> Conflicts:
    yield from range_conflicts(run, vocabulary=(6, 65_536), length=(8, 4096), pairs=(2, 1024))
    pairs = run[_PAIRS]
    if run[_LENGTH] < 4 * pairs:
        problem = f"{pairs:,} pairs and their queries need a length of at least {4 * pairs:,}."
        yield [_LENGTH, _PAIRS], problem
    if run[_VOCABULARY] < (least := 2 * pairs + 2):
        problem = f"{pairs:,} pairs of different tokens need a vocabulary of at least {least:,}."
        yield [_VOCABULARY, _PAIRS], problem
