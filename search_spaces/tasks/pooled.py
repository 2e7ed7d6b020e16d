"""What tasks have in common that train on a fixed pool of functions or chains."""

from collections.abc import Mapping
from typing import Any

from search_spaces.settings.constraints import Conflicts
from search_spaces.settings.fields import INT32_MAX
from search_spaces.settings.run import TASK, TASK_OPTIONS
from search_spaces.settings.task_description import (
    LOSS,
    TRAIN,
    Metric,
    ProbeDescription,
    Score,
    TaskDescription,
)

ICL_HOLDOUT, ICL_PICKING, IWL = "icl_holdout", "icl_picking", "iwl"
MAX_POOL = 2**24


def distance_to(predictor: str) -> str:
    """The metric's name."""
    return f"distance_to_{predictor}"


def describe_pooled(
    *,
    members: str,
    loss: str,
    distance: str,
    predictors: Mapping[str, str],
    probes: Mapping[str, ProbeDescription] = {},
    metrics: Mapping[str, Metric] = {},
    **rest: Any,
) -> TaskDescription:
    """`members` is what the pool holds; `loss` and `distance` are the metrics' titles.
    `probes` and `metrics` are the task's further ones."""
    distances = {
        distance_to(name): Metric(title=f"{distance} {title}", distance_to=name)
        for name, title in predictors.items()
    }
    scored = (LOSS, *distances)
    return TaskDescription(
        icl=Score(ICL_HOLDOUT, LOSS),
        picking=Score(ICL_PICKING, LOSS),
        iwl=Score(IWL, LOSS),
        metrics={LOSS: Metric(title=loss)} | distances | dict(metrics),
        predictors=dict(predictors),
        probes={
            TRAIN: ProbeDescription(title="Training batches"),
            ICL_HOLDOUT: ProbeDescription(title=f"ICL on fresh {members}", metrics=scored),
            ICL_PICKING: ProbeDescription(title=f"ICL on other fresh {members}", metrics=scored),
            IWL: ProbeDescription(title=f"IWL on the pool's {members}", metrics=scored),
            **probes,
        },
        setting_titles={"task.options.pool": "pool size", "task.options.seed": "pool seed"},
        **rest,
    )


def range_conflicts(run: Mapping[str, Any], **ranges: tuple[float, float]) -> Conflicts:
    """`ranges` has the lowest and the highest value of each option."""
    for option, (low, high) in ranges.items():
        if not low <= run[TASK_OPTIONS + option] <= high:
            yield [TASK_OPTIONS + option], f"should be from {low:,} to {high:,}."


def pool_conflicts(run: Mapping[str, Any], **ranges: tuple[float, float]) -> Conflicts:
    """`ranges` has those of the task's other options."""
    yield from range_conflicts(run, **ranges, pool=(1, MAX_POOL), seed=(0, INT32_MAX))
    if run["model.tie_labels"]:
        yield ["model.tie_labels", TASK], "this task has no labels. Leave it out."
