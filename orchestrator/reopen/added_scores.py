"""What `evaluate` does: scoring stored checkpoints on what their sweep did not ask for."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from analysis.store import layout, lock
from analysis.store.files import Store
from analysis.store.lock import Writer
from analysis.store.manifest import Manifest
from analysis.store.rewrites import Rewrites
from analysis.store.run_tables import read_file, read_files
from orchestrator.reopen.own_data import record_own_probes
from orchestrator.reopen.run_probes import TooLittleData
from orchestrator.reopen.stored_runs import StoredRuns, UnsoundCheckpoint, refuse_lost_checkpoints
from orchestrator.reopen.trained_model import TrainedModel
from search_spaces.errors import InputError, suggest
from search_spaces.files.precedence import resolve_source
from search_spaces.settings.run import RunSettings
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import ABLATIONS, HEAD_COLUMNS, OF_HEADS
from search_spaces.user_code.own_probes import by_name, with_own_probes
from trainers.checks.probe_memory import MemoryLimit, check_probes
from trainers.scoring.heads import heads_of
from trainers.scoring.rows import BaselineRow, HeadRow, MetricRow
from trainers.step import Program

Warn = Callable[[str], None]

Fields = dict[str, Any]


class Variations(NamedTuple):
    """Every combination is scored. What is empty stays as in the sweep."""

    probes: Sequence[str] = ()
    shots: Sequence[int] = ()
    ways: Sequence[int] = ()
    other_data: str | None = None


def add_probes(
    store: Store, probes: Sequence[str], data: str | None, warn: Warn, replace: bool = False
) -> int:
    """Returns how many scorings of a checkpoint on a probe were new. Only with `replace` are the
    scores of an own probe deleted, if its sequences have changed."""
    manifest = store.require_manifest()
    sweep, runs = manifest.sweep, _runs_by_problem(store, manifest)
    task = with_own_probes(sweep.task, probes, sweep.folder, "--probe")
    names = list(dict.fromkeys(probe.rpartition(":")[2] for probe in probes))
    own = {name: task.own_probes[name] for name in names if name in task.own_probes}
    for name in names:
        _check_probe(name, sweep, name in own)
    with _reopened(store, manifest, runs, data, warn) as (stored, writer):
        for name in OF_HEADS.intersection(names):
            if not any(_has_heads(stored, run_id, name) for run_id in runs):
                raise InputError(
                    f"--probe {name}: this sweep has no transformer, and no module that names "
                    "its attention with trainers.tap."
                )
        built_in = [name for name in names if name not in own]
        check_probes(runs.values(), stored.data, sweep.schedule, built_in, MemoryLimit.here())
        if runs:
            record_own_probes(writer, own, runs, stored.data, replace, warn)
        stored.use_checked_probes(own)
        scoring = _Scoring(stored, writer, warn)
        for run_id, name in itertools.product(runs, names):
            try:
                if name not in OF_HEADS:
                    scoring.add_probe(run_id, name)
                elif _has_heads(stored, run_id, name):
                    scoring.add_heads(run_id, name)
            except TooLittleData:
                warn(f"Run {run_id} has too little data for {name}. It is left out.")
    for name in names:
        if name not in scoring.with_scores:
            raise InputError(
                f"--probe {name}: scored nothing, since no run that it applies to has a sound "
                f"checkpoint. {_how_to_get_checkpoints(store)}"
            )
    return scoring.added


def add_variations(
    store: Store, asked: Variations, data: str | None, warn: Warn, replace: bool = False
) -> int:
    """Returns how many scorings of a checkpoint were new. Only with `replace` are scores deleted
    that are of other content at the same path."""
    manifest = store.require_manifest()
    _check_can_vary(manifest.sweep, asked.probes)
    source = asked.other_data and resolve_source(asked.other_data)
    runs, left_out = _runs_by_problem(store, manifest), dict[str, None]()
    names = asked.probes or [manifest.sweep.task.icl.probe]
    usual: Sequence[int | None] = [None]
    sizes = list(itertools.product(asked.shots or usual, asked.ways or usual))
    with _reopened(store, manifest, runs, data, warn) as (stored, writer):
        _check_memory(stored, names, sizes)
        scoring = _Scoring(stored, writer, warn)
        for index, run_id in enumerate(runs):
            other = stored.probes(run_id).on(source) if source else None
            if other and other.data.skipped and not index:
                warn(other.data.skipped)
            file = _ShotsFile(writer, run_id, source, other.fingerprint if other else None)
            if file.is_outdated and not replace:
                raise InputError(
                    f"--other-data {source}: the data, or how it is prepared, has changed since "
                    f"it was scored in {store.location}. To keep both, give it another name. To "
                    "delete the earlier scores, add --replace: those of checkpoints that are gone "
                    "cannot be made again."
                )
            with file.rewrites:
                for name, (shots, ways) in itertools.product(names, sizes):
                    try:
                        scoring.add_variation(run_id, name, shots, ways, file)
                    except TooLittleData as error:
                        left_out[str(error)] = None
    if not scoring.with_scores:
        none = f"No run has a sound checkpoint. {_how_to_get_checkpoints(store)}"
        raise InputError(f"{store.location}: scored nothing. {next(iter(left_out), none)}")
    for cause in left_out:
        warn(f"Left out: {cause}")
    return scoring.added


class _ProbeFiles:
    """A probe that is added has files of its own."""

    def __init__(self, writer: Writer, run_id: str, probe: str) -> None:
        self._writer, self._run_id = writer, run_id
        self._name = layout.metrics_file(run_id, probe)
        self._baselines = layout.baselines_file(run_id, probe)
        self._rows = read_file(writer.store, self._name).to_pylist()

    def steps(self) -> set[int]:
        return {row["step"] for row in self._rows}

    def put(self, rows: Sequence[MetricRow]) -> None:
        if rows:
            self._rows += _of_run(self._run_id, rows)
            self._writer.write_rows(self._name, self._rows, layout.METRICS_SCHEMA)

    def has_baselines(self) -> bool:
        return self._writer.store.read(self._baselines) is not None

    def put_baselines(self, rows: Iterable[BaselineRow]) -> None:
        if found := _of_run(self._run_id, rows):
            self._writer.write_rows(self._baselines, found, layout.BASELINES_SCHEMA)


class _HeadFiles:
    """A head has one row for a step, so ablations join the row that `heads` has made."""

    def __init__(self, writer: Writer, run_id: str, scored_in_training: bool) -> None:
        self.rewrites, self._run_id = Rewrites(writer), run_id
        tables = read_files(writer.store, layout.HEADS, [run_id])
        self._files: dict[str, list[Fields]] = {name: t.to_pylist() for name, t in tables.items()}
        # Training counts on its own files to hold its steps alone, in order.
        self._for_new_steps = layout.heads_file(run_id, ABLATIONS if scored_in_training else None)

    def steps(self, probe: str) -> set[int]:
        rows = (row for rows in self._files.values() for row in rows)
        return {row["step"] for row in rows if row[HEAD_COLUMNS[probe]] is not None}

    def put(self, step: int, rows: Sequence[HeadRow]) -> None:
        holders = (name for name, old in self._files.items() if any(r["step"] == step for r in old))
        name = next(holders, self._for_new_steps)
        by_head = {_step_and_head(row): row for row in self._files.get(name, [])}
        for row in _of_run(self._run_id, rows):
            stored = by_head.get(_step_and_head(row), {})
            by_head[_step_and_head(row)] = row | {k: v for k, v in stored.items() if v is not None}
        self._files[name] = list(by_head.values())
        self.rewrites.put(name, pa.Table.from_pylist(self._files[name], layout.HEADS_SCHEMA))
        self.rewrites.store_if_due()


class _ShotsFile:
    """For scores on `source`, which is None for the sweep's own data. `about` has the probe, the
    shots and the ways."""

    def __init__(
        self, writer: Writer, run_id: str, source: str | None, fingerprint: str | None
    ) -> None:
        self.rewrites, self._run_id, self.source = Rewrites(writer), run_id, source
        self._name = layout.shots_file(run_id)
        self._data = {"data": source, "data_fingerprint": fingerprint}
        stored = read_file(writer.store, self._name).to_pylist()
        self._rows = [  # less those of what was at that path before, or was prepared otherwise
            row for row in stored if row["data"] != source or row["data_fingerprint"] == fingerprint
        ]
        self.is_outdated = len(self._rows) < len(stored)

    def steps(self, about: Fields) -> set[int]:
        return {row["step"] for row in self._rows if (about | self._data).items() <= row.items()}

    def put(self, about: Fields, rows: Sequence[MetricRow]) -> None:
        if rows:
            self._rows += [row | about | self._data for row in _of_run(self._run_id, rows)]
            self.rewrites.put(self._name, pa.Table.from_pylist(self._rows, layout.SHOTS_SCHEMA))
            self.rewrites.store_if_due()


class _Scoring:
    """Each method scores one run at the checkpoints that lack that score."""

    def __init__(self, stored: StoredRuns, writer: Writer, warn: Warn) -> None:
        self._stored, self._writer, self._warn = stored, writer, warn
        self._with_baselines: set[tuple[object, str]] = set()  # a problem and a probe
        self.with_scores: set[str] = set()  # the probes that have a row, new or not
        self.added = 0

    def add_probe(self, run_id: str, name: str) -> None:
        files, probes = _ProbeFiles(self._writer, run_id, name), self._stored.probes(run_id)
        steps = self._unscored(run_id, name, files.steps())
        # The first run of each problem that is scored holds what the reference predictors score.
        key = self._stored.runs[run_id].problem, name
        if (steps or files.steps()) and key not in self._with_baselines:
            if not files.has_baselines():
                files.put_baselines(probes.named(name).baselines())
            self._with_baselines.add(key)
        if steps:
            ready = probes.named(name)
            models = self._models(run_id, name, steps)
            files.put([row for model in models for row in model.metric_rows(ready)])

    def add_heads(self, run_id: str, name: str) -> None:
        in_training = not OF_HEADS.isdisjoint(self._stored.sweep.schedule.probes)
        files = _HeadFiles(self._writer, run_id, in_training)
        steps = self._unscored(run_id, name, files.steps(name))
        with files.rewrites:
            for model in self._models(run_id, name, steps):
                files.put(model.step, model.head_rows(name))  # each, since ablations are slow

    def add_variation(
        self, run_id: str, name: str, shots: int | None, ways: int | None, file: _ShotsFile
    ) -> None:
        probes, context = self._stored.probes(run_id), self._stored.runs[run_id].data.context
        schedule = probes.schedule(shots, ways)
        about = {"probe": name, "shots": schedule.shots(context), "ways": schedule.eval_ways}
        if steps := self._unscored(run_id, name, file.steps(about)):
            ready = probes.named(name, shots, ways, file.source)
            models = self._models(run_id, name, steps)
            file.put(about, [row for model in models for row in model.metric_rows(ready)])

    def _unscored(self, run_id: str, name: str, scored: set[int]) -> list[int]:
        if scored:
            self.with_scores.add(name)
        return sorted(set(self._writer.store.checkpoint_steps(run_id)) - scored)

    def _models(self, run_id: str, name: str, steps: list[int]) -> Iterator[TrainedModel]:
        """At each of these checkpoints that is sound. The caller scores each."""
        for step in steps:
            try:
                model = self._stored.model(run_id, step)
            except UnsoundCheckpoint as error:
                self._warn(f"{error} It is left out.")
            else:
                yield model
                self.added += 1
                self.with_scores.add(name)


def _runs_by_problem(store: Store, manifest: Manifest) -> dict[str, RunSettings]:
    """Those of one problem come together, so that its arrays and probes are built once."""
    groups: dict[object, dict[str, RunSettings]] = defaultdict(dict)
    for row in store.read_runs().to_pylist():
        run = manifest.run_of(row).settings
        groups[run.problem][row["run_id"]] = run
    return {run_id: run for group in groups.values() for run_id, run in group.items()}


@contextlib.contextmanager
def _reopened(
    store: Store, manifest: Manifest, runs: dict[str, RunSettings], data: str | None, warn: Warn
) -> Iterator[tuple[StoredRuns, Writer]]:
    lock.refuse_if_held(store, warn)
    refuse_lost_checkpoints(store, warn)
    stored = StoredRuns(store, manifest, runs, data)
    if stored.data.outdated:
        warn(stored.data.outdated)
    with stored.code.importable(), lock.hold(store) as token:
        yield stored, Writer(store, token)


def _check_probe(probe: str, sweep: Sweep, own: bool) -> None:
    optional, listed = sweep.task.optional_probes, sweep.schedule.probes
    if ABLATIONS in listed:
        listed = (*listed, *OF_HEADS)
    if not own and probe not in (*optional, *sweep.task.probes):
        hint = suggest(probe, optional)
        raise InputError(f"--probe: {probe} is unknown. {hint} Name your own as MODULE:NAME.")
    if not (own or probe in optional) or probe in (*listed, *by_name(listed)):
        raise InputError(
            f"--probe {probe}: is scored in training, for every run that it applies to, so there "
            "is nothing to add. Its scores are in the report."
        )


def _has_heads(stored: StoredRuns, run_id: str, probe: str) -> bool:
    heads = heads_of(Program.of(stored.runs[run_id], stored.probes(run_id).task))
    return heads is not None and (probe == ABLATIONS or bool(heads.patterns))


def _check_can_vary(sweep: Sweep, names: Sequence[str]) -> None:
    if not sweep.task.reads_data:
        raise InputError(
            f"--shots, --ways and --other-data: the task {sweep.task_name} makes its own "
            "sequences, and has none of these. Its report shows the scores along the context."
        )
    for name in names:
        if sweep.task.probes[sweep.task.score(name).probe].code:
            raise InputError(
                f"--probe {name}: is your own probe, which --shots, --ways and --other-data "
                "cannot change. Write another probe function for each variation."
            )


def _check_memory(stored: StoredRuns, names: Sequence[str], sizes: list[tuple[Any, Any]]) -> None:
    """`sizes` are (shots, ways). The longest come first, being the likeliest to be refused."""
    limit = MemoryLimit.here()
    one_of_each = {(run.problem, run.model): run_id for run_id, run in stored.runs.items()}
    for shots, ways in sorted(sizes, reverse=True):
        able: dict[Schedule, list[RunSettings]] = defaultdict(list)
        for run_id in one_of_each.values():
            with contextlib.suppress(TooLittleData):
                able[stored.probes(run_id).schedule(shots, ways)].append(stored.runs[run_id])
        for schedule, runs in able.items():
            check_probes(runs, stored.data, schedule, names, limit)


def _how_to_get_checkpoints(store: Store) -> str:
    return (
        "Run the sweep first. If its checkpoints were deleted, train it afresh with "
        f"`{store.carry_on_command} --out NEW`."
    )


def _of_run(run_id: str, rows: Iterable[MetricRow | BaselineRow | HeadRow]) -> list[Fields]:
    return [{"run_id": run_id, **row._asdict()} for row in rows]


def _step_and_head(row: Fields) -> tuple[int, int, int]:
    return row["step"], row["layer"], row["head"]
