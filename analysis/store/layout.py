"""The stored format: every path and every table's schema."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from search_spaces.settings.fields import whole
from search_spaces.settings.run import (
    EXACT_OPTIONS,
    MODEL_OPTIONS,
    NOT_SET,
    PARAMETERS,
    RUN_DEFAULTS,
    STORED_TYPES,
    TASK_OPTIONS,
    WIDTH,
    is_custom,
    is_model_option,
    is_option,
    is_read,
    settings_in,
)
from search_spaces.settings.sweep import (
    AUGMENT,
    CLASSES,
    CONDITION,
    Sweep,
    as_typed,
    default_classes,
)

FORMAT_VERSION = 3

MANIFEST = "manifest.json"
RUNS = "runs.parquet"
SAMPLES = "samples.parquet"
TRIALS = "trials.parquet"
METRICS = "metrics"
HEADS = "heads"
SHOTS = "shots"
BASELINES = "baselines"
STRETCHES = "stretches"
CHECKPOINTS = "checkpoints"
STARTS = "starts"
REPORT = "report.html"
PUBLISHED = "PUBLISHED"
LOCK = ".lock"
LIVE = ".progress.json"
TEMPORARY_SUFFIX = ".partial"

# After this many, a run's metrics and heads go on in a further file.
EVALUATIONS_PER_PART = 500

RunRow = Mapping[str, Any]  # of runs.parquet


def first_step(run: RunRow) -> int:
    return int(run.get("start_step") or 0)


def cell_of(sweep: Sweep, run: RunRow) -> dict[str, Any]:
    """The cell that it belongs to. A setting is None if the run stands for all of its values."""
    use = sweep.use_by(sweep.architecture_of(run))
    return {key: None if use.trains_once(key) else run.get(key) for key in sweep.varied_keys}


def cell_values(sweep: Sweep, run: RunRow) -> tuple[Any, ...]:
    """Its cell, as a key to group runs by."""
    return tuple(cell_of(sweep, run).values())


def condition_of(sweep: Sweep, run: RunRow) -> str | None:
    """A name is no part of a run, so its settings decide. Where several fit, it is the first's."""
    own_model = is_custom(run["model.arch"])
    keys = [
        k for k in sweep.condition_keys if is_read(k, run) and (own_model or not is_model_option(k))
    ]
    keys = [key for key in keys if key != WIDTH or not run.get(PARAMETERS)]  # which picks it

    if not sweep.conditions:
        return None
    # The task may have gained an option since.
    held = {TASK_OPTIONS + name: each for name, each in sweep.task.options.items()}
    held |= settings_in(run)

    def fits(condition: Mapping[str, Any]) -> bool:
        settings = {CLASSES: default_classes(run[AUGMENT])} if CLASSES in keys else {}
        settings = sweep.use_by(run["model.arch"]).as_trained(
            {**settings, **sweep.fixed, **condition}
        )
        return all(
            column_value(key, settings.get(key, unset)) == column_value(key, held.get(key, unset))
            for key in keys
            for unset in [NOT_SET if is_option(key) else None]
        )

    return next((name for name, each in sweep.conditions.items() if fits(each)), None)


def with_condition(sweep: Sweep, run: RunRow) -> dict[str, Any]:
    """The manifest owns the names, and runs.parquet has a copy."""
    return {**run, CONDITION: condition_of(sweep, run)}


# A probe's mean at each position of its sequences, where a task scores them all. Else null.
_BY_POSITION = pa.list_(pa.float32())

METRICS_SCHEMA = pa.schema(
    {
        "run_id": pa.string(),
        "step": pa.int64(),
        "probe": pa.string(),
        "metric": pa.string(),
        "value": pa.float64(),
        "n": pa.int64(),
        "chance": pa.float64(),
        # The standard error of `value`, and how many independent units it rests on: `n`, or fewer
        # where sequences share a few sampled classes. Null for `train`, and in format 1.
        "error": pa.float64(),
        "units": pa.int64(),
        "by_position": _BY_POSITION,
        # Of a user's own probe: the task's probe that it was made from, if one, and what the best
        # constant answer scores, unless that is its origin's. Both are null in format 2.
        "origin": pa.string(),
        "constant": pa.float64(),
        # Whether a clamp was in place; null in a run that has none. Such a run is also scored the
        # other way: without its clamps, or with them where none is in force. `train` is not.
        "clamped": pa.bool_(),
        "other_value": pa.float64(),
        "other_error": pa.float64(),
        "other_by_position": _BY_POSITION,
    }
)

HEADS_SCHEMA = pa.schema(
    {
        "run_id": pa.string(),
        "step": pa.int64(),
        "layer": pa.int64(),
        "head": pa.int64(),
        "previous_token": pa.float64(),  # null, like the next, unless the task defines it
        "induction": pa.float64(),
        # The task's two scores with this head's output set to zero. Null without `ablations`.
        "icl_without": pa.float64(),
        "iwl_without": pa.float64(),
        "clamped": pa.bool_(),  # as in the metrics, like the scores the other way
        "other_previous_token": pa.float64(),
        "other_induction": pa.float64(),
        "other_icl_without": pa.float64(),
        "other_iwl_without": pa.float64(),
    }
)

# What `evaluate` has scored with other shots, ways or data than the sweep's.
SHOTS_SCHEMA = pa.schema(
    [
        *(f for f in METRICS_SCHEMA if not f.name.endswith(("by_position", "origin", "constant"))),
        ("shots", pa.int64()),
        ("ways", pa.int64()),
        ("data", pa.string()),  # the other source; null, like its fingerprint, for the sweep's own
        ("data_fingerprint", pa.string()),
    ]
)

BASELINES_SCHEMA = pa.schema(
    {
        "run_id": pa.string(),  # it holds for every run with this one's data settings
        "baseline": pa.string(),
        "probe": pa.string(),
        "metric": pa.string(),
        "value": pa.float64(),
        "n": pa.int64(),
        "error": pa.float64(),
        "units": pa.int64(),
        "by_position": _BY_POSITION,
    }
)

# What trained a run: a row each time that a worker takes it up. Rows are only ever added.
STRETCHES_SCHEMA = pa.schema(
    {
        "run_id": pa.string(),
        "from_step": pa.int64(),
        "started": pa.timestamp("ms", "UTC"),
        "device": pa.string(),
        "devices": pa.int64(),  # that shared each batch
        "pack_size": pa.int64(),
        "versions": pa.map_(pa.string(), pa.string()),
        "kernels": pa.string(),  # the set that was chosen, or `plain`. Null in format 2
        # Its trial in trials.parquet, and the run and seed at each place of the pack, which may be
        # a part of that trial's. `trial` is null where packs do not form. Format 2 has none.
        "trial": pa.string(),
        "pack_runs": pa.list_(pa.string()),
        "pack_seeds": pa.list_(pa.int64()),
        "copied_from": pa.string(),  # the store that `--reuse` took it from; null if trained here
    }
)

# A row for each run that was handed out where packs may form, in the order of its latest pack.
TRIALS_SCHEMA = pa.schema(
    {
        "run_id": pa.string(),
        "trial": pa.string(),  # names the pack
        "steps": pa.int64(),
        "runs_per_trial": pa.int64(),  # null unless the option was given
        "slots": pa.int64(),  # the most trials that could run at once while it was handed out
    }
)

# A few sequences for the report: a row per item, with the query last, or a row per token.
SAMPLES_SCHEMA = pa.schema(
    {
        "run_id": pa.string(),  # the run whose data settings made them
        "probe": pa.string(),
        "sequence": pa.int64(),
        "position": pa.int64(),
        "class": pa.int64(),  # the rank of a training class; held-out classes follow those
        "label": pa.int64(),  # of a token: the answer, if one is asked for there
        "png": pa.binary(),  # null unless the items are images
        "token": pa.int64(),  # in the place of `class`, in a task of tokens
    }
)

_ARROW_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}
RUNS_SCHEMA = pa.schema(
    {
        "run_id": pa.string(),
        "draw": pa.int64(),
        "n_params": pa.int64(),
        "status": pa.string(),
        "last_step": pa.int64(),
        "steps": pa.int64(),
        "error": pa.string(),
        # Null unless it began from another run's checkpoint.
        "start_run": pa.string(),
        "start_step": pa.int64(),
        "confirms": pa.bool_(),  # whether it repeats a picked draw on a fresh seed
        # Whether an own module names attention heads. Null unless training is to score heads.
        "own_heads": pa.bool_(),
        CONDITION: pa.string(),  # null unless the sweep has conditions
    }
    | {key: _ARROW_TYPES[stored] for key, stored in STORED_TYPES.items()}
)


def column_value(key: str, value: object) -> object:
    """A setting as runs.parquet holds it: `data.variation` mixes words and numbers, so is text."""
    if key.startswith((MODEL_OPTIONS, TASK_OPTIONS)):
        return whole(value)
    return as_typed(value) if STORED_TYPES.get(key) is str and value is not None else value


def with_clamps(scores: pa.Table, clamped: bool) -> pa.Table:
    """Metrics, heads or shots, with each score that way. A row that cannot be so is left out."""
    if "clamped" not in scores.column_names or scores["clamped"].null_count == len(scores):
        return scores
    turns = pc.not_equal(scores["clamped"], clamped).fill_null(False)
    if "other_value" in scores.column_names:
        kept = pc.or_(pc.invert(turns), scores["other_value"].is_valid())
        scores, turns = scores.filter(kept), turns.filter(kept)
    columns = dict(zip(scores.column_names, scores.columns, strict=True))
    for other in (name for name in scores.column_names if name.startswith("other_")):
        own = other.removeprefix("other_")
        columns[own] = pc.if_else(turns, scores[other], scores[own])
        columns[other] = pc.if_else(turns, scores[own], scores[other])
    columns["clamped"] = pc.xor(scores["clamped"], turns)
    return pa.table(columns, schema=scores.schema)


def runs_table(rows: Iterable[RunRow]) -> pa.Table:
    """Settings that are newer than a row take their default, which is the old behaviour."""
    filled = [{k: column_value(k, v) for k, v in {**RUN_DEFAULTS, **row}.items()} for row in rows]
    filled = [row | {"confirms": bool(row.get("confirms"))} for row in filled]
    table = pa.Table.from_pylist(filled, schema=RUNS_SCHEMA)
    for option in sorted(filter(is_option, set().union(*filled))):
        table = table.append_column(option, pa.array([row.get(option) for row in filled]))
    if any(exact := [row.get(EXACT_OPTIONS) for row in filled]):
        table = table.append_column(EXACT_OPTIONS, pa.array(exact, pa.string()))
    return table


def part_file(folder: str, run_id: str, part: int) -> str:
    return f"{folder}/{run_id}{f'-{part:05d}' if part else ''}.parquet"


def metrics_file(run_id: str, later_probe: str | None = None) -> str:
    return _run_file(METRICS, run_id, later_probe)


def heads_file(run_id: str, later_probe: str | None = None) -> str:
    return _run_file(HEADS, run_id, later_probe)


def shots_file(run_id: str) -> str:
    return _run_file(SHOTS, run_id)


def baselines_file(run_id: str, later_probe: str | None = None) -> str:
    return _run_file(BASELINES, run_id, later_probe)


def stretches_file(run_id: str) -> str:
    return _run_file(STRETCHES, run_id)


def start_file(digest: str) -> str:
    return f"{STARTS}/{digest}.ckpt"


def checkpoint_folder(run_id: str) -> str:
    return f"{CHECKPOINTS}/{run_id}"


def checkpoint_file(run_id: str, step: int) -> str:
    return f"{checkpoint_folder(run_id)}/{step:010d}.ckpt"


def _run_file(folder: str, run_id: str, later_probe: str | None = None) -> str:
    return f"{folder}/{run_id}{f'.{later_probe}' if later_probe else ''}.parquet"
