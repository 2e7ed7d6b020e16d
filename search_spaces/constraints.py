"""Rules that involve more than one setting."""

from collections.abc import Iterator, Mapping
from typing import Any

from search_spaces.errors import InputError
from search_spaces.layers import GRID
from search_spaces.settings import INT32_MAX
from search_spaces.sweep import GAUSSIAN, Sweep, as_typed

MAX_RUNS = 20_000
MAX_OUTPUTS = 10_000_000
THUMBNAIL_SIDE = 14


def check_sweep(sweep: Sweep, origins: Mapping[str, str]) -> None:
    """Refuse a sweep that is too large or has an impossible grid cell."""
    if sweep.run_count > MAX_RUNS:
        raise InputError(
            f"{sweep.file}: grid × search.draws × seeds makes {sweep.run_count:,} runs; "
            f"the limit is {MAX_RUNS:,}. Split the sweep."
        )
    if max(sweep.values_of("seed")) + sweep.seeds - 1 > INT32_MAX:
        raise InputError(f"{sweep.file}: seed: the last seed exceeds {INT32_MAX}. Start lower.")
    for cell in sweep.cells():
        check_run(sweep, cell, origins)


def check_run(sweep: Sweep, run: Mapping[str, Any], origins: Mapping[str, str]) -> None:
    for keys, problem in _conflicts(run, sweep.source == GAUSSIAN):
        named = [f"{key}={as_typed(run[key])}{_origin_note(sweep, key, origins)}" for key in keys]
        raise InputError(f"{sweep.file}: {' with '.join(named)}: {problem}")


def _origin_note(sweep: Sweep, key: str, origins: Mapping[str, str]) -> str:
    pinned = key in sweep.overrides
    origin = origins.get(GRID + key if key in sweep.grid and not pinned else key, sweep.file)
    return "" if origin == sweep.file else f" (from {origin})"


def _conflicts(run: Mapping[str, Any], gaussian: bool) -> Iterator[tuple[list[str], str]]:
    if run["model.arch"] == "transformer" and run["model.width"] % run["model.heads"]:
        yield ["model.width", "model.heads"], "the heads must divide the width. Change either."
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
    features = run["data.features"]
    if gaussian and run["data.augment"]:
        yield ["data.augment"], "only images can be rotated. Raise data.classes instead."
    if gaussian and features is None:
        yield ["data.features"], "Gaussian classes need a number of features, such as 16."
    if not gaussian and features and features > THUMBNAIL_SIDE**2:
        yield (
            ["data.features"],
            f"images give at most {THUMBNAIL_SIDE**2} features. Use null for whole images.",
        )
