"""Refusing values of a task's options that could make no difference to its runs."""

from collections.abc import Iterator
from typing import Any

from orchestrator.driver import own_code
from search_spaces.errors import OWN_PACKAGES, InputError, errors_from
from search_spaces.settings.interventions import INTERVENTIONS, values_set
from search_spaces.settings.run import TASK, TASK_OPTIONS, is_custom
from search_spaces.settings.sweep import Sweep
from search_spaces.user_code.declarations import may_read
from search_spaces.user_code.importing import UserCode, import_class, is_module, module_of


def check_task_options(sweep: Sweep, code: UserCode, stored: Sweep | None) -> None:
    """What the store already holds can be finished, extended and repeated."""
    keys = [TASK_OPTIONS + name for name in sweep.task.options]
    with errors_from(sweep.file):
        for key in keys:
            _check_one_spelling(key, sweep)
    varied = [key for key in keys if _is_newly_varied(key, sweep, stored)]
    if varied and is_custom(sweep.task_name):
        with own_code.running(code, sweep.file):
            for key in _never_read(varied, sweep.task_name, code):
                raise InputError(
                    f"{key}: is never read by {sweep.task_name}, so its values would all give the "
                    "same task. The class has the field, but none of your lines uses it."
                )


def _set_to(key: str, sweep: Sweep) -> list[Any]:
    return [value for each in sweep.values_of(INTERVENTIONS) for value in values_set(each, key)]


def _values(key: str, sweep: Sweep) -> list[Any]:
    default = sweep.task.options.get(key.removeprefix(TASK_OPTIONS))
    parts = sweep.parts().values()
    return [value for part in parts for value in part.written(key) or [default]] + _set_to(
        key, sweep
    )


def _is_newly_varied(key: str, sweep: Sweep, stored: Sweep | None) -> bool:
    if key in sweep.searched_keys:
        return not (stored and key in stored.searched_keys)
    values, held = set(_values(key, sweep)), set(_values(key, stored) if stored else ())
    return len(values) > 1 and not values <= held


def _check_one_spelling(key: str, sweep: Sweep) -> None:
    """Tasks that compare equal share their compiled code, and to Python 1 equals 1.0."""
    if key.removeprefix(TASK_OPTIONS) in sweep.task.as_written:
        for value in _set_to(key, sweep):
            for other in _values(key, sweep):
                if other == value and {type(other), type(value)} == {int, float}:
                    raise InputError(
                        f"{key}: is given both {other!r} and {value!r}, which a run cannot tell "
                        "apart. Write it in one way."
                    )


def _never_read(keys: list[str], name: str, code: UserCode) -> Iterator[str]:
    """A probe or a clamp may read an option too, and so may a base class whose text we lack."""
    own = import_class(TASK, name, lambda _: True, "class")
    texts = {module_of(file): text for file, text in code.local.items() if is_module(file)}
    unseen = [base for base in own.__mro__ if base.__module__ not in texts]
    packages = {base.__module__.partition(".")[0] for base in unseen}
    for key in keys if packages <= {*OWN_PACKAGES, "abc", "builtins"} else ():
        field = key.removeprefix(TASK_OPTIONS)
        is_ours = any(field in {*dir(b), *getattr(b, "__annotations__", ())} for b in unseen)
        if not (is_ours or may_read(own.__mro__, field, texts.values())):
            yield key
