"""A resolved sweep: what is left when scale, file and command line have been merged."""

import itertools
import math
from collections.abc import Mapping
from types import EllipsisType
from typing import Annotated, Any

from pydantic import Field

from search_spaces.printing import flag_in_words
from search_spaces.settings.claims import Claim
from search_spaces.settings.fields import Count, Frozen, Kind
from search_spaces.settings.interventions import INTERVENTIONS, clamps_of
from search_spaces.settings.model_use import ModelUse, built_in_ignores
from search_spaces.settings.run import (
    DEFAULT_TASK,
    NOT_SET,
    PARAMETERS,
    RUN_DEFAULTS,
    TASK,
    VARIANTS,
    WIDTH,
    has_attention_heads,
    is_custom,
    is_model_option,
    is_option,
)
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.search import SAMPLERS, Range, Sampler, Search
from search_spaces.settings.start import Start
from search_spaces.settings.task_description import Score, TaskDescription

SCALES = ("smoke", "laptop", "desk", "paper")
GRID, SPACE = "grid.", "search.space."  # what the keys of swept settings begin with
# The key that holds the named sets of settings, and the key and the column that name one.
CONDITIONS, CONDITION = "conditions", "condition"
CLASSES, AUGMENT = "data.classes", "data.augment"
# How far above `seed` the confirming seeds begin: further than `seeds` can ever grow.
FRESH_SEEDS_FROM = 100_000
# The class count is left out, because its default follows `data.augment`.
FIXED_DEFAULTS = {key: value for key, value in RUN_DEFAULTS.items() if key != CLASSES}
_HOW_SCORED = {
    None: "scored with clamps while they are in force",
    True: "scored with clamps at every step",
    False: "scored without clamps",
}

_PLAIN_USE = ModelUse()

Conditions = dict[str, dict[str, Any]]  # by name, and then by dotted key


class Sweep(Frozen):
    name: str
    """Names the results folder and the report. By default it is the file's name."""
    description: str = ""
    """Text for the top of the report."""
    scale: str
    task: TaskDescription
    source: str  # once resolved, `generated` if the task reads none, and a path is absolute
    """`gaussian`, `omniglot` or a path from the sweep file's folder. `--data` overrides it."""
    data_name: str  # the source, or else the task, as titles and folder names show it
    file: str  # the built-in name or the path that was given
    folder: str | None = None  # of a user's file, where their own modules are looked for
    overrides: dict[str, str] = Field(default_factory=dict)  # --set, as typed
    schedule: Schedule
    seeds: Annotated[Count, Kind.EXTENT] = 1
    """How many seeds each cell and draw trains on, counting up from `seed`."""
    fixed: dict[str, Any]  # by dotted key; conditions, the grid and the search override these
    conditions: Conditions = Field(default_factory=dict)  # each is crossed with the grid
    grid: dict[str, list[Any]] = Field(default_factory=dict)
    search: Search | None = None
    start: Start | None = None
    claims: list[Claim] = Field(default_factory=list)
    # What `model.parameters` came to, by `size_key`. The driver finds them, and a store keeps them.
    widths: dict[str, int | None] = Field(default_factory=dict)
    # The user's architectures that subclass our transformer, once the driver has imported them.
    own_transformers: tuple[str, ...] | None = Field(default=None, exclude=True)
    # By architecture, for those that do not take the settings as they stand. None until then too.
    models: dict[str, ModelUse] | None = None

    @property
    def run_count(self) -> int:
        """The number of runs before those with equal ids merge."""
        draws = self.search.draws if self.search else 1
        cells = math.prod(map(len, self.grid.values())) * (len(self.conditions) or 1)
        return cells * draws * self.seeds

    @property
    def confirming_seeds(self) -> range:
        first = self.fixed["seed"] + FRESH_SEEDS_FROM
        return range(first, first + (self.search.confirm if self.search else 0))

    @property
    def task_name(self) -> str:
        return str(self.fixed.get(TASK, RUN_DEFAULTS[TASK]))

    @property
    def task_family(self) -> str:
        """`task_name`, but a subclass of the few-shot task goes by that task's."""
        return DEFAULT_TASK if self.task.reads_data else self.task_name

    def is_transformer(self, arch: str) -> bool | None:
        """Ours or a subclass of it. None if that is not known without importing it."""
        if not is_custom(arch):
            return has_attention_heads(arch)
        return None if self.own_transformers is None else arch in self.own_transformers

    def use_by(self, arch: str) -> ModelUse:
        return (self.models or {}).get(arch, _PLAIN_USE)

    def as_trained(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Settings that differ only in what their architecture never reads come out the same."""
        if self.models is None:
            return settings
        return self.use_by(settings["model.arch"]).as_trained(settings)

    def never_reads(self, arch: str, key: str) -> bool:
        return built_in_ignores(arch, key) or key in self.use_by(arch).unread

    def trains_once(self, arch: str, key: str) -> bool:
        """Whether one run of this architecture stands for every value of the setting."""
        return self.use_by(arch).trains_once(key) or (is_model_option(key) and not is_custom(arch))

    def architecture_of(self, cell: Mapping[str, Any]) -> str:
        """Of a run, or of a cell by its varied keys."""
        part = self.conditions.get(cell.get(CONDITION) or "", {})
        usual = self.grid.get("model.arch", [self.fixed.get("model.arch", "")])[0]
        return str(cell.get("model.arch") or part.get("model.arch", usual))

    @property
    def reads_width(self) -> bool:
        """Whether any run takes `model.width` as it is given."""
        return None in self.values_of(PARAMETERS)

    @property
    def axes(self) -> dict[str, list[Any]]:
        """What tells cells apart, with its values. Seeds are repeats within a cell."""
        grid = {key: each for key, each in self.grid.items() if len(each) > 1 and key != "seed"}
        for key in {key for use in (self.models or {}).values() for key in use.unread} & {*grid}:
            if all(self.trains_once(arch, key) for arch in self.values_of("model.arch")):
                del grid[key]
        return ({CONDITION: list(self.conditions)} if self.conditions else {}) | grid

    @property
    def varied_keys(self) -> list[str]:
        return list(self.axes)

    @property
    def condition_keys(self) -> list[str]:
        """The settings that any condition sets."""
        return list(dict.fromkeys(key for each in self.conditions.values() for key in each))

    @property
    def sampler(self) -> Sampler:
        return SAMPLERS[self.search.sampler] if self.search else Sampler()

    @property
    def searched_keys(self) -> list[str]:
        """The settings that tell draws apart."""
        search = self.search
        return [key for key in search.space if key not in search.pinned] if search else []

    @property
    def picks_draws(self) -> bool:
        """Whether a seed has several draws, of which the best stands for it."""
        return bool(self.searched_keys) and not self.sampler.seed_per_draw

    @property
    def threshold_key(self) -> str | None:
        """The setting that a boundary search follows. A cell's runs then differ in the very
        thing under study, and are chosen by their results: they have no mean and decide no claim.
        """
        return next(iter(self.searched_keys), None) if self.sampler.finds_threshold else None

    @property
    def objective(self) -> Score:
        """What an adaptive search optimises."""
        search = self.search
        return self.task.score(search.probe, search.metric) if search else self.task.picking

    def under(self, condition: str | None) -> "Sweep":
        """One condition's part, as a sweep without conditions. None sets nothing."""
        fixed = self.fixed | ({} if condition is None else self.conditions[condition])
        return self.model_copy(update={"fixed": fixed, "conditions": {}})

    def parts(self) -> dict[str | None, "Sweep"]:
        """By condition. A sweep without any is its own only part."""
        return {name: self.under(name) for name in self.conditions} or {None: self}

    def cells(self) -> list[dict[str, Any]]:
        """Every setting of every cell, before draws, further seeds and `with_width`."""
        given = (
            self.fixed | condition | dict(zip(self.grid, values, strict=True))
            for condition in self.conditions.values() or [{}]
            for values in itertools.product(*self.grid.values())
        )
        return [self.as_trained(_with_defaults(cell)) for cell in given]

    def seeds_of(self, first: int, draw: int | None) -> range:
        """Those of one draw, in a grid cell whose `seed` is `first`."""
        first += (draw or 0) * self.sampler.seed_per_draw
        return range(first, first + self.seeds)

    def setting_keys(self) -> list[str]:
        """Every run setting that applies, with the task's options and an own architecture's."""
        written = [*self.fixed, *self.grid, *(self.search.space if self.search else ())]
        written += self.condition_keys
        keys = [key for key in RUN_DEFAULTS if self.task.reads_data or not key.startswith("data.")]
        return [*keys, *sorted(set(filter(is_option, written)))]

    def values_of(self, key: str) -> list[Any]:
        """The values that a run setting takes, unless it is searched."""
        if self.conditions:
            parts = self.parts().values()
            return list(dict.fromkeys(value for part in parts for value in part.values_of(key)))
        if key == CLASSES and key not in self.grid:
            cells = (self.fixed | {AUGMENT: on} for on in self.values_of(AUGMENT))
            return list(dict.fromkeys(_with_defaults(cell)[key] for cell in cells))
        takes_null = any(key in use.nulls for use in (self.models or {}).values())
        usual = NOT_SET if takes_null else RUN_DEFAULTS.get(key)
        return self.grid.get(key, [self.fixed.get(key, usual)])

    def written(self, key: str) -> list[Any]:
        """The values that an option is given, with repeats, so that both of 1 and 1.0 show."""
        if self.search and key in self.search.space:
            return [self.search.pinned[key]] if key in self.search.pinned else []
        parts = (self.fixed | each for each in self.conditions.values() or [{}])
        return self.grid.get(key) or [part[key] for part in parts if key in part]

    @property
    def overridden_keys(self) -> set[str]:
        """What `--set` gave, whether as one value or as a grid."""
        return {key.removeprefix(GRID) for key in self.overrides}

    def is_part_by(self, key: str) -> bool:
        """Whether `--set` may have left out some values of this setting."""
        return key in self.overrides or CONDITION in self.overrides

    def override_flags(self) -> list[str]:
        """The overrides as `--set` takes them."""
        return [f"{key}={value}" for key, value in self.overrides.items()]

    @property
    def has_clamps(self) -> bool:
        return any(map(clamps_of, self.values_of(INTERVENTIONS)))

    def caption(self, clamped: bool | None = None) -> str:
        """What the terminal and every figure show, so a miniature is not taken for the paper."""
        flags = map(flag_in_words, self.override_flags())
        return " · ".join([self.name, *self.scope(clamped), *flags])

    def scope(self, clamped: bool | None) -> list[str]:
        """Its scale, its data, and how a model with clamps was scored."""
        data = f"{self.data_name} {'data' if self.task.reads_data else 'task'}"
        return [f"{self.scale} scale", data, *[_HOW_SCORED[clamped]] * self.has_clamps]


def default_classes(augment: bool) -> int:
    """Unless it is given, the class count grows with augmentation, which would else do nothing."""
    return int(RUN_DEFAULTS[CLASSES]) * (VARIANTS if augment else 1)


def _with_defaults(given: dict[str, Any]) -> dict[str, Any]:
    unread = {WIDTH: RUN_DEFAULTS[WIDTH]} if given.get(PARAMETERS) else {}
    return RUN_DEFAULTS | {CLASSES: default_classes(given.get(AUGMENT, False))} | given | unread


def as_typed(value: object) -> str:
    """A value the way a sweep file would spell it."""
    match value:
        case None:
            return "null"
        case EllipsisType():
            return "not set"
        case bool():
            return str(value).lower()
        case float():
            return repr(value).removesuffix(".0")
        case list() | tuple():
            return f"[{', '.join(map(as_typed, value))}]"
        case dict():
            pairs = (f"{key}: {as_typed(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        case Range():
            return as_typed({value.kind: [value.low, value.high]})
    return str(value)
