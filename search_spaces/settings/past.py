"""Which of the stages that weights have been through bear on how a run's data is prepared."""

from search_spaces.settings.run import DataSettings, Past, Stage
from search_spaces.settings.sweep import GAUSSIAN, GENERATED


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
