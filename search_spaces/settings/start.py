"""Runs that begin from another store's checkpoints, and which of the stages that those weights
have been through bear on how a run's data is prepared."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from search_spaces.settings.fields import Frozen, Kind, Seed
from search_spaces.settings.run import GAUSSIAN, GENERATED, DataSettings, Past, RunSettings, Stage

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
    interventions: str = "[]"  # its run's, which a stage does not inherit


class Start(Frozen):
    store: Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$"), Kind.EXECUTION]
    """The results folder or URI whose checkpoints the runs begin from."""
    run: Annotated[
        Annotated[str, Field(min_length=1), BeforeValidator(_read_run)] | None, Kind.IDENTITY
    ] = None
    """One run's id, or its first characters, that all runs begin from. By default each begins from
    the run with its own seed and model."""
    step: Annotated[Seed | None, Kind.IDENTITY] = None
    """The step of the checkpoint to begin from. By default it is the last."""
    # By `key_of`. The driver finds them, and a store keeps them.
    parents: Annotated[dict[str, Parent], Kind.EXTENT] = Field(default_factory=dict)

    def key_of(self, run: RunSettings, task_defaults: Mapping[str, Any]) -> str:
        return EVERY_RUN if self.run else run.run_id("", task_defaults)


def relevant_stages(data: DataSettings, fingerprint: str, past: Past) -> Past:
    """Empty where the data would be prepared as for new weights."""
    related = tuple(
        stage for stage in past if stage.after_unknown or _may_overlap(stage, data, fingerprint)
    )
    split = fingerprint, data.seed, data.holdout_classes
    if any((s.fingerprint, s.data.seed, s.data.holdout_classes) != split for s in related):
        return related
    if not related or fingerprint == GAUSSIAN:
        return ()
    return () if _transform(transforming_stage(related).data) == _transform(data) else related


def transforming_stage(past: Past) -> Stage:
    """The stage whose input transform the weights have learned with ever since."""
    return next((stage for stage in reversed(past) if stage.afresh), past[0])


def has_same_classes(stage: Stage, data: DataSettings, fingerprint: str) -> bool:
    """Whether both choose from one list of classes. Each seed makes other Gaussian ones."""
    return stage.fingerprint == fingerprint and (
        fingerprint != GAUSSIAN or stage.data.seed == data.seed
    )


def _may_overlap(stage: Stage, data: DataSettings, fingerprint: str) -> bool:
    if GAUSSIAN in (stage.fingerprint, fingerprint):
        return has_same_classes(stage, data, fingerprint)
    return stage.source != GENERATED


def _transform(data: DataSettings) -> object:
    """With the split, this decides it. Whitening is fitted to the training classes."""
    return data.image_size, data.features and (data.features, data.classes, data.augment)
