"""A setting's field: how its value is read, whether it may change, and how it is stored.

The string under a field is its meaning in reports, and in docs/reference/keys.md, which
`make reference` rebuilds.
"""

import contextlib
import enum
import math
import re
import types
import typing
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from search_spaces.errors import suggest

INT32_MAX = 2**31 - 1


class Frozen(BaseModel):
    """Immutable, hashable and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class UnclearNumber(str):
    """Such as 10.000, which is ten thousand in much of the world. Its setting decides."""


def is_unclear(number: str) -> bool:
    return re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]00", number) is not None


def _read_number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if isinstance(value, str):  # a quoted 5e5 is a whole number too
        with contextlib.suppress(ValueError):
            return float(value)
    return value


def _read_count(value: object) -> object:
    if isinstance(value, str) and is_unclear(value):
        raise ValueError(f"is unclear. Write {value.replace('.', '')} or {float(value):g}.")
    return _read_number(value)


def _read_option(value: object) -> object:
    value = float(value) if isinstance(value, UnclearNumber) else value
    if not isinstance(value, bool | int | float | str | None):
        raise ValueError("should be a number, a word, true, false or null")
    if isinstance(value, int | float) and not (abs(value) < 2**53 and math.isfinite(value)):
        raise ValueError("should be a finite number below 9e15")
    return value + 0.0 if isinstance(value, float) else value  # which is never -0.0


def _read_variation(value: object) -> object:
    word = str(value).strip().lower()
    if word in ("single", "all"):
        return word
    try:
        noise = float(word)
    except ValueError:
        noise = -1
    if not 0 <= noise <= 1000:
        raise ValueError("should be single, all, or a noise level from 0 to 1000")
    return noise or "single"


def whole(value: Any) -> Any:
    """16 and 1.6e1 are one value in ids and tables, though a module can tell them apart."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def one_of(*choices: str) -> BeforeValidator:
    """Accept one of these words in any case."""

    def check(value: object) -> str:
        word = str(value).strip().lower()
        if word not in choices:
            raise ValueError(f"is unknown. {suggest(word, choices)}")
        return word

    return BeforeValidator(check)


_NUMBER, AS_COUNT = BeforeValidator(_read_number), BeforeValidator(_read_count)
# Adding zero turns -0.0 into 0.0, which would otherwise hash differently.
Real = Annotated[float, Field(allow_inf_nan=False), _NUMBER, AfterValidator(lambda x: x + 0.0)]
Count = Annotated[int, Field(ge=1, le=INT32_MAX), AS_COUNT]
Seed = Annotated[int, Field(ge=0, le=INT32_MAX), AS_COUNT]
Fraction = Annotated[Real, Field(ge=0, le=0.9999999)]  # below 1 in float32 too
ClassCount = Annotated[int, Field(ge=2, le=1_000_000), AS_COUNT]
Variation = Annotated[Literal["single", "all"] | float, BeforeValidator(_read_variation)]
Word = Annotated[str, BeforeValidator(lambda value: str(value).strip().lower())]
WrittenOption = Annotated[Any, BeforeValidator(_read_option)]
Option = Annotated[WrittenOption, AfterValidator(whole)]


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
