"""Rules that involve more than one setting."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from search_spaces.errors import InputError
from search_spaces.layers import GRID
from search_spaces.scores import CHOICE_PROBES, CONTRAST_PROBES, NOVEL
from search_spaces.settings import INT32_MAX, VARIANTS, is_custom, is_option
from search_spaces.sweep import GAUSSIAN, IMAGES, Schedule, Sweep, as_typed, source_kind

MAX_RUNS = 20_000
MAX_OUTPUTS = 10_000_000
THUMBNAIL_SIDE = 14

Conflicts = Iterator[tuple[list[str], str]]  # the keys, and what is wrong with them


def check_sweep(sweep: Sweep, origins: Mapping[str, str]) -> None:
    """Refuse a sweep that is too large or has an impossible grid cell."""
    if sweep.run_count > MAX_RUNS:
        raise InputError(
            f"{sweep.file}: grid × search.draws × seeds makes {sweep.run_count:,} runs; "
            f"the limit is {MAX_RUNS:,}. Split the sweep."
        )
    if max(sweep.values_of("seed")) + sweep.seeds - 1 > INT32_MAX:
        raise InputError(f"{sweep.file}: seed: the last seed exceeds {INT32_MAX}. Start lower.")
    options = list(filter(is_option, sweep.setting_keys()))
    picked = "model.arch" in sweep.overrides  # perhaps the built-in part of a mixed sweep
    if options and not picked and not any(map(is_custom, sweep.values_of("model.arch"))):
        raise InputError(
            f"{sweep.file}: {options[0]}: only an architecture of your own takes options. "
            "Name one in model.arch, as MODULE:CLASS."
        )
    if sweep.search and sweep.search.adaptive:
        _check_objective(sweep, *sweep.search.objective)
    for cell in sweep.cells():
        check_run(sweep, cell, origins)


def _check_objective(sweep: Sweep, probe: str, metric: str) -> None:
    problem = None
    if metric == "choice_accuracy" and probe not in CHOICE_PROBES:
        problem = "has no choice_accuracy. Set search.metric to full_accuracy."
    elif probe in CONTRAST_PROBES and probe not in sweep.schedule.probes:
        problem = "is not scored. Add it to `probes`."
    elif probe == NOVEL and not all(sweep.values_of("data.novel_labels")):
        problem = "is not scored. Set data.novel_labels."
    if problem:
        raise InputError(f"{sweep.file}: search.probe: {probe} {problem}")


def check_run(sweep: Sweep, run: Mapping[str, Any], origins: Mapping[str, str]) -> None:
    run = {**vars(sweep.schedule), **run}
    for keys, problem in itertools.chain(
        _model_conflicts(run, sweep.schedule),
        _data_conflicts(run, source_kind(sweep.source)),
        _probe_conflicts(run, sweep.schedule),
    ):
        named = [f"{key}={as_typed(run[key])}{_origin_note(sweep, key, origins)}" for key in keys]
        raise InputError(f"{sweep.file}: {' with '.join(named)}: {problem}")


def _origin_note(sweep: Sweep, key: str, origins: Mapping[str, str]) -> str:
    pinned = key in sweep.overrides
    origin = origins.get(GRID + key if key in sweep.grid and not pinned else key, sweep.file)
    return "" if origin == sweep.file else f" (from {origin})"


def _model_conflicts(run: Mapping[str, Any], schedule: Schedule) -> Conflicts:
    transformer, positions = run["model.arch"] == "transformer", run["model.positions"]
    if transformer and run["model.width"] % run["model.heads"]:
        yield ["model.width", "model.heads"], "the heads must divide the width. Change either."
    if transformer and positions == "rotary" and run["model.width"] // run["model.heads"] % 2:
        yield ["model.width", "model.heads"], "rotary positions need heads of an even size."
    for key, value in (("model.positions", "rotary"), ("model.attention_only", True)):
        if run[key] == value and not transformer:
            yield [key, "model.arch"], "only the transformer has it. Give that a sweep of its own."
    context = run["data.context"]
    if positions == "learned" and schedule.shots(context) * schedule.eval_ways > context:
        yield (
            ["eval_shots", "eval_ways", "data.context"],
            "learned positions end where the training context does. Lower eval_shots.",
        )


def _probe_conflicts(run: Mapping[str, Any], schedule: Schedule) -> Conflicts:
    ways = schedule.eval_ways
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
    if "ciwl" in schedule.probes and run["data.classes"] < 3:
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
    if kind == GAUSSIAN and features is None:
        yield ["data.features"], "Gaussian classes need a number of features, such as 16."
    if kind == IMAGES and features and features > THUMBNAIL_SIDE**2:
        yield (
            ["data.features"],
            f"images give at most {THUMBNAIL_SIDE**2} features. Use null for whole images.",
        )
