"""The part of the task contract that the driver uses, and that therefore needs no JAX."""

from collections.abc import Collection
from typing import ClassVar, Self

from search_spaces.settings.run import GENERATED, RunSettings
from search_spaces.settings.sweep import Sweep


class TaskData:
    """What a task reads from files: the driver opens it once, and it travels to the workers.

    As it stands, it is that of a task that reads nothing.
    """

    size_settings: ClassVar[tuple[str, ...]] = ()  # those that decide `bytes_on_device`

    @classmethod
    def open(cls, source: str, *, dry_run: bool = False, stored: str | None = None) -> Self:
        """A dry run downloads and caches nothing. `stored` is the fingerprint that a store names,
        for which the data may be read as the release that made the store read it."""
        return cls()

    @staticmethod
    def relative_cost(run: RunSettings, backbone: float) -> float:
        """Of one sequence, roughly, given the backbone's for one token."""
        return backbone

    @property
    def fingerprint(self) -> str | None:
        """Names the content. None in a dry run that would have had to download it."""
        return GENERATED

    @property
    def holds_images(self) -> bool:
        return False

    @property
    def outdated(self) -> str | None:
        """A warning, if a new sweep would read the data differently."""
        return None

    @property
    def skipped(self) -> str | None:
        """A warning, if files or rows were left out. `summary` says so too."""
        return None

    @property
    def nbytes(self) -> int:
        return 0

    def bytes_on_device(self, run: RunSettings) -> int:
        """At least, of the arrays that a run makes of it."""
        return 0

    def complete(self, sweep: Sweep) -> Sweep:
        """`sweep` with the defaults that depend on the data."""
        return sweep

    def check(self, runs: Collection[RunSettings], origin: str) -> None:
        """Raise `InputError` if a run asks for more than the data holds."""

    def for_training(self, runs: Collection[RunSettings]) -> Self:
        """With all that these runs need in memory, which may be more than planning did."""
        return self

    def beside(self, earlier: Self) -> Self:
        """For weights that trained on `earlier`, which need not be opened again."""
        return self

    def summary(self, sweep: Sweep) -> str | None:
        """What was read, and how much of it the runs use."""
        return None
