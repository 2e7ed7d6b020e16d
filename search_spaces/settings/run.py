"""The settings that make a run what it is, and the id hashed from them.

The defaults are the paper's and must never change: an id leaves out every setting that has its
default, so that a release can add a setting without renaming stored runs.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field

from search_spaces.errors import suggest
from search_spaces.settings.fields import (
    AS_COUNT,
    ClassCount,
    Count,
    Fraction,
    Frozen,
    Real,
    Seed,
    Variation,
    WrittenOption,
    one_of,
    stored_type,
    whole,
)
from search_spaces.settings.interventions import Interventions
from search_spaces.settings.optimizer import OptimizerSettings

IMAGE_SIDE = 105  # at which images are read: Omniglot's
VARIANTS = 8  # of an augmented character: four rotations by two flips
LINEAR_ATTENTIONS = ("gla", "deltanet")  # `model.heads` splits their width too
ARCHITECTURES = ("transformer", "lstm", "rnn", "gru", "ssm", *LINEAR_ATTENTIONS)
DEFAULT_TASK = "few_shot"
BUILT_IN_TASKS = (DEFAULT_TASK, "regression", "markov", "recall")
GAUSSIAN = "gaussian"
OMNIGLOT = "omniglot"
IMAGES = "images"
ARRAYS = "arrays"
ARRAY_SUFFIXES = (".npy", ".npz", ".safetensors")
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".pq")
GENERATED = "generated"  # the source of a task that reads no data
TASK, ARCH = "task.name", "model.arch"
WIDTH, PARAMETERS = "model.width", "model.parameters"
NARROWEST, LARGEST_SIZE = 4, 65_536
MODEL_OPTIONS = "model.options."  # the keys under it are the fields of a user's own architecture
TASK_OPTIONS = "task.options."
_OPTIONS = (MODEL_OPTIONS, TASK_OPTIONS)
# The column, as JSON, of the options that their own columns cannot tell: a null that was passed
# on, where an option that is not set is null too, and a whole number that was written as 1.0.
EXACT_OPTIONS = "exact_options"
NOT_SET: Any = ...  # among the values of an option for which null is a value of its own


def source_kind(source: str) -> str:
    if source in (GAUSSIAN, GENERATED):
        return source
    return ARRAYS if source.lower().endswith(ARRAY_SUFFIXES + TABLE_SUFFIXES) else IMAGES


def is_custom(name: str) -> bool:
    """Whether an architecture, a task or a probe is a user's own."""
    return ":" in name


def has_attention_heads(arch: str) -> bool:
    """Whether `model.heads` splits its width into heads that can be read, scored and removed."""
    return arch == "transformer"


def _built_in_or_own(built_in: Sequence[str], example: str) -> BeforeValidator:
    def check(value: object) -> str:
        name = str(value).strip()
        if not is_custom(name):
            if name.lower() not in built_in:
                hint = suggest(name, built_in)
                raise ValueError(f"is unknown. {hint} Name one of your own as MODULE:CLASS.")
            return name.lower()
        module, _, attribute = name.partition(":")
        module = module.removesuffix(".py")
        if not all(part.isidentifier() for part in (*module.split("."), attribute)):
            file = example.partition(":")[0]
            raise ValueError(f"should be MODULE:CLASS, such as {example} for {file}.py")
        return f"{module}:{attribute}"

    return BeforeValidator(check)


def read_probe(value: object) -> str:
    """A built-in probe's name in any case, or a user's MODULE:NAME as it stands."""
    name = str(value).strip()
    return name.replace(".py:", ":") if is_custom(name) else name.lower()


Size = Annotated[int, Field(ge=1, le=LARGEST_SIZE), AS_COUNT]
Arch = Annotated[str, _built_in_or_own(ARCHITECTURES, "my_models:Mixer")]
TaskName = Annotated[str, _built_in_or_own(BUILT_IN_TASKS, "my_tasks:Recall")]


class TaskSettings(Frozen):
    name: TaskName = DEFAULT_TASK
    """What is learned: `few_shot`, `regression`, `markov`, `recall` or your own `MODULE:CLASS`."""
    options: tuple[tuple[str, WrittenOption], ...] = ()  # sorted pairs, since a dict has no hash
    """An option of the task. The built-in tasks' options are listed below."""


class DataSettings(Frozen):
    classes: ClassCount = 1600
    """Classes to train on.

    With `data.augment` the default rises to 12,800, and for your own data it is all that are not
    held out."""
    holdout_classes: ClassCount = 23
    """Classes that are kept out of training, with their rotations and flips, to test ICL."""
    augment: bool = False
    """Adds each image's rotations and flips as further classes. The plain images rank first."""
    zipf: Annotated[Real, Field(ge=0, le=10)] = 0.0
    """The skew of the classes. A class's frequency is proportional to 1 / rank^`zipf`."""
    p_bursty: Annotated[Real, Field(ge=0, le=1)] = 0.9
    """The share of training sequences that are bursty: their context repeats the query's class."""
    label_multiplicity: Annotated[Count, Field(le=1000)] = 1
    """How many labels each class owns. Each sequence picks one of them."""
    labels: ClassCount | None = None
    """If set, the classes share this many labels. A class's label is its rank modulo this."""
    variation: Variation = "all"
    """How a class's items differ: `single` for one item, a number for that item plus noise of this
    σ, or `all` for every item. For Gaussian classes, `all` means σ = 1."""
    features: Size | None = None
    """The dimensions of Gaussian classes, or the whitened principal components that are kept of
    other data. With `null`, whole images go through a ResNet."""
    image_size: Annotated[Count, Field(ge=8, le=IMAGE_SIDE)] = IMAGE_SIDE
    """The side of whole images, from 8 to 105 pixels. Noise is added after they are shrunk."""
    context: Annotated[Count, Field(ge=2, le=512)] = 8
    """The number of item and label pairs that come before the query."""
    burst: Count = 3
    """How often each of the two repeated classes appears in a bursty context."""
    relabel: bool = False
    """Gives the classes fresh labels in every sequence, so that only ICL can solve the task."""
    novel_labels: Annotated[Seed, Field(le=65_536)] = 0
    """Labels that are kept out of training. They add the probe `icl_novel`."""
    label_tokens: Annotated[Count, Field(le=8)] = 1
    """How many tokens spell each label, up to 8."""
    loss: Annotated[str, one_of("query", "all")] = "query"
    """Where the loss is taken: at the `query` alone, or at `all` labels of the sequence."""
    seed: Seed = 0
    """Seeds the Gaussian classes, the choice of held-out classes and the probes."""

    @property
    def variants(self) -> int:
        return VARIANTS if self.augment else 1

    @property
    def training_labels(self) -> int:
        return self.labels or self.classes * self.label_multiplicity

    @property
    def outputs(self) -> int:
        """Novel labels come after these, and compete only where a context shows them."""
        return self.labels or self.training_labels + self.holdout_classes * self.variants


class ModelSettings(Frozen):
    arch: Arch = "transformer"
    """`transformer`, `lstm`, `rnn`, `gru`, `ssm`, `gla`, `deltanet` or your own `MODULE:CLASS`."""
    depth: Annotated[Count, Field(le=1000)] = 12
    """The number of layers."""
    width: Annotated[Size, Field(ge=NARROWEST, multiple_of=2)] = 64
    """The size of each token's vector. It is even, and a multiple of the number of heads."""
    parameters: Count | None = None
    """If set, picks the width that comes nearest to this many parameters."""
    heads: Size = 8
    """The attention heads in each layer of `transformer`, `gla` and `deltanet`."""
    embedding_std: Annotated[Real, Field(gt=0)] = 0.02
    """The initial standard deviation of label embeddings and learned position embeddings."""
    scale_residuals: bool = False
    """Starts each residual branch scaled by 1 / √(2 × depth)."""
    attention_only: bool = False
    """Leaves the MLPs out of a transformer."""
    positions: Annotated[str, one_of("sinusoidal", "learned", "rotary", "none")] = "sinusoidal"
    """`sinusoidal`, `learned`, `none` or, for a transformer, `rotary`."""
    tie_labels: bool = False
    """Uses the label embedding as the output layer too."""
    dropout: Fraction = 0.0
    """The dropout rate on the layers' input and, in a built-in model, on each layer's output."""
    options: tuple[tuple[str, WrittenOption], ...] = ()
    """A field of your own architecture."""


class Stage(Frozen):
    """What weights trained on, in one run of their lineage."""

    task: TaskSettings
    data: DataSettings
    source: str  # where the data was then
    fingerprint: str
    # Both only of a run that began from a checkpoint in a store of format 2.
    afresh: bool = False  # its data was prepared as if its weights were new
    after_unknown: bool = False  # and the stages before it cannot be found


Past = tuple[Stage, ...]  # the earliest first


class RunSettings(Frozen):
    task: TaskSettings = TaskSettings()
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    optimizer: OptimizerSettings = OptimizerSettings()
    batch_size: Size = 32
    """The sequences in each training step."""
    precision: Annotated[str, one_of("float32", "bfloat16")] = "float32"
    """`bfloat16` computes in that type, and keeps the weights in `float32`."""
    matmul_precision: Annotated[str, one_of("default", "highest")] = "default"
    """`highest` gives true `float32` matrix products on a GPU or TPU, which otherwise rounds."""
    seed: Seed = 0
    """Seeds the initial weights and the batches. The first seed also seeds a search's draws."""
    interventions: Interventions = ()
    """What is set, frozen, reset or clamped during training. The whole list is one value."""
    # No setting: `make_run` gives it the earlier stages that change how its data is prepared.
    past: Past = Field(default=(), exclude=True)

    @classmethod
    def from_dotted(cls, values: Mapping[str, Any]) -> Self:
        """A setting that a run ignores is left out, so that a grid over it repeats no run."""
        values = {key: value for key, value in values.items() if is_read(key, values)}
        nested: dict[str, Any] = {}
        own_model = is_custom(values.get("model.arch", ""))
        for key, value in sorted(values.items()):
            section, _, name = key.rpartition(".")
            if not is_option(key):
                (nested.setdefault(section, {}) if section else nested)[name] = value
            elif is_task_option(key) or own_model:
                owner = nested.setdefault(key.partition(".")[0], {})
                owner.setdefault("options", []).append((name, value))
        return cls.model_validate(nested)

    @classmethod
    def of_row(cls, row: Mapping[str, Any]) -> Self:
        """From a row of runs.parquet."""
        return cls.from_dotted(settings_in(row))

    def as_row(self) -> dict[str, Any]:
        settings = self.dotted()
        options = ((key, value) for key, value in settings.items() if is_option(key))
        exact = {k: v for k, v in options if v is None or type(whole(v)) is not type(v)}
        return settings | {EXACT_OPTIONS: json.dumps(exact) if exact else None}

    @property
    def problem(self) -> tuple[TaskSettings, DataSettings, Past]:
        """What is to be learned. Runs that agree on it share arrays, probes and chance levels."""
        return self.task, self.data, self.past

    def dotted(self) -> dict[str, Any]:
        return dict(_flatten(self.model_dump()))

    def run_id(self, data_fingerprint: str, task_defaults: Mapping[str, Any] | None = None) -> str:
        identity = dict(_flatten(self.model_dump(exclude_defaults=True)))
        identity.pop(PARAMETERS, None)
        identity |= {key: whole(value) for key, value in identity.items() if is_option(key)}
        for name, default in (task_defaults or {}).items():
            if identity.get(TASK_OPTIONS + name, ...) == default:
                del identity[TASK_OPTIONS + name]
        text = json.dumps([data_fingerprint, identity], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


def settings_in(row: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a row of runs.parquet, without the options that its run was not given."""
    settings = {key: row[key] for key in row if key in RUN_DEFAULTS}
    options = {key: whole(row[key]) for key in row if is_option(key) and row[key] is not None}
    exact: dict[str, Any] = json.loads(row.get(EXACT_OPTIONS) or "{}")
    return settings | options | exact


def _flatten(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in nested.items():
        if isinstance(value, dict) or f"{prefix}{name}." in _OPTIONS:
            yield from _flatten(dict(value), f"{prefix}{name}.")
        else:
            yield prefix + name, value


def field_types(model: type[BaseModel], prefix: str = "") -> dict[str, Any]:
    """Each dotted key of `model`, with its type and constraints."""
    types: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            types |= field_types(type(field.default), f"{prefix}{name}.")
        elif f"{prefix}{name}." not in _OPTIONS and not field.exclude:
            types[prefix + name] = field.rebuild_annotation()
    return types


RUN_DEFAULTS = RunSettings().dotted()
STORED_TYPES = {key: stored_type(field) for key, field in field_types(RunSettings).items()}


# Settings that are read only where another has this value.
READ_WITH = {
    "optimizer.b2": ("optimizer.name", "adam"),
    "optimizer.decay_steps": ("optimizer.schedule", "cosine"),
    "matmul_precision": ("precision", "float32"),  # no product gives back what bfloat16 has lost
}


def is_read(key: str, run: Mapping[str, Any]) -> bool:
    if key not in READ_WITH:
        return True
    other, value = READ_WITH[key]
    return bool(run.get(other, RUN_DEFAULTS[other]) == value)


def is_option(key: object) -> bool:
    """Whether it is a setting whose name an architecture or a task declares."""
    return re.fullmatch(r"(model|task)\.options\.[^\W\d]\w*", str(key)) is not None


def is_model_option(key: str) -> bool:
    return key.startswith(MODEL_OPTIONS)


def is_task_option(key: str) -> bool:
    return key.startswith(TASK_OPTIONS)


def is_problem_setting(key: str) -> bool:
    """Whether it is part of `RunSettings.problem`."""
    return key.startswith(("task.", "data."))


def is_run_setting(key: object) -> bool:
    return key in RUN_DEFAULTS or is_option(key)


def types_of(values: Iterable[object]) -> set[type]:
    """An option's values share a column of runs.parquet, so they must be of one type."""
    given = (value for value in values if value is not None and value is not NOT_SET)
    return {float if type(value) is int else type(value) for value in given}
