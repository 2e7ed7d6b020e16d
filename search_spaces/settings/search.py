"""The settings of a search: its ranges, its sampler and how many draws it makes."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from search_spaces.settings.fields import Count, Frozen, Kind, Real, Seed, Word, one_of


class Range(Frozen):
    kind: Literal["log_uniform", "uniform"]
    low: Real
    high: Real

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.low >= self.high:
            raise ValueError("is empty or reversed; write [low, high] with low below high")
        if self.kind == "log_uniform" and self.low <= 0:
            raise ValueError("should start above 0; use uniform for a range that includes 0")
        return self


class Sampler(NamedTuple):
    """What sets one kind of search apart. How each chooses its draws is in `search/`."""

    reads: tuple[str, ...] = ()  # the keys of `search` that not every sampler has
    adaptive: bool = False  # it draws in waves, each from the results of those before
    seed_per_draw: bool = False  # so its draws are its repeats, and none competes with another
    finds_threshold: bool = False  # it asks where along one setting ICL emerges


_WAVE_KEYS = ("startup_draws", "draws_at_once")
SAMPLERS = {
    "sobol": Sampler(),
    "random": Sampler(),
    "tpe": Sampler((*_WAVE_KEYS, "probe", "metric", "pruner", "grace_steps"), adaptive=True),
    # A threshold is that of all seeds, so each draw tries another.
    "boundary": Sampler(_WAVE_KEYS, adaptive=True, seed_per_draw=True, finds_threshold=True),
}


class Search(Frozen):
    draws: Annotated[Count, Kind.EXTENT] = 15
    """How many sets of values are drawn for each cell."""
    confirm: Annotated[Seed, Field(le=1000), Kind.EXTENT] = 0
    """After the search, each cell's best draw trains on this many fresh seeds."""
    sampler: Annotated[str, one_of(*SAMPLERS), Kind.IDENTITY] = "sobol"
    """How values are drawn: `sobol`, `random`, `tpe` or `boundary`."""
    startup_draws: Annotated[Count, Kind.IDENTITY] = 5
    """With `tpe` or `boundary`: the first draws, which all cells share."""
    draws_at_once: Annotated[Count, Kind.IDENTITY] = 2
    """With `tpe` or `boundary`: the draws in each later wave."""
    probe: Annotated[Word, Kind.IDENTITY]
    """With `tpe`: the probe to optimise. By default it is the task's validation probe."""
    metric: Annotated[Word | None, Kind.IDENTITY] = None
    """With `tpe`: the metric to optimise. By default it is the probe's own."""
    pruner: Annotated[str, one_of("none", "asha"), Kind.IDENTITY] = "none"
    """With `tpe`: `asha` stops runs early that are worse than the median."""
    grace_steps: Annotated[Count | None, Kind.IDENTITY] = None
    """With `asha`: the first step at which a run may stop. By default, a quarter of `steps`."""
    space: Annotated[dict[str, Range], Kind.IDENTITY]
    # Searched keys that --set fixed. They are still drawn, so that the others keep their values.
    pinned: Annotated[dict[str, Any], Kind.IDENTITY] = Field(default_factory=dict)

    @property
    def adaptive(self) -> bool:
        return SAMPLERS[self.sampler].adaptive

    @property
    def shared_draws(self) -> int:
        """How many draws are made up front, the same for every grid cell."""
        return min(self.draws, self.startup_draws) if self.adaptive else self.draws
