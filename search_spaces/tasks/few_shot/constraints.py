"""Settings of the few-shot task that cannot go together."""

from collections.abc import Mapping
from typing import Any

from search_spaces.settings.constraints import Conflicts
from search_spaces.settings.run import IMAGE_SIDE, VARIANTS, DataSettings, RunSettings
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.sweep import GAUSSIAN, IMAGES, Sweep, source_kind
from search_spaces.tasks.few_shot.description import CIWL
from search_spaces.tasks.few_shot.spelling import Spelling

MAX_OUTPUTS = 10_000_000
THUMBNAIL_SIDE = 14


def conflicts(sweep: Sweep, run: Mapping[str, Any]) -> Conflicts:
    yield from _data_conflicts(run, source_kind(sweep.source))
    yield from _probe_conflicts(run, sweep.schedule)
    if run["data.label_tokens"] > 1 and run["data.novel_labels"]:
        yield from _spelling_conflicts(RunSettings.from_dotted(_only_data(run)).data)


def _only_data(run: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in run.items() if key.startswith("data.")}


def _spelling_conflicts(data: DataSettings) -> Conflicts:
    trained = data.training_labels
    if data.labels and not data.relabel:
        trained = min(trained, data.classes + data.label_multiplicity - 1)
    if trained < (vocabulary := Spelling.of(data).vocabulary):
        yield (
            ["data.novel_labels", "data.label_tokens"],
            f"{trained:,} training labels cannot show all {vocabulary:,} tokens that spell the "
            "novel ones. Lower data.novel_labels, or raise data.label_tokens.",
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
            "learned positions end where the training context does. Lower eval_shots.",
        )
    if schedule.eval_sequences % ways:
        yield (
            ["eval_sequences", "eval_ways"],
            f"each answer comes equally often, so eval_sequences should be a multiple of {ways}.",
        )
    if not schedule.shots(run["data.context"]):
        yield ["eval_ways", "data.context"], "the context cannot show each way. Lower eval_ways."
    variants = VARIANTS if run["data.augment"] else 1
    counts = {key: run[key] for key in ("data.classes", "data.labels", "data.novel_labels")}
    counts["data.holdout_classes"] = run["data.holdout_classes"] * variants
    for key, count in counts.items():
        if count and count < ways:
            yield [key, "eval_ways"], f"the ICL probes need at least {ways}. Raise {key}."
    if CIWL in schedule.probes and run["data.classes"] < 3:
        yield ["data.classes", "probes"], "ciwl needs at least 3 classes."


def _data_conflicts(run: Mapping[str, Any], kind: str) -> Conflicts:
    if run["data.burst"] > run["data.context"]:
        yield ["data.burst", "data.context"], "a burst must fit in the context. Lower data.burst."
    labels, multiplicity = run["data.labels"], run["data.label_multiplicity"]
    if labels and multiplicity > labels:
        yield (
            ["data.label_multiplicity", "data.labels"],
            "a class cannot own more labels than there are. Raise data.labels.",
        )
    if not labels and run["data.classes"] * multiplicity > MAX_OUTPUTS:
        yield (
            ["data.classes", "data.label_multiplicity"],
            f"more than the limit of {MAX_OUTPUTS:,} labels. Lower either.",
        )
    dealt_from = labels or run["data.classes"] * multiplicity
    if run["data.relabel"] and dealt_from <= run["data.context"]:
        yield (
            ["data.relabel", "data.labels" if labels else "data.classes", "data.context"],
            "there must be a label to deal to each item and the query. Raise data.labels.",
        )
    features = run["data.features"]
    if kind != IMAGES and run["data.augment"]:
        yield ["data.augment"], "only images can be rotated. Raise data.classes instead."
    if run["data.image_size"] != IMAGE_SIDE and (features or kind != IMAGES):
        yield (
            ["data.image_size", *["data.features"] * (kind == IMAGES)],
            "only whole images have a size. Give images, with data.features=null.",
        )
    if kind == GAUSSIAN and features is None:
        yield ["data.features"], "Gaussian classes need a number of features, such as 16."
    if kind == IMAGES and features and features > THUMBNAIL_SIDE**2:
        yield (
            ["data.features"],
            f"images give at most {THUMBNAIL_SIDE**2} features. Use null for whole images.",
        )
