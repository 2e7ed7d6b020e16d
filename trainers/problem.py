"""A task made ready to train on: its arrays on the device, and its probes."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
from jax.sharding import Mesh

from search_spaces.settings.schedule import Schedule
from search_spaces.settings.task_description import TRAIN, TaskDescription
from search_spaces.user_code import own_probes
from trainers import numerics
from trainers.scoring.lineage import HostInputs
from trainers.scoring.own_probe import FindProbe, build_own_probe, call_own_probe
from trainers.scoring.rows import BaselineRow, baseline_rows
from trainers.task import Arrays, Probe, Scores, Sequences, Task
from trainers.transfer import concatenate_batches, place


class Problem(NamedTuple):
    """What all runs with one `RunSettings.problem` share."""

    task: Task
    arrays: Arrays
    probes: dict[str, Probe]  # those that are scored in training
    description: TaskDescription  # the task's, under the schedule's `eval_labels`

    @classmethod
    def build(cls, task: Task, schedule: Schedule, mesh: Mesh | None = None) -> "Problem":
        with numerics.pinned():
            arrays = jax.device_get(task.arrays())
        description = task.description.under_labels(schedule.eval_labels)
        names = scored_probes(description, schedule)
        built = {name: build_probe(task, name, arrays, schedule) for name in names}
        probes = {name: probe for name, probe in built.items() if probe}
        return cls(task, place(arrays, mesh), probes, description)

    def baselines(self) -> Iterator[BaselineRow]:
        """What each reference predictor scores."""

        def score(arrays: Arrays, sequences: Sequences, key: jax.Array) -> dict[str, Scores]:
            return self.task.baselines(arrays, sequences, *self.task.render(key, arrays, sequences))

        compiled = numerics.jit(score)
        for name, probe in self.probes.items():
            if not probe.has_baselines:
                continue
            found = concatenate_batches(
                [compiled(self.arrays, *batch) for batch in probe.batches()]
            )
            for predictor, scores in found.items():
                yield from baseline_rows(self.task, predictor, name, probe, scores)


def scored_probes(description: TaskDescription, schedule: Schedule) -> list[str]:
    """Those whose fixed sequences are scored in training."""
    own = own_probes.by_name(schedule.probes)
    return [
        name
        for name, probe in description.probes.items()
        if name not in (TRAIN, *own) and (name in schedule.probes or not probe.optional)
    ] + list(own)


@numerics.pinned()
def build_probe(task: Task, name: str, arrays: Arrays, schedule: Schedule) -> Probe | None:
    """One of the task's, or a user's own that `schedule` names."""
    code = own_probes.by_name(schedule.probes).get(name)
    probe = (
        build_own_probe(task, code, arrays, _built_in(task, arrays, schedule), schedule.eval_labels)
        if code
        else task.probe(name, arrays, schedule)
    )
    return probe and probe._replace(sequences=jax.device_get(probe.sequences))


@numerics.pinned()
def own_probe_inputs(task: Task, code: str, arrays: Arrays, schedule: Schedule) -> HostInputs:
    """What the user's function MODULE:NAME returns."""
    return call_own_probe(task, code, _built_in(task, arrays, schedule), schedule.eval_labels)[0]


def _built_in(task: Task, arrays: Arrays, schedule: Schedule) -> FindProbe:
    def with_inputs(name: str) -> tuple[Probe, HostInputs] | None:
        probe = build_probe(task, name, arrays, schedule)
        return probe and (probe, probe_inputs(task, arrays, probe))

    return with_inputs


def probe_inputs(task: Task, arrays: Arrays, probe: Probe) -> HostInputs:
    """What the model is shown of a probe."""
    render, on_device = numerics.jit(task.render), place(arrays, None)
    inputs = concatenate_batches([render(key, on_device, batch) for batch, key in probe.batches()])
    return tuple(each[: probe.size] for each in inputs)
