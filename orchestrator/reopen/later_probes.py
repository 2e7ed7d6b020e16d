"""Scoring stored checkpoints on probes that their sweep did not have."""

import contextlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from analysis.store import layout, lock
from analysis.store.files import Store
from analysis.store.run_tables import read_as
from analysis.store.writer import Writer
from orchestrator.reopen.later_heads import StoredHeads
from orchestrator.reopen.own_data import ARRAYS, OwnData
from orchestrator.reopen.probe_changes import take_up_own_probes
from orchestrator.reopen.stored_runs import (
    at_checkpoints,
    how_to_get_checkpoints,
    open_stored_data,
    refuse_lost_checkpoints,
)
from search_spaces.errors import InputError, suggest
from search_spaces.settings.run import RunSettings, has_attention_heads
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import ABLATIONS, OF_HEADS, ProbeDescription
from search_spaces.user_code.importing import UserCode
from search_spaces.user_code.own_probes import by_name, with_own_probes
from trainers.task_data import TaskData
from trainers.tasks import task_of

if TYPE_CHECKING:
    from trainers.problem import Problem
    from trainers.task import Probe


def score_checkpoints(
    store: Store,
    probes: Sequence[str],
    data: str | None,
    warn: Callable[[str], None],
    replace: bool = False,
) -> int:
    """Returns how many scorings of a checkpoint on a probe were new. Only with `replace` are the
    scores of an own probe deleted, if its sequences have changed."""
    from trainers.checks.probe_memory import Room, check_probes

    manifest = store.require_manifest()
    sweep = manifest.sweep
    runs = {row["run_id"]: manifest.run_of(row).settings for row in store.read_runs().to_pylist()}
    task = with_own_probes(sweep.task, probes, sweep.folder, "--probe")
    names = list(dict.fromkeys(probe.rpartition(":")[2] for probe in probes))
    own = {name: task.own_probes[name] for name in names if name in task.own_probes}
    for name in names:
        _check_probe(name, sweep, runs.values(), name in own)
    lock.refuse_if_held(store)
    refuse_lost_checkpoints(store, warn)
    opened = open_stored_data(manifest, runs.values(), data)
    with UserCode.stored(manifest.sources, store.location).importable(), lock.hold(store) as token:
        OwnData(manifest, opened, store.location).check(ARRAYS, runs.values())
        built_in = [name for name in names if name not in own]
        check_probes(runs.values(), opened, sweep.schedule, built_in, Room.here())
        writer = Writer(store, token)
        if runs:
            take_up_own_probes(writer, own, runs, opened, replace, warn)
        scorer = _Scorer(writer, opened, sweep.schedule, own, warn)
        added = sum(scorer.add(*run, name) for run in runs.items() for name in names)
    for name in names:
        if name not in scorer.stored:
            raise InputError(
                f"--probe {name}: scored nothing, since no run that it applies to has a sound "
                f"checkpoint. {how_to_get_checkpoints(store)}"
            )
    return added


def _check_probe(probe: str, sweep: Sweep, runs: Collection[RunSettings], own: bool) -> None:
    optional, listed = sweep.task.optional_probes, sweep.schedule.probes
    if ABLATIONS in listed:
        listed = (*listed, *OF_HEADS)
    if not own and probe not in (*optional, *sweep.task.probes):
        hint = suggest(probe, optional)
        raise InputError(f"--probe: {probe} is unknown. {hint} Name your own as MODULE:NAME.")
    if not (own or probe in optional) or probe in (*listed, *by_name(listed)):
        raise InputError(f"--probe {probe}: is scored in training, wherever it applies.")
    if probe in OF_HEADS and not any(has_attention_heads(run.model.arch) for run in runs):
        raise InputError(f"--probe {probe}: this sweep has no transformer.")


class _Scorer:
    def __init__(
        self,
        writer: Writer,
        data: TaskData,
        schedule: Schedule,
        own: Mapping[str, ProbeDescription],
        warn: Callable[[str], None],
    ) -> None:
        self._writer, self._warn, self._data, self._own = writer, warn, data, own
        self._heads_in_training = not OF_HEADS.isdisjoint(schedule.probes)
        self._schedule = schedule.model_copy(update={"probes": ()})
        self._with_own = schedule.model_copy(update={"probes": [p.code for p in own.values()]})
        self._code = {name: UserCode.stored(each.sources, "--probe") for name, each in own.items()}
        self._problems: dict[object, Problem] = {}  # the latest alone
        self._probes: dict[str, Probe | None] = {}  # of that problem
        self._holders: dict[tuple[object, str], str] = {}
        self.stored: set[str] = set()  # the probes that have a row, new or not

    def add(self, run_id: str, run: RunSettings, probe: str) -> int:
        from trainers.pack import Pack

        if probe in OF_HEADS:
            return self._add_heads(run_id, run, probe) if has_attention_heads(run.model.arch) else 0
        store, name = self._writer.store, layout.metrics_file(run_id, probe)
        rows = read_as(store, name, layout.METRICS_SCHEMA).to_pylist()
        if rows:
            self._restore_baselines(run_id, run, probe)
        if not (steps := self._left(run_id, probe, {row["step"] for row in rows})):
            return 0
        problem = self._problem(run)
        if not (built := self._probe(run_id, problem, probe)):
            self._warn(f"Run {run_id} has too little data for {probe}. It is left out.")
            return 0
        pack, added = Pack([run], problem), 0
        for _ in at_checkpoints(pack, store, run_id, steps, self._warn):
            rows += [{"run_id": run_id, **row._asdict()} for row in pack.score(probe, built)[0]]
            added += 1
            self.stored.add(probe)
        self._writer.write_rows(name, rows, layout.METRICS_SCHEMA)
        return added

    def _restore_baselines(self, run_id: str, run: RunSettings, probe: str) -> None:
        """The first run of each problem that was scored holds them."""
        if self._holders.setdefault((run.problem, probe), run_id) == run_id:
            name = layout.baselines_file(run_id, probe)
            if self._writer.store.read(name) is None:
                self._probe(run_id, self._problem(run), probe)

    def _add_heads(self, run_id: str, run: RunSettings, probe: str) -> int:
        from trainers.pack import Pack

        heads = StoredHeads(self._writer, run_id, self._heads_in_training)
        if not (steps := self._left(run_id, probe, heads.steps(probe))):
            return 0
        pack, added = Pack([run], self._problem(run)), 0
        for step in at_checkpoints(pack, self._writer.store, run_id, steps, self._warn):
            [rows] = pack.score_heads(ablations=probe == ABLATIONS)
            heads.put(step, [{"run_id": run_id, **row._asdict()} for row in rows])
            added += 1
            self.stored.add(probe)
        return added

    def _left(self, run_id: str, probe: str, done: set[int]) -> set[int]:
        if done:
            self.stored.add(probe)
        return set(self._writer.store.checkpoint_steps(run_id)) - done

    def _problem(self, run: RunSettings) -> "Problem":
        from trainers.problem import Problem

        if run.problem not in self._problems:
            self._problems = {run.problem: Problem.build(task_of(run, self._data), self._schedule)}
            self._probes = {}
        return self._problems[run.problem]

    def _probe(self, run_id: str, problem: "Problem", name: str) -> "Probe | None":
        """On building it, also stores what the reference predictors score."""
        from trainers.problem import build_probe

        if name not in self._probes:
            with self._code[name].importable() if name in self._code else contextlib.nullcontext():
                probe = build_probe(problem.task, name, problem.arrays, self._with_own)
            self._probes[name] = probe
            if probe and (found := list(problem._replace(probes={name: probe}).baselines())):
                rows = [{"run_id": run_id, **row._asdict()} for row in found]
                file = layout.baselines_file(run_id, name)
                self._writer.write_rows(file, rows, layout.BASELINES_SCHEMA)
        return self._probes[name]
