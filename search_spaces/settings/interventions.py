"""What is changed while a run trains, and at which steps.

Step N is the state after N updates. An entry that is in force at step N changes the update from
there to N + 1, as a stage that started at N would.

Outside `RunSettings` a list of entries is one value: its JSON text, in one spelling.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    field_serializer,
    model_validator,
)

from search_spaces.errors import suggest
from search_spaces.settings.fields import Count, Frozen, Option, Seed, WrittenOption, whole

INTERVENTIONS = "interventions"
PREVIOUS_TOKEN, INDUCTION = "previous_token", "induction"  # the patterns that a clamp can name

Step = Any  # a whole number, or an array of JAX that holds one

_Name = Annotated[str, Field(min_length=1, max_length=200)]


class Entry(Frozen):
    start: Annotated[Seed, Field(alias="from")] = 0
    until: Count | None = None

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.until is not None and self.until <= self.start:
            raise ValueError("`until` should be later than `from`")
        return self

    def in_force(self, step: Step) -> Step:
        """Whether it bears on the update from `step` to the next."""
        begun = step >= self.start
        return begun if self.until is None else begun & (step < self.until)

    def changes(self, steps: int) -> Sequence[int]:
        """The steps after 0 and before `steps` from which training goes otherwise than before."""
        return sorted({step for step in self.edges() if step and step < steps})

    def acts_between(self, first: int, last: int) -> bool:
        """Whether it changes any update of a run that trains from `first` to `last`."""
        return max(first, self.start) < self._end(last)

    def edges(self) -> Iterable[int | None]:
        return self.start, self.until

    def _end(self, steps: int) -> int:
        return min(steps, self.until or steps)

    def __str__(self) -> str:
        return json.dumps(_as_written(self))


def _read_values(values: object) -> object:
    """Keys may be nested, dotted or both, as anywhere in a sweep file."""

    def leaves(mapping: Mapping[Any, Any], prefix: str) -> Iterable[tuple[str, Any]]:
        for name, value in mapping.items():
            key = f"{prefix}{name}".strip()
            yield from leaves(value, f"{key}.") if isinstance(value, dict) else [(key, value)]

    pairs = list(leaves(values, "")) if isinstance(values, dict) else []
    if not pairs:
        raise ValueError("should hold `key: value` pairs, such as {data.p_bursty: 0}")
    if len(dict(pairs)) < len(pairs):
        raise ValueError("gives a key twice")
    # Only an option's words have a case.
    return sorted(
        (key, value.strip().lower() if isinstance(value, str) and ".options." not in key else value)
        for key, value in pairs
    )


_Pairs = tuple[tuple[str, WrittenOption], ...]


def _in_one_spelling(pairs: _Pairs) -> _Pairs:
    """But for an option, whose class may tell 1.0 from 1."""
    return tuple((key, value if ".options." in key else whole(value)) for key, value in pairs)


class Set(Entry):
    set: Annotated[_Pairs, BeforeValidator(_read_values), AfterValidator(_in_one_spelling)]
    ramp: Count | None = None  # how many updates it takes to get there

    @field_serializer("set")
    def _as_mapping(self, pairs: tuple[tuple[str, Any], ...]) -> dict[str, Any]:
        return dict(pairs)

    def edges(self) -> Iterable[int | None]:
        arrival = self.start + (self.ramp or 0)
        return self.start, arrival if self.in_force(arrival) else None, self.until


class Freeze(Entry):
    freeze: _Name


class Reset(Entry):
    reset: _Name
    every: Count | None = None  # by default, once

    def is_due(self, step: Step) -> Step:
        """Whether the update from `step` begins with a fresh draw. At 0 the weights are fresh."""
        since = step - self.start
        on_the_beat = since % self.every == 0 if self.every else since == 0
        return self.in_force(step) & on_the_beat & (step > 0)

    def changes(self, steps: int) -> range:
        return self._due_between(0, steps)

    def acts_between(self, first: int, last: int) -> bool:
        return bool(self._due_between(first, last))

    def _due_between(self, first: int, last: int) -> range:
        beats = range(self.start, self._end(last), self.every or last)
        return beats[len(range(self.start, max(first, 1), beats.step)) :]


def is_pattern(activation: str) -> bool:
    return activation.endswith(".pattern")


def _read_heads(value: object) -> object:
    if value in ([], ()):
        raise ValueError("is empty. Leave it out for all heads")
    return value if isinstance(value, list | tuple) else [value]


def _read_target(value: object) -> object:
    if type(value) in (int, float):
        return value
    word = str(value).strip().replace(".py:", ":")
    module, _, function = word.partition(":")
    if all(map(str.isidentifier, (*module.split("."), function))):
        return word
    if word.lower() not in (PREVIOUS_TOKEN, INDUCTION):
        raise ValueError(f"should be a number, {PREVIOUS_TOKEN}, {INDUCTION} or MODULE:FUNCTION")
    return word.lower()


_Heads = Annotated[
    tuple[Seed, ...],
    BeforeValidator(_read_heads),
    AfterValidator(lambda heads: tuple(sorted({*heads}))),
]


class Clamp(Entry):
    clamp: _Name
    heads: _Heads | None = None  # by default, all
    to: Annotated[Option, AfterValidator(_read_target)]

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if self.to in (PREVIOUS_TOKEN, INDUCTION) and not is_pattern(self.clamp):
            raise ValueError(f"{self.to} is attention, so clamp a pattern, such as layer0.pattern")
        return self

    @property
    def function(self) -> str | None:
        """A user's MODULE:FUNCTION, if it is to one."""
        return self.to if ":" in str(self.to) else None


Intervention = Set | Freeze | Reset | Clamp

_VERBS: dict[str, type[Intervention]] = {
    "set": Set,
    "freeze": Freeze,
    "reset": Reset,
    "clamp": Clamp,
}


def read_interventions(value: object) -> tuple[Intervention, ...]:
    """From a list as a sweep file has it, or from its text."""
    if isinstance(value, str) and value.startswith("["):
        value = json.loads(value)
    entries = value if isinstance(value, list | tuple) else [] if value is None else [value]
    return tuple(_read_entry(entry, place) for place, entry in enumerate(entries, 1))


def _read_entry(entry: object, place: int) -> Intervention:
    if isinstance(entry, Intervention):
        return entry
    wrong = f"has a mistake in entry {place}:"
    verbs = [verb for verb in _VERBS if isinstance(entry, dict) and verb in entry]
    if not isinstance(entry, dict) or len(verbs) != 1:
        raise ValueError(
            f"{wrong} it should have just one of {', '.join(_VERBS)}, "
            "as in {freeze: layer0.*, from: 1000}."
        )
    kind = _VERBS[verbs[0]]
    keys = [field.alias or name for name, field in kind.model_fields.items()]
    for key in (key for key in entry if key not in keys):
        raise ValueError(f"{wrong} {verbs[0]} takes no `{key}`. {suggest(str(key), keys)}")
    try:
        return kind.model_validate(entry)
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
        reason = "is missing" if first["type"] == "missing" else reason.removeprefix("String ")
        where = "".join(f"`{key}` " for key in first["loc"][:1])
        raise ValueError(f"{wrong} {where}{reason}.") from None


def as_text(entries: Iterable[Intervention]) -> str:
    """As run ids, manifests and runs.parquet have them. It is YAML too."""
    return json.dumps([_as_written(entry) for entry in entries])


def _as_written(entry: Entry) -> dict[str, Any]:
    """With the verb first and the range last. Defaults are left out, so a key can be added."""
    written = entry.model_dump(by_alias=True, exclude_defaults=True)
    order = sorted(written, key=lambda key: (key not in _VERBS, key in ("from", "until"), key))
    return {key: written[key] for key in order}


def changing_steps(interventions: object, steps: int) -> list[int]:
    """Where a figure marks a run of `steps` steps. It takes the entries, or their text."""
    entries = read_interventions(interventions)
    return sorted({step for entry in entries for step in entry.changes(steps)})


def values_set(interventions: object, key: str) -> list[Any]:
    sets = (entry for entry in read_interventions(interventions) if isinstance(entry, Set))
    return [value for entry in sets for name, value in entry.set if name == key]


def clamps_of(interventions: object) -> list[Clamp]:
    return [entry for entry in read_interventions(interventions) if isinstance(entry, Clamp)]


def clamps_in_place(interventions: object, step: int, clamped: bool | None = None) -> list[Clamp]:
    """For a score at `step`: by default, those in force. With `clamped` false there are none. With
    it true, where none is in force, there are all."""
    every = clamps_of(interventions)
    in_force = [entry for entry in every if entry.in_force(step)]
    return in_force if clamped is None else (in_force or every) if clamped else []


Interventions = Annotated[
    tuple[Intervention, ...], PlainValidator(read_interventions), PlainSerializer(as_text)
]
