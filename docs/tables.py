"""`make reference` rebuilds the manual's tables of keys, scales and commands from the code.

A key's meaning is the string under its field, and an option's is its `--help`.
"""

import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import typer
from pydantic import BaseModel

from orchestrator.cli import every_command
from published.pages import with_fresh_tables
from published.tables import markdown_table
from search_spaces.errors import InputError
from search_spaces.files.keys import SEARCH_TYPES, START_TYPES, read_layer
from search_spaces.files.loading import load_sweep
from search_spaces.settings.fields import Kind
from search_spaces.settings.meanings import strings_under_fields
from search_spaces.settings.run import RUN_DEFAULTS, TASK_OPTIONS, RunSettings
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.search import Search
from search_spaces.settings.start import Start
from search_spaces.settings.sweep import GRID, Sweep, as_typed
from search_spaces.tasks.lookup import describe_built_in, option_meanings

PAGES = [
    Path(__file__).parent / f"reference/{name}.md" for name in ("commands", "keys", "sweep-files")
]


class Key(NamedTuple):
    name: str
    meaning: str
    default: str
    kind: Kind


@functools.cache
def every_key() -> list[Key]:
    """But for those that hold other keys, such as `grid`."""
    own = {key.name: key for key in _keys_of(Sweep)}
    return [
        *(own[name]._replace(default="", kind=Kind.EXECUTION) for name in ("name", "description")),
        own["seeds"],
        *_keys_of(Schedule),
        own["source"]._replace(name="data.source"),
        *_keys_of(RunSettings),
        *(key for key in _keys_of(Search, "search.") if key.name in SEARCH_TYPES),
        *(key for key in _keys_of(Start, "start.") if key.name in START_TYPES),
    ]


def _keys_of(model: type[BaseModel], prefix: str = "") -> Iterator[Key]:
    meanings = {name: " ".join(text) for name, text in strings_under_fields(model).items()}
    for name, field in model.model_fields.items():
        kind = next((note for note in field.metadata if isinstance(note, Kind)), Kind.IDENTITY)
        if isinstance(field.default, BaseModel):
            yield from _keys_of(type(field.default), f"{prefix}{name}.")
        elif name == "options":
            yield Key(f"{prefix}{name}.NAME", meanings[name], "", kind)
        elif name in meanings:
            default = "" if field.is_required() else _value(field.default)
            yield Key(prefix + name, meanings[name], default, kind)


def _may_vary(key: str) -> bool:
    """As the reader of sweep files decides it."""
    try:
        read_layer({GRID + key: [RUN_DEFAULTS.get(key)]}, "the manual")
    except InputError:
        return False
    return True


def _value(value: object) -> str:
    return f"`{as_typed(value)}`"


def keys(section: str) -> str:
    """The section `top` has the keys without a dot."""
    rows = (
        [
            f"`{key.name}`",
            key.meaning,
            key.default,
            key.kind.name.lower(),
            "yes" if _may_vary(key.name) else "no",
        ]
        for key in every_key()
        if (key.name.partition(".")[0] if "." in key.name else "top") == section
    )
    return markdown_table(["Key", "Meaning", "Default", "Kind", "In a grid"], rows)


def options(*tasks: str) -> str:
    rows = (
        [f"`{task}`", f"`{TASK_OPTIONS}{name}`", option_meanings(task)[name], _value(default)]
        for task in tasks
        for name, default in describe_built_in(task).options.items()
    )
    return markdown_table(["Task", "Key", "Meaning", "Default"], rows)


def scales(*names: str) -> str:
    """The keys on which they differ, each with its own default data."""
    sweeps = (load_sweep("{name: empty}", name) for name in names)
    values = [{"data.source": s.source} | s.schedule.model_dump() | s.fixed for s in sweeps]
    rows = (
        [f"`{key}`", *(_value(each[key]) for each in values)]
        for key in values[0]
        if any(each[key] != values[0][key] for each in values)
    )
    return markdown_table(["Key", *map(_value, names)], rows)


def command(name: str) -> str:
    """What `run` has too is listed there alone."""
    commands: dict[str, Any] = vars(typer.main.get_command(every_command()))["commands"]
    of_run = [] if name == "run" else list(map(_option_row, commands["run"].params))
    rows = list(map(_option_row, commands[name].params))
    shared = ", ".join(f"`{row[0].strip('`').split()[0]}`" for row in rows if row in of_run)
    parts = [
        " ".join(commands[name].help.split()),
        markdown_table(["Argument or option", "Meaning"], (r for r in rows if r not in of_run)),
        shared and f"It also takes these options of [`run`](#run): {shared}.",
    ]
    return "\n\n".join(filter(None, parts))


def _option_row(option: Any) -> list[str]:
    flags = ", ".join(flag for flag in option.opts if flag.startswith("-"))
    # A table's cell cannot show a bar within code.
    written = "`, `".join(f"{flags} {option.metavar or ''}".strip().split("|"))
    meaning = re.sub(r"--[a-z-]+|\$\w+(=1)?|[\w.]+=\w+", r"`\g<0>`", option.help)
    return [f"`{written}`", meaning]


TABLES: dict[str, Callable[..., str]] = {
    table.__name__: table for table in (keys, options, scales, command)
}


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_fresh_tables(page.read_text(), TABLES))
