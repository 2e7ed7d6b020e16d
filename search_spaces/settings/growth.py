"""Which changes a stored sweep allows, and the sweep that covers both old and new."""

from typing import Any

from search_spaces.settings.conditions import (
    changed_conditions,
    grown_conditions,
    without_conditions,
)
from search_spaces.settings.coverage import imposed_values
from search_spaces.settings.fields import Kind, fields_of
from search_spaces.settings.run import TASK_OPTIONS, WIDTH, is_option, is_run_setting, types_of
from search_spaces.settings.schedule import Schedule, sorted_steps
from search_spaces.settings.search import Search
from search_spaces.settings.start import Start
from search_spaces.settings.sweep import (
    AUGMENT,
    CLASSES,
    CONDITION,
    CONDITIONS,
    GRID,
    SPACE,
    Sweep,
    as_typed,
)

_UNCHANGEABLE = Kind.IDENTITY, Kind.MEASUREMENT


def forbidden_changes(stored: Sweep, asked: Sweep) -> list[str]:
    """A line for each difference that would mix two experiments in one store."""
    stored = _with_gained_options(stored, asked)
    plain = without_conditions(stored, asked)
    return (
        _changed_settings(*plain)
        or changed_conditions(stored, asked, _widened(*plain))
        or _overruled_in_part(stored, asked)
    )


def _overruled_in_part(stored: Sweep, asked: Sweep) -> list[str]:
    """A store records a `--set` for all of its conditions or for none. One that held for some
    would leave their names standing for other values than the file's, without a word."""
    if not imposed_values(stored) and not imposed_values(asked):
        return []
    grown = grow(stored, asked)
    lost = {*grown.condition_keys} - imposed_values(grown).keys()
    return [
        f"{key}: --set gave it to {', '.join(ours.conditions)}, and not to the other conditions. "
        "Put it in the file"
        for ours, theirs in ((stored, asked), (asked, stored))
        if grown.conditions.keys() - theirs.conditions.keys()
        for key in sorted(lost & imposed_values(ours).keys())
    ]


def _with_gained_options(stored: Sweep, asked: Sweep) -> Sweep:
    """An option that the task has gained since takes its default, as a new setting does. And what
    `asked` knows of the architectures includes all that the store knew."""
    gained = {TASK_OPTIONS + name: default for name, default in asked.task.options.items()}
    return stored.model_copy(update={"fixed": gained | stored.fixed, "models": asked.models})


def _changed_settings(stored: Sweep, asked: Sweep) -> list[str]:
    before, after = _unchangeable(stored), _unchangeable(asked)
    changes = {
        key: (before.get(key, "not set"), after.get(key, "not set"))
        for key in before | after
        if before.get(key, ...) != after.get(key, ...)
    }
    searched = {key for sweep in (stored, asked) if sweep.search for key in sweep.search.space}
    unread = set() if stored.reads_width and asked.reads_width else {WIDTH}
    for key in {*stored.setting_keys(), *asked.setting_keys()} - searched - unread:
        old, new = stored.values_of(key), asked.values_of(key)
        swept_in_both = key in stored.grid and key in asked.grid
        mixed = is_option(key) and len(types_of(old + new)) > 1
        if mixed or (not swept_in_both and set(old).isdisjoint(new)):
            changes[key] = _one_or_list(old), _one_or_list(new)
    for name, default in stored.task.options.items():  # ids leave out an option at its default
        if asked.task.options.get(name, default) != default:
            changes[f"the default of {name}"] = default, asked.task.options[name]
    if CLASSES not in searched | {*stored.grid, *asked.grid}:
        changes.pop(CLASSES, None)  # its default follows data.augment, so it is compared by cell
        if not any(_keeps_class_counts(each, stored, asked) for each in (asked, stored)):
            changes[CLASSES] = (
                _one_or_list(stored.values_of(CLASSES)),
                _one_or_list(asked.values_of(CLASSES)),
            )
    return [
        f"{key}: stored {as_typed(old)}, now {as_typed(new)}"
        for key, (old, new) in sorted(changes.items())
    ]


def grow(stored: Sweep, asked: Sweep) -> Sweep:
    """`asked`, widened to every condition, grid value, draw, seed and step of `stored`."""
    grown = _widened(*without_conditions(stored, asked))
    conditions = grown_conditions(_with_gained_options(stored, asked), asked, grown)
    grown = grown.model_copy(update={"conditions": conditions})
    return grown.model_copy(update={"overrides": _overrides(stored, asked, grown)})


def _widened(stored: Sweep, asked: Sweep) -> Sweep:
    grid = {
        key: _union(stored.values_of(key), asked.values_of(key)) for key in stored.grid | asked.grid
    }
    fixed = asked.fixed | ({} if asked.reads_width else {WIDTH: stored.fixed[WIDTH]})
    if CLASSES not in grid and not _keeps_class_counts(asked, stored, asked):
        fixed = {key: value for key, value in fixed.items() if key != CLASSES}
        fixed |= {key: value for key, value in stored.fixed.items() if key == CLASSES}
    search = asked.search
    if search and stored.search:
        extents = fields_of(Search, Kind.EXTENT)
        larger = {key: max(getattr(search, key), getattr(stored.search, key)) for key in extents}
        search = search.model_copy(update=larger)
    longer = {
        "steps": max(stored.schedule.steps, asked.schedule.steps),
        "keep_checkpoints": sorted_steps(
            stored.schedule.keep_checkpoints + asked.schedule.keep_checkpoints
        ),
    }
    return asked.model_copy(
        update={
            "task": asked.task.with_probes(stored.task.own_probes | asked.task.own_probes),
            "fixed": fixed,
            "grid": grid,
            "search": search,
            "seeds": max(stored.seeds, asked.seeds),
            "schedule": asked.schedule.model_copy(update=longer),
        }
    )


def _overrides(stored: Sweep, asked: Sweep, grown: Sweep) -> dict[str, str]:
    """Captions describe the whole store, so an override that chose a subset of it is dropped. So
    is one whose values the file now gives by itself."""
    varied = {CONDITION, *asked.grid} - asked.overridden_keys
    in_file = {key for key in varied if _extent(asked, key) == _extent(grown, key)}
    overrides = {
        key: text
        for sweep in (stored, asked)
        for key, text in sweep.overrides.items()
        if _extent(sweep, key) == _extent(grown, key) and key.removeprefix(GRID) not in in_file
    }
    for key in (key.removeprefix(GRID) for key in stored.overrides | asked.overrides):
        if key in grown.grid and all(
            _extent(each, key) != _extent(grown, key) for each in (stored, asked)
        ):
            overrides[GRID + key] = as_typed(grown.grid[key])
    has_more = len(grown.conditions) > len(stored.conditions)
    if CONDITION in asked.overrides and (CONDITION in stored.overrides or has_more):
        overrides.setdefault(CONDITION, as_typed(list(grown.conditions)))
    return overrides


def with_extent(grown: Sweep, asked: Sweep, key: str, held: int) -> Sweep:
    """`grown` with `held` as its `steps` or an extent of its search, if more was only planned."""
    if _extent(grown, key) == held:
        return grown
    part = "schedule" if key == "steps" else "search"
    cut = getattr(grown, part).model_copy(update={key.removeprefix("search."): held})
    overrides = grown.overrides | {key: str(held)}
    if key not in asked.overrides and _extent(asked, key) == held:
        del overrides[key]
    return grown.model_copy(update={part: cut, "overrides": overrides})


def _one_or_list(values: list[Any]) -> object:
    return values if len(values) > 1 else values[0]


def _keeps_class_counts(rule: Sweep, *sweeps: Sweep) -> bool:
    """Whether the class count of `rule`, given or left to its default, is that of every cell."""
    return all(
        rule.model_copy(update={"grid": {AUGMENT: [cell[AUGMENT]]}}).values_of(CLASSES)
        == [cell[CLASSES]]
        for sweep in sweeps
        for cell in {each[AUGMENT]: each for each in sweep.cells()}.values()
    )


def _union(stored: list[Any], asked: list[Any]) -> list[Any]:
    """Figures follow the grid's order, so the order asked for wins when it covers the store."""
    return asked if set(stored) <= set(asked) else list(dict.fromkeys(stored + asked))


def _unchangeable(sweep: Sweep) -> dict[str, Any]:
    values: dict[str, Any] = sweep.schedule.model_dump(include=fields_of(Schedule, *_UNCHANGEABLE))
    if search := sweep.search:
        values |= {SPACE + key: span for key, span in search.space.items()} | search.pinned
        rules = search.model_dump(include=fields_of(Search, *_UNCHANGEABLE) - {"space", "pinned"})
        values |= {f"search.{key}": rule for key, rule in rules.items()}
        values["seed"] = sweep.fixed["seed"]
    if start := sweep.start:
        choice = start.model_dump(include=fields_of(Start, *_UNCHANGEABLE), exclude_none=True)
        values |= {"start.store": "set"} | {f"start.{key}": each for key, each in choice.items()}
    return values


def _extent(sweep: Sweep, key: str) -> object:
    setting = key.removeprefix(GRID)
    if is_run_setting(setting):
        return set(sweep.values_of(setting))
    shared = {"name": sweep.name, "seeds": sweep.seeds}
    shared |= {CONDITION: set(sweep.conditions), CONDITIONS: sweep.conditions}
    if search := sweep.search:
        shared |= {"search.draws": search.draws, "search.confirm": search.confirm}
    return (sweep.schedule.model_dump() | shared).get(key)
