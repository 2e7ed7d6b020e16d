"""Merging defaults, the scale, the file, its blocks, `--data` and `--set`, in that order."""

import copy
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from search_spaces.addresses import refuse_keys
from search_spaces.errors import InputError, errors_from, suggest
from search_spaces.files.claims import check_sides, read_claims
from search_spaces.files.conditions import (
    as_layers,
    check_only_adds,
    chosen_conditions,
    merged,
    names_in,
)
from search_spaces.files.keys import (
    EVAL_LABELS,
    SEARCH_TYPES,
    START_TYPES,
    Entry,
    Layer,
    check_against_task,
    fit_presets,
    labels_for_icl,
    read_layer,
)
from search_spaces.search.plan import check_cells
from search_spaces.settings.claims import Claim
from search_spaces.settings.conditions import check_conditions
from search_spaces.settings.constraints import check_sweep
from search_spaces.settings.run import (
    ARRAYS,
    GAUSSIAN,
    GENERATED,
    IMAGES,
    OMNIGLOT,
    PARAMETERS,
    RUN_DEFAULTS,
    TASK,
    WIDTH,
    is_custom,
    is_run_setting,
    source_kind,
)
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.search import SAMPLERS, Sampler, Search
from search_spaces.settings.start import Start
from search_spaces.settings.sweep import (
    CONDITION,
    CONDITIONS,
    FIXED_DEFAULTS,
    GRID,
    SCALES,
    SPACE,
    Sweep,
    as_typed,
)
from search_spaces.settings.task_description import TaskDescription
from search_spaces.settings.widths import NO_EFFECT
from search_spaces.tasks.lookup import describe_built_in, describe_own
from search_spaces.user_code.own_probes import with_own_probes

SOURCE = "data.source"
_START = "start.store"
_SOURCE_KINDS = (GAUSSIAN, IMAGES, ARRAYS)
_SEEDS = {"seed", "data.seed", "task.options.seed"}


class Draft:
    """A sweep that has been read, and can say where its results go and where its parents are.

    Those stores have a say in `eval_labels`, and so in which score its claims and its search are
    about. So only `resolve` gives the sweep itself.
    """

    def __init__(
        self,
        document: Mapping[Any, Any],
        preset: Mapping[Any, Any],
        overrides: Layer,
        *,
        scale: str,
        origin: str,
        path: Path,
        is_built_in: bool = False,
        earlier_overrides: Mapping[str, str] = {},
    ) -> None:
        """`preset` is the scale's own settings. `origin` names the document in errors."""
        self.scale, self._origin, self._earlier_overrides = scale, origin, dict(earlier_overrides)
        self._folder = None if is_built_in else os.path.abspath(path.parent)
        self._overrides = overrides = dict(overrides)
        document = dict(document)
        # Blocks that do not apply are read too, so that a typo shows before the costly run.
        by_scale = {
            name: _layers_by_source(block, f"{origin}, scales.{name}")
            for name, block in _pop_blocks(document, "scales", SCALES, origin).items()
        }
        presets = _layers_by_source(preset, f"the {scale} scale")
        in_file = _layers_by_source(document, origin)
        levels = [presets, in_file, by_scale.get(scale, {})]
        self._presets = list(presets.values())
        self._written = [
            *(layer for level in (in_file, *by_scale.values()) for layer in level.values()),
            overrides,
        ]

        # The task and the source decide which blocks apply, so no such block may set them.
        plain = merged([*(level.get("", {}) for level in levels), overrides])
        self._task_name = plain[TASK].value if TASK in plain else RUN_DEFAULTS[TASK]
        self._task = task = self._describe_task()
        fit_presets(self._task_name, task, self._presets)
        self.source, self.data_name = GENERATED, self._task_name.rpartition(":")[2]
        if task.reads_data:
            folder = Path() if overrides.pop(SOURCE, None) else path.parent
            self.source = resolve_source(plain[SOURCE].value, folder)
            self.data_name = Path(self.source).stem

        self._levels, self._path = levels, path
        self._apply_blocks(source_kind(self.source))

    def _apply_blocks(self, kind: str) -> None:
        self.kind, path, overrides = kind, self._path, self._overrides
        blocks = (level.get(name, {}) for level in self._levels for name in ("", kind))
        self._applied = [*blocks, overrides]
        self._merged = merged([{"name": Entry(path.stem, self._origin)}, *self._applied])
        self.name: str = self._merged["name"].value
        self.start = _start(self._merged, Path() if _START in overrides else path.parent)

    def for_images(self) -> Self:
        """With the blocks for images. A file's name does not say whether its arrays hold some."""
        other = copy.copy(self)
        other._apply_blocks(IMAGES)
        return other

    def resolve(self, inherited_labels: str | None = None) -> Sweep:
        """Checked. `inherited_labels` is the `eval_labels` of a store that it is to carry on or
        start from, which holds unless the sweep names its own."""
        check_only_adds(merged(self._applied[:-1]), self._overrides)
        applied = [*self._applied, *as_layers(self._applied)]
        labels = labels_for_icl(self._task, applied, inherited_labels)
        task = self._task.under_labels(labels)
        check_against_task(self._task_name, task, [*self._written, *as_layers(self._written)])
        claims = self._read_claims(task)
        values = {key: _kept(task, key, entry.value) for key, entry in self._merged.items()}
        values[EVAL_LABELS] = labels
        given = {key: _kept(task, key, entry.value) for key, entry in self._overrides.items()}
        if len(given.get(CONDITION, ())) == 1:
            [given[CONDITION]] = given[CONDITION]
        grid = _under(values, GRID)
        grid |= {key: [value] for key, value in given.items() if key in grid}
        with errors_from(self._origin):
            search = _search(values, given, task)
        sweep = Sweep(
            name=self.name,
            description=values.get("description", ""),
            scale=self.scale,
            task=task,
            source=self.source,
            data_name=self.data_name,
            file=self._origin,
            folder=self._folder,
            overrides=self._earlier_overrides | {key: as_typed(given[key]) for key in given},
            schedule=Schedule(
                **{key: values[key] for key in Schedule.model_fields if key in values}
            ),
            seeds=values.get("seeds", 1),
            fixed=FIXED_DEFAULTS | {key: values[key] for key in values if is_run_setting(key)},
            conditions=_kept(task, "", chosen_conditions(self._merged, self._overrides)),
            grid=grid,
            search=search,
            start=self.start,
            claims=claims,
        )
        with errors_from(self._origin):
            check_sweep(sweep)
        self._check_width_is_read(sweep)
        check_cells(sweep, {key: entry.origin for key, entry in self._merged.items()})
        with errors_from(self._origin):
            check_conditions(sweep)
        self._check_sides(sweep)
        return sweep

    def _check_width_is_read(self, sweep: Sweep) -> None:
        """`model.parameters` overrides the width of an earlier layer, such as the scale's."""
        if sweep.reads_width:
            return
        for layer in reversed(self._applied):
            if WIDTH in layer:
                raise InputError(f"{layer[WIDTH].origin}: {NO_EFFECT}")
            # With `condition`, those that read the width may have been left out.
            if layer.keys() & {PARAMETERS, GRID + PARAMETERS, CONDITIONS, CONDITION}:
                return

    def _describe_task(self) -> TaskDescription:
        name, folder, origin = self._task_name, self._folder, self._origin
        task = describe_own(name, folder, origin) if is_custom(name) else describe_built_in(name)
        listed = (layer["probes"].value for layer in self._written if "probes" in layer)
        return with_own_probes(task, itertools.chain(*listed), folder, origin)

    def _read_claims(self, task: TaskDescription) -> list[Claim]:
        """Those that apply. The other blocks' are checked too."""
        found: list[Claim] = []
        for entry in (layer["claims"] for layer in self._written if "claims" in layer):
            with errors_from(entry.origin):
                claims = read_claims(entry.value, task, staged=self.start is not None)
            if entry is self._merged.get("claims"):
                found = claims
        return found

    def _check_sides(self, sweep: Sweep) -> None:
        """A cell that only this scale or `--set` leaves out is no error; a mistyped one is."""
        if not sweep.claims:
            return
        written = {key: [default] for key, default in RUN_DEFAULTS.items()}
        for layer in (*self._presets, *self._written, *as_layers(self._written)):
            for key, entry in layer.items():
                values = entry.value if key.startswith(GRID) else [entry.value]
                written.setdefault(key.removeprefix(GRID), []).extend(values)
        written[CONDITION] = names_in(self._written)
        with errors_from(self._merged["claims"].origin):
            check_sides(sweep, written)


def _kept(task: TaskDescription, key: str, value: Any) -> Any:
    """Of a value, of a grid's list, or of the conditions."""
    if isinstance(value, dict):
        return {name: _kept(task, name, each) for name, each in value.items()}
    if key.startswith(GRID):
        return [task.setting(key.removeprefix(GRID), each) for each in value]
    return task.setting(key, value)


def _search(
    values: Mapping[str, Any], given: Mapping[str, Any], task: TaskDescription
) -> Search | None:
    """`given` is what `--set` gave."""
    space = _under(values, SPACE)
    for key in space.keys() & _under(values, GRID).keys():
        raise InputError(f"{key} is in both grid and search.space. Keep it in one.")
    for key in space.keys() & _SEEDS:  # a search would pick the luckiest
        fix = "Set `seeds` instead." if key == "seed" else "Put it in the grid instead."
        raise InputError(
            f"{SPACE}{key}: seeds are not drawn, since a search would just pick the luckiest one. "
            f"{fix}"
        )
    options = {key.removeprefix("search."): values[key] for key in SEARCH_TYPES if key in values}
    sampler = SAMPLERS.get(options.get("sampler", ""), Sampler())
    for name in options:
        if name in SAMPLERS["tpe"].reads and name not in sampler.reads:
            problem = (
                "only an adaptive search reads it. Set search.sampler to tpe, or remove this key."
            )
            if sampler.adaptive:
                problem = "only tpe reads it, not a boundary search. Remove it."
            raise InputError(f"search.{name}: {problem}")
    if "confirm" in options and not space:
        raise InputError(
            "search.confirm: there is no search, so there are no best hyperparameters to confirm "
            "on fresh seeds. Repeat every run with --set seeds=3 instead."
        )
    if options and not space:
        raise InputError(
            "search.space: is empty. Give a range to draw hyperparameters from, or remove `search`."
        )
    options.setdefault("probe", task.picking.probe)
    pinned = {key: value for key, value in given.items() if key in space}
    return Search(space=space, pinned=pinned, **options) if space else None


def resolve_source(source: str, folder: Path = Path()) -> str:
    if source.lower() in (GAUSSIAN, OMNIGLOT):
        return source.lower()
    if not source:
        raise InputError("--data: is empty. Give gaussian, omniglot or a path.")
    if "://" in source:  # which is not repeated, since it may hold a key
        raise InputError("--data: takes no address. Copy the data here, and give its path.")
    return os.path.abspath(folder / os.path.expanduser(source))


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
        for key in layer.keys() & {SOURCE, TASK}:
            raise InputError(f"{layer[key].origin}: {key}: move it out of this block.")
    return layers | {"": read_layer(mapping, origin)}


def _start(layer: Layer, folder: Path) -> Start | None:
    given = {key: entry for key, entry in layer.items() if key in START_TYPES}
    if _START not in given:
        for key, entry in given.items():
            raise InputError(
                f"{entry.origin}: {key}: needs {_START}, the results folder whose weights the "
                "runs start from."
            )
        return None
    values = {key.removeprefix("start."): entry.value for key, entry in given.items()}
    refuse_keys(values["store"], _START)
    if "://" not in values["store"]:
        values["store"] = os.path.abspath(folder / os.path.expanduser(values["store"]))
    return Start(**values)


def _under(values: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {k.removeprefix(prefix): value for k, value in values.items() if k.startswith(prefix)}
