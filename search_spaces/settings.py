"""The settings that make a run what it is, and the id hashed from them.

The defaults are the paper's and must never change: an id leaves out every setting that has its
default, so that a release can add a setting without renaming stored runs.
"""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from search_spaces.errors import suggest

INT32_MAX = 2**31 - 1
VARIANTS = 8  # of an augmented character: four rotations by two flips


def _read_number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if isinstance(value, str):  # a quoted 5e5 is a whole number too
        with contextlib.suppress(ValueError):
            return float(value)
    return value


def one_of(*choices: str) -> BeforeValidator:
    """Accept one of these words in any case."""

    def check(value: object) -> str:
        word = str(value).strip().lower()
        if word not in choices:
            raise ValueError(f"is unknown. {suggest(word, choices)}")
        return word

    return BeforeValidator(check)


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


_NUMBER = BeforeValidator(_read_number)
# Adding zero turns -0.0 into 0.0, which would otherwise hash differently.
Real = Annotated[float, Field(allow_inf_nan=False), _NUMBER, AfterValidator(lambda x: x + 0.0)]
Count = Annotated[int, Field(ge=1, le=INT32_MAX), _NUMBER]
Seed = Annotated[int, Field(ge=0, le=INT32_MAX), _NUMBER]
Size = Annotated[int, Field(ge=1, le=65_536), _NUMBER]
ClassCount = Annotated[int, Field(ge=2, le=1_000_000), _NUMBER]
Arch = Annotated[str, one_of("transformer", "lstm", "rnn")]
Variation = Annotated[Literal["single", "all"] | float, BeforeValidator(_read_variation)]


class Frozen(BaseModel):
    """Immutable, hashable and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class DataSettings(Frozen):
    classes: ClassCount = 1600
    holdout_classes: ClassCount = 23
    augment: bool = False
    zipf: Annotated[Real, Field(ge=0, le=10)] = 0.0
    p_bursty: Annotated[Real, Field(ge=0, le=1)] = 0.9
    label_multiplicity: Annotated[Count, Field(le=1000)] = 1
    labels: ClassCount | None = None
    variation: Variation = "all"
    features: Size | None = None
    seed: Seed = 0

    @property
    def variants(self) -> int:
        return VARIANTS if self.augment else 1

    @property
    def outputs(self) -> int:
        holdout = self.holdout_classes * self.variants
        return self.labels or self.classes * self.label_multiplicity + holdout


class ModelSettings(Frozen):
    arch: Arch = "transformer"
    depth: Annotated[Count, Field(le=1000)] = 12
    width: Annotated[Size, Field(ge=4, multiple_of=2)] = 64
    heads: Size = 8
    embedding_std: Annotated[Real, Field(gt=0)] = 0.02
    scale_residuals: bool = False


class OptimizerSettings(Frozen):
    max_lr: Annotated[Real, Field(gt=0, le=1e38)] = 3e-4
    warmup_steps: Annotated[Real, Field(ge=1, le=INT32_MAX)] = 4000.0


class RunSettings(Frozen):
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    optimizer: OptimizerSettings = OptimizerSettings()
    batch_size: Size = 32
    seed: Seed = 0

    @classmethod
    def from_dotted(cls, values: Mapping[str, Any]) -> Self:
        nested: dict[str, Any] = {}
        for key, value in values.items():
            section, _, name = key.rpartition(".")
            (nested.setdefault(section, {}) if section else nested)[name] = value
        return cls.model_validate(nested)

    def dotted(self) -> dict[str, Any]:
        return dict(_flatten(self.model_dump()))

    def run_id(self, data_fingerprint: str) -> str:
        identity = dict(_flatten(self.model_dump(exclude_defaults=True)))
        text = json.dumps([data_fingerprint, identity], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


def _flatten(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in nested.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def field_types(model: type[BaseModel], prefix: str = "") -> dict[str, Any]:
    """Each dotted key of `model`, with its type and constraints."""
    types: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            types |= field_types(type(field.default), f"{prefix}{name}.")
        else:
            types[prefix + name] = field.rebuild_annotation()
    return types


RUN_DEFAULTS = RunSettings().dotted()
