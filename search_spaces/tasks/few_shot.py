"""Few-shot classification, after Chan et al. (2022) and the work that followed.

The `data.*` settings are its own. Here are its probes and metrics, which settings go together,
and what they alone say about a probe's scores.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from search_spaces.settings.constraints import Conflicts
from search_spaces.settings.run import (
    ARRAYS,
    GAUSSIAN,
    IMAGE_SIDE,
    IMAGES,
    VARIANTS,
    DataSettings,
    RunSettings,
    source_kind,
)
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import (
    LOSS,
    PROPORTION,
    TRAIN,
    Metric,
    ProbeDescription,
    Score,
    TaskDescription,
    Units,
    View,
)

ICL_HOLDOUT, ICL_TRAIN, ICL_NOVEL = "icl_holdout", "icl_train", "icl_novel"
ICL_RARE_LABELS, ICL_TRAIN_RARE_LABELS = "icl_rare_labels", "icl_train_rare_labels"
IWL, IWL_COMMON, IWL_RARE = "iwl", "iwl_common", "iwl_rare"
FLIP, CIWL, ICL_COPY = "flip", "ciwl", "icl_copy"
CHOICE_ACCURACY, FULL_ACCURACY, CONTEXT_RATE = "choice_accuracy", "full_accuracy", "context_rate"
NEAREST_NEIGHBOUR = "nearest_neighbour"

COMMON_CLASSES = 10
MAX_OUTPUTS = 10_000_000
THUMBNAIL_SIDE = 14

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
        ICL_COPY: ProbeDescription(
            title="ICL when the query is a copy",
            metrics=_FROM_THE_CONTEXT,
            optional=True,
            explanation="icl_copy has the ICL score's sequences, but each query is an exact copy "
            "of an item of its context, so matching is enough.",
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


class Spelling(NamedTuple):
    """Labels as words of several tokens: one for each number below `words`. The first `vocabulary`
    numbers show every token in every place, so any later one is a new combination of known ones."""

    tokens: int
    vocabulary: int

    @classmethod
    def of(cls, data: DataSettings) -> Self:
        """With the smallest vocabulary that has a word for every label."""
        labels = data.outputs + data.novel_labels
        root = round(labels ** (1 / data.label_tokens))
        return cls(data.label_tokens, root + (root**data.label_tokens < labels))

    @property
    def words(self) -> int:
        return int(self.vocabulary**self.tokens)

    def spell(self, labels: Any) -> Any:
        """Each label's tokens, along a new last axis: its digits, each turned by the first."""
        places, labels = np.arange(self.tokens), labels[..., None]
        turns = (labels + places) * (places > 0)
        return (labels // self.vocabulary**places + turns) % self.vocabulary

    def extend(self, labels: Any, place: int, tokens: Any) -> Any:
        """The labels that begin as these do, which lie below vocabulary ** place, and go on with
        `tokens`."""
        digits = (tokens - labels - place) % self.vocabulary
        return labels + digits * self.vocabulary**place


def conflicts(sweep: Sweep, run: Mapping[str, Any]) -> Conflicts:
    """Settings that cannot go together."""
    yield from _data_conflicts(run, source_kind(sweep.source))
    yield from _probe_conflicts(run, sweep.schedule)
    if run["data.label_tokens"] > 1 and run["data.novel_labels"]:
        data = {key: value for key, value in run.items() if key.startswith("data.")}
        yield from _spelling_conflicts(RunSettings.from_dotted(data).data)


def _spelling_conflicts(data: DataSettings) -> Conflicts:
    trained = data.training_labels
    if data.labels and not data.relabel:
        trained = min(trained, data.classes + data.label_multiplicity - 1)
    if trained < (vocabulary := Spelling.of(data).vocabulary):
        yield (
            ["data.novel_labels", "data.label_tokens"],
            f"{trained:,} training labels cannot show all {vocabulary:,} tokens that novel labels "
            "are made of, so some tokens would never be trained. Lower data.novel_labels, or "
            "raise data.label_tokens.",
        )


def _probe_conflicts(run: Mapping[str, Any], schedule: Schedule) -> Conflicts:
    ways = schedule.eval_ways
    context = run["data.context"]
    if (
        run["model.positions"] == "learned"
        and schedule.shots(context) * schedule.eval_ways > context
    ):
        yield (
            ["eval_shots", "eval_ways", "data.context"],
            "learned positions end where the training context does, and the probes' context would "
            "be longer. Lower eval_shots.",
        )
    if schedule.eval_sequences % ways:
        yield (
            ["eval_sequences", "eval_ways"],
            "each of a probe's classes is the answer equally often, so eval_sequences should be a "
            f"multiple of {ways}.",
        )
    if not schedule.shots(run["data.context"]):
        yield (
            ["eval_ways", "data.context"],
            "the context is too short to hold one example of each of a probe's classes. Lower "
            "eval_ways.",
        )
    variants = VARIANTS if run["data.augment"] else 1
    counts = {key: run[key] for key in ("data.classes", "data.labels", "data.novel_labels")}
    counts["data.holdout_classes"] = run["data.holdout_classes"] * variants
    for key, count in counts.items():
        if count and count < ways:
            yield [key, "eval_ways"], f"the ICL probes need at least {ways}. Raise {key}."
    if CIWL in schedule.probes and run["data.classes"] < 3:
        yield ["data.classes", "probes"], "the probe ciwl needs at least 3 classes."


def _data_conflicts(run: Mapping[str, Any], kind: str) -> Conflicts:
    if run["data.burst"] > run["data.context"]:
        yield (
            ["data.burst", "data.context"],
            "a burst (the repeats of one class in a sequence) must fit in the context. Lower "
            "data.burst.",
        )
    labels, multiplicity = run["data.labels"], run["data.label_multiplicity"]
    if labels and multiplicity > labels:
        yield (
            ["data.label_multiplicity", "data.labels"],
            "a class cannot own more labels than there are. Raise data.labels.",
        )
    if not labels and run["data.classes"] * multiplicity > MAX_OUTPUTS:
        yield (
            ["data.classes", "data.label_multiplicity"],
            f"together these make more than the limit of {MAX_OUTPUTS:,} labels. Lower either.",
        )
    dealt_from = labels or run["data.classes"] * multiplicity
    if run["data.relabel"] and dealt_from <= run["data.context"]:
        yield (
            ["data.relabel", "data.labels" if labels else "data.classes", "data.context"],
            "relabelling needs enough labels to give each item of the context, and the query, a "
            "different one. Raise data.labels.",
        )
    features = run["data.features"]
    # Arrays may hold pictures, so their settings are checked once they are read.
    has_no_images = kind not in (IMAGES, ARRAYS)
    if has_no_images and run["data.augment"]:
        yield ["data.augment"], "only images can be rotated. Raise data.classes instead."
    if run["data.image_size"] != IMAGE_SIDE and (features or has_no_images):
        yield (
            ["data.image_size", *["data.features"] * (not has_no_images)],
            "an image size only applies when the model sees whole images, and not feature "
            "vectors. Give images, with data.features=null.",
        )
    if kind == GAUSSIAN and features is None:
        yield ["data.features"], "Gaussian classes need a number of features, such as 16."
    if kind == IMAGES and features and features > THUMBNAIL_SIDE**2:
        yield (
            ["data.features"],
            f"images give at most {THUMBNAIL_SIDE**2} features. Use null for whole images.",
        )


def best_constant(schedule: Schedule, run: Mapping[str, Any], score: Score) -> float | None:
    """Of always giving the commonest right label or, for the loss, the labels' frequencies."""
    if score.probe not in DESCRIPTION.probes:  # one that a subclass adds
        return None
    score = score._replace(probe=_classes_of(score.probe))
    if score.metric == CONTEXT_RATE and score.probe in (ICL_HOLDOUT, ICL_TRAIN):
        return 1.0  # every context shows the same labels
    if score.metric not in (FULL_ACCURACY, LOSS) or (score.probe == TRAIN and run["data.relabel"]):
        return None
    if score.probe in (ICL_HOLDOUT, ICL_TRAIN, ICL_NOVEL):
        # Novel labels change between sequences, but any label of the context does as well there.
        accuracy, loss = 1 / schedule.eval_ways, math.log(schedule.eval_ways)
    else:
        classes = range(run["data.classes"])
        by_frequency = {IWL_COMMON: classes[:COMMON_CLASSES], IWL_RARE: classes[COMMON_CLASSES:]}
        owned = 1 if score.probe in (FLIP, CIWL) else run["data.label_multiplicity"]
        accuracy, loss = _commonest_and_entropy(
            by_frequency.get(score.probe, classes),
            run["data.zipf"] if score.probe == TRAIN else 0.0,
            owned,
            run["data.labels"],
        )
        # Training asks for the label that the sequence uses; IWL probes take any of the class's.
        accuracy *= 1 if score.probe == TRAIN else owned
    return loss if score.metric == LOSS else accuracy


@functools.lru_cache(64)
def _commonest_and_entropy(
    queries: range, zipf: float, owned: int, shared_labels: int | None
) -> tuple[float, float]:
    """Of the target label, when the query's class is one of `queries` and owns `owned` labels."""
    classes = np.arange(queries.start, queries.stop)
    shares = (classes + 1.0) ** -zipf
    shares /= shares.sum()
    if shared_labels:
        firsts = np.bincount(classes % shared_labels, shares, shared_labels)
        shares = np.mean([np.roll(firsts, which) for which in range(owned)], axis=0)
        shares, owned = shares[shares > 0], 1
    return float(shares.max() / owned), float(math.log(owned) - shares @ np.log(shares))


def _classes_of(probe: str) -> str:
    """The probe whose classes it shows, in the same places."""
    return ICL_HOLDOUT if probe == ICL_COPY else DESCRIPTION.sequences_of(probe)


def sampled_units(run: Mapping[str, Any], probe: str) -> Units | None:
    probe = _classes_of(probe)
    if probe in (ICL_HOLDOUT, ICL_NOVEL):
        return Units(run["data.holdout_classes"], "held-out classes", run["data.seed"])
    if probe == ICL_TRAIN:
        return Units(run["data.classes"], "trained classes", run["data.seed"])
    return None
