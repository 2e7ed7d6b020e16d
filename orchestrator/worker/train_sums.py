"""Which steps a run's sums of training scores cover, and so its next `train` row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from search_spaces.settings.sweep import Schedule
from search_spaces.settings.task_description import TRAIN
from trainers.step import State


def summed_since(schedule: Schedule, first_step: int, step: int) -> int:
    """The last evaluation that was due, up to and including `step`.

    One that only marks the end of a command does not count, since a longer run has none there.
    """
    further = (each for each in schedule.further_steps if each <= step)
    return max([last_on_cadence(schedule, first_step, step), *further])


def last_on_cadence(schedule: Schedule, first_step: int, step: int) -> int:
    return max(first_step, step - step % schedule.eval_every)


def without_earlier_rows(state: State, metrics: pa.Table, begun: int, since: int) -> State:
    """From sums that began after step `begun`, take what the rows up to `since` have reported.

    Checkpoints of formats 1 and 2 have such sums. A score that has no rows, as it only feeds a
    chance level, keeps its mean.
    """
    step, rows = int(state.step), metrics.filter(pc.equal(metrics["probe"], TRAIN))
    reported = rows.filter(pc.equal(rows["step"], since)).to_pylist()
    means = {row["metric"]: row["value"] for row in reported}  # these too began after `begun`
    sums = {
        name: float(total) - (since - begun) * means.get(name, float(total) / (step - begun))
        for name, total in state.train_sums.items()
    }
    left = {name: np.asarray(total * (step > since), np.float32) for name, total in sums.items()}
    return state._replace(train_sums=left)  # type: ignore[arg-type]
