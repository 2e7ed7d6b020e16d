"""From a sweep's name or file, a scale and overrides to a checked `Sweep`."""

import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from search_spaces.addresses import refuse_keys
from search_spaces.errors import InputError, suggest
from search_spaces.files.claims import check_conditions
from search_spaces.files.keys import SEARCH_TYPES, START_TYPES, Entry, Layer, read_layer
from search_spaces.files.other_tools import refuse_other_syntax
from search_spaces.files.task_keys import (
    EVAL_LABELS,
    fit_to_task,
    labels_for_icl,
    never_chose_labels,
)
from search_spaces.files.writing import as_document, pins
from search_spaces.files.yaml_text import MAX_BYTES, parse_yaml
from search_spaces.search.plan import check_cells
from search_spaces.settings.constraints import check_sweep
from search_spaces.settings.run import RUN_DEFAULTS, TASK, is_custom, is_run_setting
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.start import Start
from search_spaces.settings.sweep import (
    ARRAYS,
    FIXED_DEFAULTS,
    GAUSSIAN,
    GENERATED,
    GRID,
    IMAGES,
    OMNIGLOT,
    SAMPLERS,
    SCALES,
    SPACE,
    Sampler,
    Search,
    Sweep,
    as_typed,
    source_kind,
)
from search_spaces.settings.task_description import TaskDescription
from search_spaces.tasks.lookup import describe_built_in, describe_own
from search_spaces.user_code.own_probes import with_own_probes

_HERE = Path(__file__).parents[1]
_SOURCE_KINDS = (GAUSSIAN, IMAGES, ARRAYS)
_SOURCE, _START = "data.source", "start.store"
_INLINE = "the sweep"  # given as `{key: value}` text, in place of a file in the current folder


def built_in_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted((_HERE / "sweeps").glob("*.yaml"))}


def load_sweep(
    name_or_file: str,
    scale: str = "laptop",
    data: str | None = None,
    sets: Sequence[str] = (),
    default_labels: str | None = None,
) -> Sweep:
    """Merge defaults, the scale, the file, its blocks, `--data` and `--set`, in that order.

    `default_labels` is the `eval_labels` of a store that the sweep is to carry on or start from.
    """
    scale = scale.lower()
    if scale not in SCALES:
        raise InputError(f"--scale: {scale} is unknown. {suggest(scale, SCALES)}")
    if name_or_file.startswith("{") and not os.path.exists(name_or_file):
        path, document = Path("sweep"), parse_yaml(name_or_file, _INLINE)
        name_or_file = _INLINE
    else:
        path = _find(name_or_file)
        document = _read_mapping(path, name_or_file)
    refuse_other_syntax(document, name_or_file)
    preset = _read_mapping(_HERE / "scales.yaml", "the scales")[scale]
    given = _read_assignments(sets)
    return _resolve(document, preset, path, name_or_file, scale, data, given, {}, default_labels)


def reload_sweep(
    stored: Sweep,
    origin: str,
    data: str | None,
    sets: Sequence[str],
    default_labels: str | None = None,
) -> tuple[Sweep, set[str]]:
    """A store's sweep with `--data` and `--set` applied, and the keys that `--set` gave."""
    given = _read_assignments(sets)
    changed = {key.removeprefix(GRID) for key in given}
    shown = {k: v for k, v in stored.overrides.items() if k.removeprefix(GRID) not in changed}
    overrides = _read_assignments(pins(stored)) | given
    path = Path(stored.folder or "", "sweep")
    document = as_document(stored)
    if never_chose_labels(stored) and any(key.endswith(("data.zipf", _START)) for key in given):
        document.pop(EVAL_LABELS, None)
    sweep = _resolve(
        document, {}, path, origin, stored.scale, data, overrides, shown, default_labels
    )
    claims = stored.claims
    if sweep.schedule.eval_labels != stored.schedule.eval_labels:
        claims = [claim.moved(stored.task.icl.probe, sweep.task.icl.probe) for claim in claims]
    kept = {"claims": claims, "file": stored.file, "folder": stored.folder}
    return sweep.model_copy(update=kept), set(given)


def _resolve(
    document: dict[Any, Any],
    preset: Mapping[Any, Any],
    path: Path,
    name_or_file: str,
    scale: str,
    data: str | None,
    overrides: Layer,
    earlier_overrides: dict[str, str],
    default_labels: str | None = None,
) -> Sweep:
    scale_blocks = _pop_blocks(document, "scales", SCALES, name_or_file)

    # Blocks that do not apply are read too, so that a typo shows before the costly run.
    by_scale = {
        name: _layers_by_source(block, f"{name_or_file}, scales.{name}")
        for name, block in scale_blocks.items()
    }
    stack = [
        _layers_by_source(preset, f"the {scale} scale"),
        _layers_by_source(document, name_or_file),
        by_scale.get(scale, {}),
    ]
    if data is not None:
        overrides.setdefault(_SOURCE, Entry(data, "--data"))

    def last_written(key: str, default: Any = None) -> Any:
        plain = (layers.get("", {}) for layers in reversed(stack))
        return next((layer[key].value for layer in plain if key in layer), default)

    folder = None if name_or_file in built_in_sweeps() else os.path.abspath(path.parent)
    name = overrides[TASK].value if TASK in overrides else last_written(TASK, RUN_DEFAULTS[TASK])
    task = describe_own(name, folder, name_or_file) if is_custom(name) else describe_built_in(name)
    presets = list(stack[0].values())
    written = [layer for layers in (stack[1], *by_scale.values()) for layer in layers.values()]
    listed = (each["probes"].value for each in (*written, overrides) if "probes" in each)
    task = with_own_probes(task, itertools.chain(*listed), folder, name_or_file)

    if not task.reads_data:
        source = GENERATED
    elif _SOURCE in overrides:
        source = resolve_source(overrides.pop(_SOURCE).value)
    else:
        source = resolve_source(last_written(_SOURCE), path.parent)
    applied = [layers.get(kind, {}) for layers in stack for kind in ("", source_kind(source))]

    labels = labels_for_icl(task, [*applied, overrides], default_labels)
    task = task.under_labels(labels)
    staged = any(_START in layer for layer in (*stack[1].values(), *stack[2].values(), overrides))
    fit_to_task(name, task, presets, [*written, overrides], staged)

    merged: Layer = {
        "name": Entry(path.stem, name_or_file),
        EVAL_LABELS: Entry(labels, name_or_file),
    }
    for layer in applied:
        merged |= layer
    sweep = _build(merged, overrides, task, name_or_file, scale, source)
    start = _start(merged | overrides, Path() if _START in overrides else path.parent)
    shown = earlier_overrides | sweep.overrides
    sweep = sweep.model_copy(update={"folder": folder, "overrides": shown, "start": start})
    check_sweep(sweep)
    check_cells(sweep, {key: entry.origin for key, entry in (merged | overrides).items()})
    _check_claims(merged, [*presets, *written, overrides])
    return sweep


def _check_claims(merged: Layer, layers: Sequence[Layer]) -> None:
    """A condition that only this scale or `--set` leaves out is no error; a mistyped one is."""
    if "claims" not in merged:
        return
    written = {key: [default] for key, default in RUN_DEFAULTS.items()}
    for layer in layers:
        for key, entry in layer.items():
            values = entry.value if key.startswith(GRID) else [entry.value]
            written.setdefault(key.removeprefix(GRID), []).extend(values)
    try:
        check_conditions(merged["claims"].value, written, _under(merged, SPACE))
    except InputError as error:
        raise InputError(f"{merged['claims'].origin}: {error}") from None


def _find(name_or_file: str) -> Path:
    built_in = built_in_sweeps()
    if name_or_file in built_in:
        return built_in[name_or_file]
    path = Path(os.path.expanduser(name_or_file))
    if os.path.exists(path):
        return path
    if path.suffix.lower() in (".yaml", ".yml") or len(path.parts) > 1:
        hint = f", or name the built-in sweep as {path.stem}" if path.stem in built_in else ""
        raise InputError(f"{name_or_file}: no such file. Check the path{hint}.")
    raise InputError(f"{name_or_file}: unknown sweep. {suggest(name_or_file, built_in)}")


def _read_mapping(path: Path, origin: str) -> dict[Any, Any]:
    try:
        with path.open("rb") as file:
            document = parse_yaml(file.read(MAX_BYTES + 1), origin)
    except OSError as error:
        raise InputError(f"{origin}: {error.strerror}. Give a readable sweep file.") from None
    if not isinstance(document, dict):
        raise InputError(f"{origin}: a sweep file holds `key: value` lines, such as `steps: 2500`.")
    return document


def _pop_blocks(
    mapping: dict[Any, Any], key: str, names: Sequence[str], origin: str
) -> dict[str, dict[Any, Any]]:
    blocks = mapping.pop(key, None) or {}
    if not isinstance(blocks, dict):
        raise InputError(f"{origin}: {key}: should hold a block for any of {', '.join(names)}.")
    for name, block in blocks.items():
        if name not in names:
            raise InputError(f"{origin}: {key}.{name}: unknown key. {suggest(str(name), names)}")
        if not isinstance(block, dict | None):
            raise InputError(f"{origin}: {key}.{name}: should hold `key: value` pairs.")
    return {name: block or {} for name, block in blocks.items()}


def _layers_by_source(mapping: Mapping[Any, Any], origin: str) -> dict[str, Layer]:
    """The mapping's own layer, under "", and that of each of its `sources` blocks."""
    mapping = dict(mapping)
    layers = {
        kind: read_layer(block, f"{origin}, sources.{kind}")
        for kind, block in _pop_blocks(mapping, "sources", _SOURCE_KINDS, origin).items()
    }
    for layer in layers.values():
        for key in layer.keys() & {_SOURCE, TASK}:
            raise InputError(f"{layer[key].origin}: {key}: move it out of this block.")
    return layers | {"": read_layer(mapping, origin)}


def _read_assignments(sets: Sequence[str]) -> Layer:
    return {key: entry for each in sets for key, entry in _read_assignment(each).items()}


def _read_assignment(assignment: str) -> Layer:
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not (key and equals and text):
        raise InputError(f"--set {assignment}: write KEY=VALUE, such as --set model.depth=2.")
    if key == "claims":
        raise InputError("--set claims: claims are stated in the sweep file. Edit a copy of it.")
    value = parse_yaml(text, f"--set {key}")
    if is_run_setting(key) and isinstance(value, list):
        key = GRID + key
    return read_layer({key: value}, "--set")


def resolve_source(source: str, folder: Path = Path()) -> str:
    if source.lower() in (GAUSSIAN, OMNIGLOT):
        return source.lower()
    if not source:
        raise InputError("--data: is empty. Give gaussian, omniglot or a path.")
    return os.path.abspath(folder / os.path.expanduser(source))


def _start(layer: Layer, folder: Path) -> Start | None:
    given = {key: entry for key, entry in layer.items() if key in START_TYPES}
    if _START not in given:
        for key, entry in given.items():
            raise InputError(f"{entry.origin}: {key}: needs {_START}, the results to start from.")
        return None
    values = {key.removeprefix("start."): entry.value for key, entry in given.items()}
    refuse_keys(values["store"], _START)
    if "://" not in values["store"]:
        values["store"] = os.path.abspath(folder / os.path.expanduser(values["store"]))
    return Start(**values)


def _build(
    merged: Layer, overrides: Layer, task: TaskDescription, file: str, scale: str, source: str
) -> Sweep:
    values = {key: entry.value for key, entry in (merged | overrides).items()}
    grid, space = _under(values, GRID), _under(values, SPACE)
    given = {key: values[key] for key in overrides if is_run_setting(key)}
    grid |= {key: [value] for key, value in given.items() if key in grid}
    for key in grid.keys() & space.keys():
        raise InputError(f"{file}: {key} is in both grid and search.space. Keep it in one.")
    for key in space.keys() & {
        "seed",
        "data.seed",
        "task.options.seed",
    }:  # a search would pick the luckiest
        fix = "Set `seeds` instead." if key == "seed" else "Put it in the grid instead."
        raise InputError(f"{file}: {SPACE}{key}: seeds are not drawn. {fix}")

    options = {key.removeprefix("search."): values[key] for key in SEARCH_TYPES if key in values}
    sampler = SAMPLERS.get(options.get("sampler", ""), Sampler())
    for name in options:
        if name in SAMPLERS["tpe"].reads and name not in sampler.reads:
            problem = "only an adaptive search reads it. Set sampler: tpe."
            if sampler.adaptive:
                problem = "only tpe reads it, not a boundary search. Remove it."
            raise InputError(f"{file}: search.{name}: {problem}")
    if "confirm" in options and not space:
        raise InputError(
            f"{file}: search.confirm: there is no search, so no draw is picked. "
            "Repeat every run with --set seeds=3 instead."
        )
    if options and not space:
        raise InputError(
            f"{file}: search.space: is empty. Give a range to draw from, or no search."
        )
    options.setdefault("probe", task.picking.probe)
    pinned = {key: value for key, value in given.items() if key in space}
    return Sweep(
        name=values["name"],
        description=values.get("description", ""),
        scale=scale,
        task=task,
        source=source,
        data_name=Path(source).stem if task.reads_data else values[TASK].rpartition(":")[2],
        file=file,
        overrides={key: as_typed(values[key]) for key in overrides},
        schedule=Schedule(**{key: values[key] for key in Schedule.model_fields if key in values}),
        seeds=values.get("seeds", 1),
        fixed=FIXED_DEFAULTS | {key: value for key, value in values.items() if is_run_setting(key)},
        grid=grid,
        search=Search(space=space, pinned=pinned, **options) if space else None,
        claims=values.get("claims", []),
    )


def _under(values: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {k.removeprefix(prefix): value for k, value in values.items() if k.startswith(prefix)}
