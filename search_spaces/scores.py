"""The names of the probes and metrics."""

from typing import Annotated

from search_spaces.settings import one_of

ICL_PROBES = ("icl_holdout", "icl_train")
IWL_PROBES = ("iwl", "iwl_common", "iwl_rare")
NOVEL = "icl_novel"  # scored whenever the data has novel labels
HEADS = "heads"  # scores attention heads rather than answers, and has a table of its own
CONTRAST_PROBES = ("flip", "ciwl")
OPTIONAL_PROBES = (*CONTRAST_PROBES, HEADS)
# Their answer is one of the context's labels, so they have a choice_accuracy.
CHOICE_PROBES = (*ICL_PROBES, NOVEL, *CONTRAST_PROBES)
PROBES = (*CHOICE_PROBES, *IWL_PROBES, "train")
RATES = ("choice_accuracy", "full_accuracy", "context_rate")

ProbeName = Annotated[str, one_of(*PROBES)]


def default_metric(probe: str) -> str:
    return "choice_accuracy" if probe in CHOICE_PROBES else "full_accuracy"
