"""Runs that begin from another store's checkpoints."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from search_spaces.settings.fields import Frozen, Kind, Seed
from search_spaces.settings.run import Past, RunSettings

EVERY_RUN = "*"  # in `parents`, where `start.run` names one for all


def _read_run(value: object) -> object:
    if not isinstance(value, str):
        raise ValueError("was read as a number. Put the run's id in quotes")
    return value.strip().lower()


class Parent(Frozen):
    """The checkpoint that a run begins from."""

    run_id: str
    step: int
    digest: str  # of its content, which is part of the new run's id
    # The stages that made it, its own run's last. None in format 2, whose runs ignore them.
    past: Past | None = None
    adam_steps: int | None = None  # that its moments hold, if Adam took over in a later stage


class Start(Frozen):
    store: Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$"), Kind.EXECUTION]
    run: Annotated[
        Annotated[str, Field(min_length=1), BeforeValidator(_read_run)] | None, Kind.IDENTITY
    ] = None
    step: Annotated[Seed | None, Kind.IDENTITY] = None  # by default, where the parent finished
    # By `key_of`. The driver finds them, and a store keeps them.
    parents: Annotated[dict[str, Parent], Kind.EXTENT] = Field(default_factory=dict)

    def key_of(self, run: RunSettings, task_defaults: Mapping[str, Any]) -> str:
        return EVERY_RUN if self.run else run.run_id("", task_defaults)
