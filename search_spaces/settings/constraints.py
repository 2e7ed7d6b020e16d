"""Rules that involve more than one setting."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from search_spaces.errors import InputError
from search_spaces.settings.fields import INT32_MAX
from search_spaces.settings.run import (
    LINEAR_ATTENTIONS,
    READ_WITH,
    RUN_DEFAULTS,
    WIDTH,
    is_custom,
    is_model_option,
)
from search_spaces.settings.search import Search
from search_spaces.settings.sweep import GRID, Sweep
from search_spaces.settings.widths import check_parameters

MAX_RUNS = 20_000
HEADS = "model.heads"
WARMUP, DECAY = "optimizer.warmup_steps", "optimizer.decay_steps"

Conflicts = Iterator[tuple[list[str], str]]  # the keys, and what is wrong with them


def check_sweep(sweep: Sweep) -> None:
    """Refuse a sweep that is too large, or whose parts do not go together."""
    if sweep.run_count > MAX_RUNS:
        raise InputError(
            f"{'conditions × ' * bool(sweep.conditions)}grid × search.draws × seeds "
            f"makes {sweep.run_count:,} runs; the limit is {MAX_RUNS:,}. Split the sweep."
        )
    if sweep.search:
        _check_sampler(sweep, sweep.search)
    last_draw = sweep.search.draws - 1 if sweep.search else None
    if sweep.seeds_of(max(sweep.values_of("seed")), last_draw)[-1] > INT32_MAX:
        raise InputError(f"seed: the last seed exceeds {INT32_MAX}. Start lower.")
    if sweep.search and sweep.search.confirm:
        _check_confirmation(sweep, sweep.search)
    options = list(filter(is_model_option, sweep.setting_keys()))
    # Perhaps the built-in part of a mixed sweep, which `--set` gives as one name or as a list.
    picked = sweep.is_part_by("model.arch") or sweep.is_part_by(GRID + "model.arch")
    if options and not picked and not any(map(is_custom, sweep.values_of("model.arch"))):
        raise InputError(
            f"{options[0]}: only an architecture of your own takes options. "
            "Name one in model.arch, as MODULE:CLASS."
        )
    _check_all_are_read(sweep)
    check_parameters(sweep)
    if sweep.search and sweep.search.adaptive:
        _check_objective(sweep)
        if sweep.start and not sweep.start.run:
            raise InputError(
                "start.store: the runs of an adaptive search are not known in advance, so they "
                "cannot each start from a matching run of the earlier sweep. Name one run for all "
                "of them to start from, in start.run."
            )


def _check_sampler(sweep: Sweep, search: Search) -> None:
    if sweep.sampler.finds_threshold and len(search.space) > 1:
        raise InputError(
            "search.space: a boundary search looks for the threshold of one setting, not "
            f"{' and '.join(search.space)}. Put the others in the grid."
        )
    if sweep.sampler.seed_per_draw and (sweep.seeds > 1 or len(sweep.values_of("seed")) > 1):
        raise InputError(
            "seeds: a boundary search gives each value that it tries a seed of its own. For more "
            "runs, raise search.draws instead."
        )


def _check_confirmation(sweep: Sweep, search: Search) -> None:
    problem, fresh = None, sweep.confirming_seeds
    if sweep.sampler.seed_per_draw:
        problem = (
            "a boundary search looks for a threshold, so it has no best run to confirm. For a "
            "more precise threshold, raise search.draws instead."
        )
    elif sweep.start and not sweep.start.run:
        problem = (
            "a run on a fresh seed has no run with that seed in start.store to start from. Name "
            "one run for all of them to start from, in start.run, or raise seeds in both sweeps "
            "instead."
        )
    elif fresh[-1] > INT32_MAX or max(sweep.values_of("seed")) + sweep.seeds > fresh[0]:
        problem = (
            f"the confirming runs use the seeds from {fresh[0]:,} on. Keep the sweep's own seeds "
            f"below that, and all seeds below {INT32_MAX:,}."
        )
    if problem:
        raise InputError(f"search.confirm: {problem}")


def _check_all_are_read(sweep: Sweep) -> None:
    drawn = sweep.search.space if sweep.search else {}
    for key, (other, value) in READ_WITH.items():
        given = sweep.values_of(key) != [RUN_DEFAULTS[key]] or key in drawn
        picked = sweep.is_part_by(other) and key not in sweep.overrides
        if given and not picked and value not in sweep.values_of(other):
            raise InputError(f"{key}: has no effect unless {other} is {value}.")


def _check_objective(sweep: Sweep) -> None:
    try:
        name = sweep.objective.probe
    except InputError as error:
        raise InputError(f"search.{error}") from None
    probe, fix = sweep.task.probes[name], None
    if probe.optional and name not in sweep.schedule.probes:
        fix = "Add it to `probes`."
    elif probe.needs and not all(sweep.values_of(probe.needs)):
        fix = f"Set {probe.needs}."
    if fix:
        raise InputError(f"search.probe: {name} is not scored. {fix}")


def _is_split_into_heads(sweep: Sweep, arch: str) -> bool:
    return arch in LINEAR_ATTENTIONS or bool(sweep.is_transformer(arch))


def width_unit(sweep: Sweep, run: Mapping[str, Any]) -> int:
    """What a model's width has to be a multiple of."""
    heads = run[HEADS] if _is_split_into_heads(sweep, run["model.arch"]) else 1
    return int(2 * heads if run["model.positions"] == "rotary" else math.lcm(2, heads))


def run_conflicts(sweep: Sweep, run: Mapping[str, Any]) -> Conflicts:
    """Those of the model and of the optimizer, which hold for every task."""
    has_heads, positions = sweep.is_transformer(run["model.arch"]), run["model.positions"]
    if _is_split_into_heads(sweep, run["model.arch"]) and run[WIDTH] % run[HEADS]:
        yield [WIDTH, HEADS], "the number of heads must divide the width. Change either."
    if has_heads and positions == "rotary" and run[WIDTH] % width_unit(sweep, run):
        yield (
            [WIDTH, HEADS],
            "rotary positions need heads of an even size (the width divided by the number of "
            "heads). Change either.",
        )
    for key, value in (("model.positions", "rotary"), ("model.attention_only", True)):
        if run[key] == value and has_heads is False:
            problem = "only the transformer and its subclasses have it."
            yield [key, "model.arch"], f"{problem} Give those a sweep of their own."

    if run["optimizer.schedule"] != "cosine":
        return
    if run[DECAY] is None:
        yield (
            ["optimizer.schedule"],
            f"set {DECAY} to the step at which the learning rate reaches zero.",
        )
    elif run[DECAY] <= run[WARMUP]:
        yield [DECAY, WARMUP], "the decay has to end after the warmup. Change either."
