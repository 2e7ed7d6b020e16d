"""The probes and metrics of Chan et al. (2022), and of the work that followed."""

from search_spaces.settings.task_description import (
    LOSS,
    PROPORTION,
    TRAIN,
    Metric,
    ProbeDescription,
    Score,
    TaskDescription,
    View,
)

ICL_HOLDOUT, ICL_TRAIN, ICL_NOVEL = "icl_holdout", "icl_train", "icl_novel"
ICL_RARE_LABELS, ICL_TRAIN_RARE_LABELS = "icl_rare_labels", "icl_train_rare_labels"
IWL, IWL_COMMON, IWL_RARE = "iwl", "iwl_common", "iwl_rare"
FLIP, CIWL = "flip", "ciwl"
CHOICE_ACCURACY, FULL_ACCURACY, CONTEXT_RATE = "choice_accuracy", "full_accuracy", "context_rate"
NEAREST_NEIGHBOUR = "nearest_neighbour"

COMMON_CLASSES = 10

_FROM_ALL_OUTPUTS = (FULL_ACCURACY, CONTEXT_RATE, LOSS)
# Where the answer is one of the context's labels.
_FROM_THE_CONTEXT = (CHOICE_ACCURACY, *_FROM_ALL_OUTPUTS)


def _share(title: str) -> Metric:
    return PROPORTION.model_copy(update={"title": title})


DESCRIPTION = TaskDescription(
    reads_data=True,
    levels_from="few_shot",
    scores_heads=True,
    icl=Score(ICL_HOLDOUT, CHOICE_ACCURACY),
    iwl=Score(IWL, FULL_ACCURACY),
    picking=Score(ICL_TRAIN, CHOICE_ACCURACY),
    metrics={
        CHOICE_ACCURACY: _share("accuracy among the context's labels"),
        FULL_ACCURACY: _share("accuracy among all outputs"),
        CONTEXT_RATE: _share("share of answers from the context"),
        LOSS: Metric(),
    },
    predictors={NEAREST_NEIGHBOUR: "nearest neighbour"},
    explanation="In-context learning (ICL) is picking the right one of the context's labels for "
    "classes never seen in training. In-weights learning (IWL) is recalling the label of a trained "
    "class that is absent from the context. The nearest neighbour copies the label of the "
    "context's closest item, with no learning.",
    setting_titles={
        "data.seed": "data seed",
        "data.label_multiplicity": "labels per class",
        "data.label_tokens": "tokens per label",
        "data.zipf": "Zipf exponent",
    },
    views=(
        View(
            title="Common and rare labels",
            explanation="The same held-out classes, under the labels of the commonest classes "
            "(icl_holdout) and of the rarest (icl_rare_labels). A model that knows the commonest "
            "classes by heart does not give their labels to a stranger, so it can learn in "
            "context and still fail the first.",
            scores={
                probe: Score(probe, CHOICE_ACCURACY) for probe in (ICL_RARE_LABELS, ICL_HOLDOUT)
            },
            needs="data.zipf",
            splits_icl=True,
        ),
        View(
            title="Common and rare classes",
            explanation="The common classes are the ten most frequent; the rest are rare.",
            scores={probe: Score(probe, FULL_ACCURACY) for probe in (IWL_COMMON, IWL_RARE)},
            needs="data.zipf",
            splits_iwl=True,
        ),
        View(
            title="Among all outputs",
            explanation="ICL when every output competes, and not only the context's labels; and "
            "how often the model answers with a label from the context at all.",
            scores={
                "icl_full_accuracy": Score(ICL_HOLDOUT, FULL_ACCURACY),
                CONTEXT_RATE: Score(ICL_HOLDOUT, CONTEXT_RATE),
            },
        ),
    ),
    probes={
        TRAIN: ProbeDescription(title="Training batches", metrics=_FROM_ALL_OUTPUTS),
        ICL_HOLDOUT: ProbeDescription(title="ICL on held-out classes", metrics=_FROM_THE_CONTEXT),
        ICL_TRAIN: ProbeDescription(title="ICL on trained classes", metrics=_FROM_THE_CONTEXT),
        ICL_RARE_LABELS: ProbeDescription(
            title="ICL under the rarest labels",
            metrics=_FROM_THE_CONTEXT,
            optional=True,
            rare_labels_of=ICL_HOLDOUT,
        ),
        ICL_TRAIN_RARE_LABELS: ProbeDescription(
            title="ICL on trained classes under the rarest labels",
            metrics=_FROM_THE_CONTEXT,
            optional=True,
            rare_labels_of=ICL_TRAIN,
        ),
        IWL: ProbeDescription(title="IWL", metrics=_FROM_ALL_OUTPUTS),
        IWL_COMMON: ProbeDescription(title="IWL of common classes", metrics=_FROM_ALL_OUTPUTS),
        IWL_RARE: ProbeDescription(title="IWL of rare classes", metrics=_FROM_ALL_OUTPUTS),
        ICL_NOVEL: ProbeDescription(
            title="ICL with novel labels",
            metrics=_FROM_THE_CONTEXT,
            needs="data.novel_labels",
            explanation="icl_novel labels held-out classes with labels that training never used.",
        ),
        FLIP: ProbeDescription(
            title="Swapped labels: follows the context",
            metrics=_FROM_THE_CONTEXT,
            optional=True,
            explanation="flip shows two trained classes under each other's label: 1 is following "
            "the context, and 0 following the weights.",
        ),
        CIWL: ProbeDescription(
            title="Trained label shown on another class",
            metrics=_FROM_THE_CONTEXT,
            optional=True,
            explanation="ciwl shows the query's trained label on another class, so a model needs "
            "its weights to pick it from the context.",
        ),
    },
)
