"""A user's own probes: functions, named as MODULE:NAME, whose scores are stored under NAME."""

import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any

from search_spaces.errors import InputError, errors_from
from search_spaces.settings.run import is_custom
from search_spaces.settings.task_description import NAME_PATTERN, ProbeDescription, TaskDescription
from search_spaces.user_code.finding import find_modules
from search_spaces.user_code.importing import UserCode, import_function

KEY = "probes"


def by_name(probes: Iterable[str]) -> dict[str, str]:
    """The user's own among these."""
    return {probe.partition(":")[2]: probe for probe in filter(is_custom, probes)}


def import_probe(probe: str) -> Callable[..., Any]:
    return import_function(KEY, probe, "how-to/add-a-task-or-probe")


def find_probe(probe: str, folder: str | None, origin: str) -> UserCode:
    module, _, name = probe.partition(":")
    if not (all(map(str.isidentifier, module.split("."))) and re.fullmatch(NAME_PATTERN, name)):
        raise InputError(
            f"{origin}: {KEY}: {probe} should be MODULE:NAME with NAME in lower case, "
            "such as my_probes:noisy_query for my_probes.py."
        )
    return find_modules({KEY: [probe]}, folder, origin)


def with_own_probes(
    task: TaskDescription, probes: Iterable[str], folder: str | None, origin: str
) -> TaskDescription:
    """Imports the user's modules. A docstring's first line is the probe's title."""
    for probe in sorted(set(filter(is_custom, probes))):
        name, code = probe.partition(":")[2], find_probe(probe, folder, origin)
        known = task.probes.get(name)
        if name in task.optional_probes or (known and known.code != probe):
            raise InputError(f"{origin}: {KEY}: {probe}: the name {name} is taken. Rename yours.")
        with errors_from(origin), code.importable():
            text = inspect.getdoc(import_probe(probe)) or name.replace("_", " ")
        title, _, explanation = text.partition("\n")
        described = ProbeDescription(
            title=title.rstrip("."),
            explanation=" ".join(explanation.split()),
            metrics=task.probes[task.icl.probe].metrics,
            code=probe,
            sources=code.files,
        )
        task = task.with_probes({name: described})
    return task
