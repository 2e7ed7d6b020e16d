"""Scoring stored checkpoints with other shots, ways or data than their sweep had."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from analysis.store import layout, lock
from analysis.store.files import Store
from analysis.store.run_tables import read_as
from analysis.store.writer import Writer
from orchestrator.reopen.run_probes import RunProbes, TooLittleData
from orchestrator.reopen.stages import stages_of
from orchestrator.reopen.stored_runs import (
    at_checkpoints,
    how_to_get_checkpoints,
    open_stored_data,
    refuse_lost_checkpoints,
)
from search_spaces.errors import InputError
from search_spaces.files.loading import resolve_source
from search_spaces.settings.run import RunSettings
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.sweep import Sweep
from search_spaces.user_code.importing import UserCode
from trainers.checks.probe_memory import Room, check_probes
from trainers.pack import Pack
from trainers.problem import Problem
from trainers.task_data import TaskData

Warn = Callable[[str], None]


class Variations(NamedTuple):
    """Every combination is scored. What is empty stays as in the sweep."""

    probes: Sequence[str] = ()
    shots: Sequence[int] = ()
    ways: Sequence[int] = ()
    other_data: str | None = None


def score_variations(
    store: Store, asked: Variations, data: str | None, warn: Warn, replace: bool = False
) -> int:
    """Returns how many scorings of a checkpoint were new. Only with `replace` are scores deleted
    that are of other content at the same path."""
    manifest = store.require_manifest()
    sweep = manifest.sweep
    if not sweep.task.reads_data:
        raise InputError(
            f"--shots, --ways and --other-data: the task {sweep.task_name} makes its own "
            "sequences, and has none of these. Its report shows the scores along the context."
        )
    for name in asked.probes:
        if sweep.task.probes[sweep.task.score(name).probe].code:
            raise InputError(f"--probe {name}: is your own. Vary it in a further function.")
    source = asked.other_data and resolve_source(asked.other_data)
    runs = {row["run_id"]: manifest.run_of(row).settings for row in store.read_runs().to_pylist()}
    lock.refuse_if_held(store)
    refuse_lost_checkpoints(store, warn)
    opened = open_stored_data(manifest, runs.values(), data)
    axes: list[Sequence[Any]] = [asked.probes, asked.shots, asked.ways]
    combinations = list(itertools.product(*(each or [None] for each in axes)))
    added, has_scores, left_out = 0, False, dict[str, None]()
    latest: dict[object, RunProbes] = {}
    with UserCode.stored(manifest.sources, store.location).importable(), lock.hold(store) as token:
        _check_sizes(sweep, list(runs.values()), opened, asked)
        for run_id, run in runs.items():
            stages = source and stages_of(sweep, manifest.data_fingerprint, run)
            if (key := (run.problem, run.model, stages)) not in latest:
                latest = {key: RunProbes(sweep, run, opened)}
            scorer = _Scorer(Writer(store, token), run_id, run, latest[key], source, warn)
            if scorer.outdated and not replace:
                raise InputError(
                    f"--other-data {source}: is not, or is not prepared, as it was for its scores "
                    f"in {store.location}. "
                    "To keep both, give it another name. To delete the earlier scores, add "
                    "--replace: those of checkpoints that are gone cannot be made again."
                )
            for combination in combinations:
                try:
                    added += scorer.add(*combination)
                except TooLittleData as error:
                    left_out[str(error)] = None
            has_scores |= scorer.has_scores
    if not has_scores:
        none = f"No run has a sound checkpoint. {how_to_get_checkpoints(store)}"
        cause = next(iter(left_out), none)
        raise InputError(f"{store.location}: scored nothing. {cause}")
    for cause in left_out:
        warn(f"Left out: {cause}")
    return added


def _check_sizes(sweep: Sweep, runs: list[RunSettings], data: TaskData, asked: Variations) -> None:
    """The longest first, which is the likeliest to be refused."""
    names, room = asked.probes or [sweep.task.icl.probe], Room.here()
    axes: list[Sequence[Any]] = [sorted(each)[::-1] or [None] for each in (asked.shots, asked.ways)]
    for shots, ways in itertools.product(*axes):
        able: dict[Schedule, list[RunSettings]] = defaultdict(list)
        for run in {(run.problem, run.model): run for run in runs}.values():
            with contextlib.suppress(TooLittleData):
                able[RunProbes(sweep, run, data).schedule(shots, ways)].append(run)
        for schedule, members in able.items():
            check_probes(members, data, schedule, names, room)


class _Scorer:
    """Of one run."""

    def __init__(
        self,
        writer: Writer,
        run_id: str,
        run: RunSettings,
        probes: RunProbes,
        source: str | None,
        warn: Warn,
    ) -> None:
        self._writer, self._run_id, self._run, self._warn = writer, run_id, run, warn
        self._probes, self._source = probes, source
        self._fingerprint = probes.on(source).fingerprint if source else None
        stored = read_as(writer.store, layout.shots_file(run_id), layout.SHOTS_SCHEMA).to_pylist()
        self._rows = [  # less those of what was at that path before, or was prepared otherwise
            row
            for row in stored
            if row["data"] != source or row["data_fingerprint"] == self._fingerprint
        ]
        self.outdated = len(self._rows) < len(stored)
        self.has_scores = False  # of anything that was asked, new or not

    def add(self, probe: str | None, shots: int | None, ways: int | None) -> int:
        store, schedule = self._writer.store, self._probes.schedule(shots, ways)
        about: dict[str, Any] = {
            "probe": probe or self._probes.sweep.task.icl.probe,
            "shots": schedule.shots(self._run.data.context),
            "ways": schedule.eval_ways,
            "data": self._source,
            "data_fingerprint": self._fingerprint,
        }
        done = {row["step"] for row in self._rows if about.items() <= row.items()}
        steps, added = set(store.checkpoint_steps(self._run_id)) - done, 0
        if steps:
            name, task, arrays, built = self._probes.named(probe, shots, ways, self._source)
            pack = Pack([self._run], Problem(task, arrays, {}, task.description))
            for _ in at_checkpoints(pack, store, self._run_id, steps, self._warn):
                new = (row._asdict() | about for row in pack.score(name, built)[0])
                self._rows += [row | {"run_id": self._run_id} for row in new]
                added += 1
        if added:
            self._writer.write_rows(
                layout.shots_file(self._run_id), self._rows, layout.SHOTS_SCHEMA
            )
        self.has_scores |= bool(done or added)
        return added
