"""A stored run's probes: as they were in training, or with other shots, ways or data."""

import functools
import math
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from orchestrator.reopen.stages import stages_of
from search_spaces.errors import InputError, suggest
from search_spaces.files.keys import check_against_task, check_value, read_layer
from search_spaces.files.precedence import resolve_source
from search_spaces.search.plan import check_run
from search_spaces.settings.run import TASK, Past, RunSettings, is_problem_setting
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.start import relevant_stages
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import OF_HEADS, TRAIN
from search_spaces.user_code.importing import UserCode
from trainers import numerics
from trainers.checks.probe_memory import MemoryLimit, check_probes
from trainers.problem import Problem, build_probe, probe_inputs
from trainers.scoring.rows import BaselineRow
from trainers.step import Program, state_shapes
from trainers.task import Arrays, Probe, Task
from trainers.task_data import TaskData
from trainers.tasks import data_class, task_of
from trainers.transfer import place

OtherData = str | os.PathLike[str] | Mapping[str, Any]  # a source, or settings by dotted key

_SOURCE, _CLASSES = "data.source", "data.classes"


class ReadyProbe(NamedTuple):
    """A probe, with what it takes to show it to the run's model."""

    name: str
    task: Task
    arrays: Arrays  # on the device
    probe: Probe

    def baselines(self) -> Iterator[BaselineRow]:
        problem = Problem(self.task, self.arrays, {self.name: self.probe}, self.task.description)
        return problem.baselines()


class TooLittleData(InputError):
    """The run has no such sequences, though others of its sweep may."""


class ProblemProbes:
    """What the runs of one problem share: its task, its arrays and the probes built so far."""

    def __init__(
        self,
        sweep: Sweep,
        run: RunSettings,
        data: TaskData,
        check_own: Callable[[str], None] = lambda _: None,
    ) -> None:
        """`check_own` refuses a probe, given as MODULE:NAME, that is no longer the stored one."""
        self.sweep, self.data, self.task = sweep, data, task_of(run, data)
        self.on_other_data: dict[object, RunProbes] = {}  # the latest alone
        self._context, self._check_own = run.data.context, check_own
        self._built: dict[tuple[str, Schedule], Probe] = {}

    def named(self, name: str, schedule: Schedule) -> ReadyProbe:
        if (name, schedule) not in self._built:
            self._built[name, schedule] = self._build(name, schedule)
        return ReadyProbe(name, self.task, self._placed, self._built[name, schedule])

    def of_inputs(self, inputs: tuple[np.ndarray, ...]) -> ReadyProbe:
        """A user's own sequences, which have the metrics of the ICL probe."""
        with numerics.pinned():
            probe = self.task.probe_of(self._arrays, *inputs)
        return ReadyProbe(self.sweep.task.icl.probe, self.task, self._placed, probe)

    @functools.cached_property
    def _arrays(self) -> Arrays:
        with numerics.pinned():
            return jax.device_get(self.task.arrays())

    @functools.cached_property
    def _placed(self) -> Arrays:
        return place(self._arrays, None)

    def _build(self, name: str, schedule: Schedule) -> Probe:
        about, usual = self.sweep.task.probes[name], self.sweep.schedule

        def build(schedule: Schedule) -> Probe | None:
            own = schedule.model_copy(update={"probes": [about.code] if about.code else []})
            with UserCode.stored(about.sources, name).importable():
                if about.code:
                    self._check_own(about.code)
                return build_probe(self.task, name, self._arrays, own)

        if (probe := build(schedule)) is None:
            cause = f"needs {about.needs or 'more classes than this run has'}"
            raise TooLittleData(f"probe: {name} {cause}.")
        context = self._context
        if (schedule.shots(context), schedule.eval_ways) != (usual.shots(context), usual.eval_ways):
            as_many = usual.model_copy(update={"eval_sequences": schedule.eval_sequences})
            if jax.tree.all(jax.tree.map(np.array_equal, probe, build(as_many))):
                raise InputError(
                    f"shots and ways: {name} is the same whatever they are. "
                    f"Vary them on {self.sweep.task.icl.probe}."
                )
        return probe


class RunProbes:
    """Which other shots, ways and data fit depends on a run's model and its past too."""

    def __init__(self, shared: ProblemProbes, run: RunSettings) -> None:
        self.sweep, self.data, self.task = shared.sweep, shared.data, shared.task
        self._shared, self._run = shared, run

    def named(
        self,
        name: str | None = None,
        shots: int | None = None,
        ways: int | None = None,
        data: OtherData | None = None,
    ) -> ReadyProbe:
        """By default the task's probe of ICL."""
        stored = {each.code: key for key, each in self.sweep.task.own_probes.items()}
        name = self.sweep.task.score(stored.get(name, name) or self.sweep.task.icl.probe).probe
        if name == TRAIN:
            raise InputError(
                f"probe: {TRAIN} has no fixed sequences. Its scores are in the metrics of the "
                "results folder."
            )
        if data is not None and (original := self.sweep.task.sequences_of(name)) != name:
            # The rarest labels are the model's own, whatever classes the other data has.
            ready = self.named(original, shots, ways, data)
            return ready._replace(name=name, probe=self.task.under_rare_labels(ready.probe))
        if data is not None:
            ready = self._for_this_model((other := self.on(data)).named(name, shots, ways))
            if other.task.misses_training(ready.probe.origin or name, self._stages):
                raise TooLittleData(
                    f"probe: {name} asks about what the weights were trained on, and they were "
                    f"not trained on this data. Score {self.sweep.task.icl.probe} on this data "
                    "instead."
                )
            return ready
        return self._shared.named(name, self.schedule(shots, ways))

    def of_inputs(self, inputs: tuple[np.ndarray, ...]) -> ReadyProbe:
        return self._shared.of_inputs(inputs)

    def check_size(self, name: str | None, shots: int | None, ways: int | None) -> None:
        """Of a probe with other shots or ways."""
        name, schedule = name or self.sweep.task.icl.probe, self.schedule(shots, ways)
        if name in (*self.task.description.probes, *OF_HEADS) and name != TRAIN:
            check_probes([self._run], self.data, schedule, [name], MemoryLimit.here())

    def schedule(self, shots: int | None, ways: int | None) -> Schedule:
        usual = self.sweep.schedule
        if shots is None and ways is None:
            return usual
        if not self.sweep.task.reads_data:
            raise InputError(
                f"shots and ways: the task {self.sweep.task_name} has neither. Change one of its "
                f"options instead, as data={{'task.options.NAME': VALUE}}."
            )
        ways = (
            usual.eval_ways if ways is None else check_value("eval_ways", np.asarray(ways).tolist())
        )
        shots = (
            usual.eval_shots
            if shots is None
            else check_value("eval_shots", np.asarray(shots).tolist())
        )
        size = math.ceil(usual.eval_sequences / ways) * ways  # each answer equally often
        changed = usual.model_copy(
            update={"eval_shots": shots, "eval_ways": ways, "eval_sequences": size}
        )
        about = self.sweep.model_copy(update={"schedule": changed, "file": "shots and ways"})
        try:
            check_run(about, self._run.dotted(), {})
        except InputError as error:
            raise TooLittleData(str(error)) from None
        return changed

    def on(self, data: OtherData) -> "RunProbes":
        """The probes that a further stage on this data would have."""
        given = dict(data) if isinstance(data, Mapping) else {_SOURCE: os.fspath(data)}
        key = repr(given), self._run.model, self._stages
        if key not in self._shared.on_other_data:
            self._shared.on_other_data = {key: self._with_settings(self._checked_settings(given))}
        return self._shared.on_other_data[key]

    @property
    def fingerprint(self) -> str:
        """Of the data as it is prepared."""
        stages = len(self._run.past)
        return f"{self.data.fingerprint}{f' after {stages} stages' if stages else ''}"

    @functools.cached_property
    def _stages(self) -> Past:
        return stages_of(self.sweep, str(self.data.fingerprint), self._run)

    def _checked_settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        plain = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in given.items()}
        layer = read_layer(plain, "data")
        for key in layer:
            if key == TASK or not is_problem_setting(key):
                known = filter(is_problem_setting, set(self.sweep.setting_keys()) - {TASK})
                raise InputError(f"data: {key} is not a setting of the data. {suggest('', known)}")
        check_against_task(self.sweep.task_name, self.sweep.task, [layer])
        return {key: self.sweep.task.setting(key, entry.value) for key, entry in layer.items()}

    def _with_settings(self, changes: dict[str, Any]) -> "RunProbes":
        source, opened = self.sweep.source, self.data
        if _SOURCE in changes:
            source = resolve_source(changes.pop(_SOURCE))
            opened = data_class(self.sweep.task_family).open(source).beside(self.data)
        settings = self._run.dotted() | changes
        unsized = {key: value for key, value in settings.items() if key != _CLASSES}
        about = {"source": source, "file": "data", "fixed": unsized, "grid": {}, "search": None}
        sweep = self.sweep.under(None).model_copy(update=about)
        if _CLASSES not in changes:  # as many as in training, if the data holds them
            held = opened.complete(sweep).fixed.get(_CLASSES, math.inf)
            settings[_CLASSES] = min(settings[_CLASSES], held)
        check_run(sweep, settings, {})
        run = RunSettings.from_dotted(settings)
        if sweep.task.reads_data:
            past = relevant_stages(run.data, str(opened.fingerprint), self._stages)
            run = run.model_copy(update={"past": past})
        opened.check([run], "data")
        return RunProbes(ProblemProbes(sweep, run, opened.for_training([run])), run)

    def _for_this_model(self, other: ReadyProbe) -> ReadyProbe:
        """Where the other data would make another model, only its ICL inputs mean anything."""
        ours, theirs = (
            state_shapes(Program.of(self._run, task), self._run).params
            for task in (self.task, other.task)
        )
        blanks = (jax.eval_shape(task.blank_inputs) for task in (self.task, other.task))
        if ours == theirs and len({tuple(x.shape[2:] for x in each) for each in blanks}) == 1:
            return other
        icl = self.sweep.task.icl.probe
        if other.name != self.sweep.task.sequences_of(icl):
            raise InputError(
                "data: would need a model of another shape, such as one with other labels or "
                f"more positions. Only {icl} can be scored on it."
            )
        inputs = probe_inputs(other.task, other.arrays, other.probe)
        try:
            self.task.check_inputs(*inputs)
        except InputError as error:
            raise InputError(f"data: does not fit this model. {error}") from None
        ready = self.of_inputs(inputs)
        return ready._replace(probe=ready.probe._replace(units=other.probe.units))
