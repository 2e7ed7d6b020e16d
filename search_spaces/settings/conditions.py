"""Named sets of settings: when two are the same, and how a stored sweep's grow.

A condition is known by the runs that it comes to. Its name is a label, which may change.
"""

from collections.abc import Iterable
from typing import Any

from search_spaces.errors import InputError
from search_spaces.settings.run import (
    NOT_SET,
    READ_WITH,
    RunSettings,
    is_custom,
    is_model_option,
    is_option,
    types_of,
)
from search_spaces.settings.sweep import (
    AUGMENT,
    CLASSES,
    CONDITIONS,
    Conditions,
    Sweep,
    as_typed,
)


def check_conditions(sweep: Sweep) -> None:
    for key in filter(is_option, sweep.condition_keys):
        if len(types_of(sweep.values_of(key))) > 1:
            raise InputError(
                f"{CONDITIONS}: give {key} only numbers, only words, or true and false."
            )
    for name in sweep.conditions:
        for key in unread_keys(sweep, name):
            other, value = READ_WITH.get(key, ("model.arch", "one of your own"))
            if other not in sweep.overridden_keys:  # else this is a part of a mixed sweep
                raise InputError(
                    f"{CONDITIONS}.{name}: {key}: has no effect unless {other} is {value}."
                )
    if pair := equal_conditions(sweep):
        given = "".join(f" and --set {flag}" for flag in sweep.override_flags())
        raise InputError(
            f"{CONDITIONS}: {' and '.join(pair)} have the same settings with the {sweep.scale} "
            f"scale{given}, so they would train the same runs. Change one, or choose one with "
            "--set condition=NAME."
        )


def equal_conditions(sweep: Sweep) -> tuple[str, str] | None:
    """Runs with equal settings merge, so the second of two such conditions would have none."""
    names: dict[object, str] = {}
    for name in sweep.conditions:
        first = names.setdefault(_runs_of(sweep.under(name)), name)
        if first != name:
            return first, name
    return None


def unread_keys(sweep: Sweep, name: str) -> list[str]:
    """What the condition sets, and none of its runs reads."""
    part = sweep.under(name)

    def is_unread(key: str) -> bool:
        if key in READ_WITH:
            other, value = READ_WITH[key]
            return value not in part.values_of(other)
        return is_model_option(key) and not any(map(is_custom, part.values_of("model.arch")))

    return list(filter(is_unread, sweep.conditions[name]))


def without_conditions(stored: Sweep, asked: Sweep) -> tuple[Sweep, Sweep]:
    """Both, made to agree on the settings that are compared condition by condition."""
    keys = _keys(stored, asked)
    fixed = {key: value for key, value in stored.fixed.items() if key not in keys}
    fixed |= {key: value for key, value in asked.fixed.items() if key in keys}
    return stored.under(None).model_copy(update={"fixed": fixed}), asked.under(None)


def changed_conditions(stored: Sweep, asked: Sweep, whole: Sweep) -> list[str]:
    """A line for each change that would leave stored runs without a name, or with a wrong one.

    `whole` covers the grids of both.
    """
    keys = _keys(stored, asked)
    swept = {*whole.grid, *(k for s in (stored, asked) if s.search for k in s.search.space)}
    if clashes := [key for key in keys if key in swept]:
        return [f"{key}: cannot move between conditions and the grid or search" for key in clashes]
    if not keys and not stored.conditions:
        return []
    lines, successors = [], _successors(stored, asked, whole)
    for key in filter(is_option, keys):  # whose values share a column of runs.parquet
        if len(types_of([*stored.values_of(key), *asked.values_of(key)])) > 1:
            was, now = (as_typed(each.values_of(key)) for each in (stored, asked))
            lines.append(f"{key}: stored {was}, now {now}")
    for name, settings in _restated(stored, asked, whole).items():
        if CLASSES in keys and _class_counts(whole, settings) != _counts_in(stored, name, whole):
            lines.append(f"{CLASSES}: followed {AUGMENT} in the stored runs, and is now fixed")
        elif name in successors:
            continue
        elif unset := [key for key, value in settings.items() if value is NOT_SET]:
            lines.append(f"{unset[0]}: not set in some stored runs, and now set for all conditions")
        elif name is None:
            lines.append(
                f"{CONDITIONS}: none has the stored runs' settings. "
                f"Add one for them, such as `baseline: {as_typed(settings)}`"
            )
        elif name in asked.conditions:
            old, new = (_values(each.under(name), keys) for each in (stored, asked))
            changed = [key for key in keys if old[key] != new[key]]
            was, now = (as_typed({key: each[key] for key in changed}) for each in (old, new))
            lines.append(
                f"{CONDITIONS}.{name}: stored {was}, now {now}. To add this as a new condition, "
                "give it another name"
            )
    if not asked.conditions and not successors:
        lines.append(f"{CONDITIONS}: stored {', '.join(stored.conditions)}, now none of them")
    return list(dict.fromkeys(lines))


def grown_conditions(stored: Sweep, asked: Sweep, whole: Sweep) -> Conditions:
    """Those of `asked`, and the stored ones that it leaves out.

    Figures follow their order, so the order asked for wins when it covers the store.
    """
    if not stored.conditions:
        return asked.conditions
    successors, held = _successors(stored, asked, whole), Conditions()
    for name, settings in _restated(stored, asked, whole).items():
        successor = successors.get(name)
        held[successor or str(name)] = asked.conditions[successor] if successor else settings
    return asked.conditions if held.keys() <= asked.conditions.keys() else held | asked.conditions


def _keys(stored: Sweep, asked: Sweep) -> list[str]:
    """Those that any condition sets, and the class count where it may follow one of them."""
    keys = [*stored.condition_keys, *asked.condition_keys]
    swept = all(
        CLASSES in (*s.grid, *(s.search.space if s.search else ())) for s in (stored, asked)
    )
    return list(dict.fromkeys([*keys, *[CLASSES] * (AUGMENT in keys and not swept)]))


def _restated(stored: Sweep, asked: Sweep, whole: Sweep) -> dict[str | None, dict[str, Any]]:
    """What each stored condition has to set, now that `whole` has the fixed values of `asked`.

    A sweep without conditions has one without a name.
    """
    keys, found = [key for key in _keys(stored, asked) if key != CLASSES], {}
    usual = _values(whole, keys)
    for name, part in stored.parts().items():
        values = _values(part, keys)
        settings = {key: value for key, value in values.items() if value != usual[key]}
        if CLASSES in _keys(stored, asked):
            counts = _counts_in(stored, name, whole)
            settings |= {} if counts == _class_counts(whole, settings) else {CLASSES: counts[0]}
        found[name] = settings
    return found


def _successors(stored: Sweep, asked: Sweep, whole: Sweep) -> dict[str | None, str | None]:
    """For each stored condition that `asked` has too, its name there."""
    names = {
        _runs_of(_with(whole, asked.conditions[name] if name else {})): name
        for name in asked.parts()
    }
    held = {
        name: _runs_of(_with(whole, settings))
        for name, settings in _restated(stored, asked, whole).items()
    }
    return {name: names[runs] for name, runs in held.items() if runs in names}


def _with(sweep: Sweep, settings: dict[str, Any]) -> Sweep:
    fixed = {key: each for key, each in (sweep.fixed | settings).items() if each is not NOT_SET}
    return sweep.model_copy(update={"fixed": fixed})


def _values(part: Sweep, keys: Iterable[str]) -> dict[str, Any]:
    return {key: part.values_of(key)[0] for key in keys}


def _class_counts(whole: Sweep, settings: dict[str, Any]) -> list[int]:
    return _with(whole, settings).values_of(CLASSES)


def _counts_in(stored: Sweep, name: str | None, whole: Sweep) -> list[int]:
    return stored.under(name).model_copy(update={"grid": whole.grid}).values_of(CLASSES)


def _runs_of(part: Sweep) -> tuple[RunSettings, ...]:
    return tuple(map(RunSettings.from_dotted, part.cells()))
