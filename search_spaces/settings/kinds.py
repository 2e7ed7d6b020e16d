"""What a setting's field says about it: whether it may change on a store, and how it is stored."""

import enum
import types
import typing
from typing import Annotated, Any, Literal

from pydantic import BaseModel


class Kind(enum.Enum):
    """Every field of `RunSettings` is identity. The others state theirs in their annotation."""

    IDENTITY = "decides which runs there are; a change is refused"
    MEASUREMENT = "decides how they are scored; a change is refused"
    EXTENT = "may grow"
    EXECUTION = "changes no result, and is free"


def fields_of(model: type[BaseModel], *kinds: Kind) -> set[str]:
    found = set()
    for name, field in model.model_fields.items():
        stated = [note for note in field.metadata if isinstance(note, Kind)]
        if not stated:
            raise TypeError(f"{model.__name__}.{name} has no Kind in its annotation.")
        if stated[0] in kinds:
            found.add(name)
    return found


def stored_type(annotation: Any) -> type:
    """Of a setting's column. One that mixes words and numbers is stored as text."""
    found = _plain_types(annotation) - {types.NoneType}
    return found.pop() if len(found) == 1 else str


def _plain_types(annotation: Any) -> set[type]:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _plain_types(parts[0])
    if origin is Literal:
        return set(map(type, parts))
    return set().union(*map(_plain_types, parts)) if origin else {annotation}
