"""`start.*`: finding each run's parent, refusing unfit ones, and copying their checkpoints."""

import functools
import hashlib
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from analysis.store.files import Store
from analysis.store.layout import STARTS, RunRow, checkpoint_file, start_file
from analysis.store.lock import Writer
from analysis.store.manifest import Manifest
from analysis.store.status import Status, has_ended
from orchestrator.driver.counterparts import Candidate, counterpart
from orchestrator.driver.ledger import held_runs
from orchestrator.errors import storage_errors
from orchestrator.reopen.stages import stages_of
from search_spaces.errors import InputError
from search_spaces.search.plan import Run, run_from
from search_spaces.settings.interventions import INTERVENTIONS, as_text
from search_spaces.settings.run import Past, RunSettings
from search_spaces.settings.start import Parent, Start
from search_spaces.settings.sweep import Sweep
from trainers.task_data import TaskData
from trainers.tasks import task_of


def with_parents(
    sweep: Sweep, runs: Iterable[RunSettings], known: Start | None, held: Iterable[RunSettings]
) -> Sweep:
    """A parent that a store already knows stays, so its own store is needed only for new runs.

    `held` are the store's runs, of which this command may leave some out.
    """
    start = sweep.start
    assert start is not None
    known = known if known and (known.run, known.step) == (start.run, start.step) else None
    parents = dict(known.parents) if known else {}
    moved, count = known is not None and known.store != start.store, len(parents)
    asked = {start.key_of(run, sweep.task.options): run for run in runs}
    by_key = asked | {start.key_of(run, sweep.task.options): run for run in held}
    begun = [(by_key[key], parent) for key, parent in parents.items() if key in by_key]
    finder = _ParentFinder(start, parents.values(), begun)
    if moved or asked.keys() - parents.keys():
        finder.check_unchanged()
    for key, run in asked.items():
        if key not in parents:
            parents[key] = finder.parent_of(run)
        if (step := parents[key].step) >= sweep.schedule.steps:
            raise InputError(
                f"{sweep.file}: steps: is {sweep.schedule.steps:,}, but the runs start from step "
                f"{step:,} of start.store, and `steps` includes those. Raise it."
            )
    if len(parents) > count:
        finder.check_same_step(parents.values())
        _check_same_past(start, [(by_key[key], parents[key]) for key in parents if key in by_key])
    return sweep.model_copy(update={"start": start.model_copy(update={"parents": parents})})


def _check_same_past(start: Start, pairs: Iterable[tuple[RunSettings, Parent]]) -> None:
    """Runs on the same data share baselines, and are averaged if they differ in their seed."""

    def stages(past: Past) -> object:
        return [(stage.task, stage.data, stage.fingerprint) for stage in past]

    firsts: dict[object, Parent] = {}
    for run, parent in pairs:
        if parent.past is None:
            continue
        other = firsts.setdefault((run.task, run.data), parent)
        if stages(other.past or ()) != stages(parent.past):
            raise InputError(
                f"start.store: runs on the same data would begin from {other.run_id} and "
                f"{parent.run_id} of {start.store}, which trained on different data. Train the "
                "missing seeds there, or name one run for all of them to start from, in start.run."
            )


def check_beside_format_2(
    sweep: Sweep, runs: Sequence[Run], fingerprint: str, stores: Sequence[Store]
) -> None:
    """A run that format 2 started ignores its parent's past, and its id stands for that.

    A new run may neither begin so, nor be averaged with such runs, where that past matters.
    """
    start = sweep.start
    if start is None or all(parent.past for parent in start.parents.values()):
        return
    held, problems = set[str](), set[object]()
    for store in stores:
        if (manifest := store.read_manifest()) is None:
            continue
        rows = held_runs(store, manifest)
        held |= {row["run_id"] for row in rows}
        for settings in map(RunSettings.of_row, rows):
            parent = start.parents.get(start.key_of(settings, sweep.task.options))
            if parent and parent.past is None:
                problems.add((settings.task, settings.data, manifest.data_fingerprint))
    finder = _ParentFinder(start, start.parents.values())
    for run in runs:
        if run.run_id in held or run.parent is None:
            continue
        has_peers = (run.settings.task, run.settings.data, fingerprint) in problems
        if run.parent.past is None:
            other = finder.with_its_past(run.parent)
            if other is None and not has_peers:
                raise InputError(
                    f"start.store: {start.store} no longer has run {run.parent.run_id}, so it is "
                    "not known what its weights have seen. Restore it, or say where it is now."
                )
        else:
            other = run.parent.model_copy(update={"past": None, "adam_steps": None})
            other = other if has_peers else None
        if other and run_from(other, sweep, run.settings, None, fingerprint).run_id != run.run_id:
            raise InputError(
                "start.store: the stored runs were started by an earlier release, which did not "
                "carry over the input whitening, the seen classes or Adam's step count from the "
                "run that they started from. New runs would not be comparable with them. Run the "
                "sweep in a new folder, without --from."
            )


class _ParentFinder:
    def __init__(
        self,
        start: Start,
        known: Iterable[Parent],
        begun: Sequence[tuple[RunSettings, Parent]] = (),
    ) -> None:
        """`begun` has the runs that new ones will be compared with, each with its parent."""
        self._start, self._store, self._begun = start, Store.at(start.store), begun
        self._known = {parent.run_id: parent for parent in known}
        # Runs that are added begin where the others did, however far their parents are by now.
        self._step = next((parent.step for parent in self._known.values()), start.step)
        self._found: dict[str, Parent] = {}

    def parent_of(self, run: RunSettings) -> Parent:
        with storage_errors(self._store):
            row = self._named(self._start.run) if self._start.run else self._counterpart(run)
            if row["run_id"] not in self._found:
                self._found[row["run_id"]] = self._checkpoint(row)
        return self._found[row["run_id"]]

    def check_unchanged(self) -> None:
        """A folder that was emptied and trained again may hold other runs under the same path."""
        with storage_errors(self._store):
            for parent in {parent.run_id: parent for _, parent in self._begun}.values():
                data = self._store.read(checkpoint_file(parent.run_id, parent.step))
                is_there = parent.run_id in self._settings
                if not is_there or (data and _digest_of(data) != parent.digest):
                    raise InputError(
                        f"start.store: {self._start.store} has other checkpoints than these runs "
                        "began from. Run the sweep's file with a new --out."
                    )

    def with_its_past(self, parent: Parent) -> Parent | None:
        """None if its store no longer has it."""
        with storage_errors(self._store):
            candidates = self._candidates if self._store.read_manifest() else []
            rows = [row for row, _ in candidates if row["run_id"] == parent.run_id]
            if rows and parent.run_id not in self._found:
                data = self._store.read(checkpoint_file(parent.run_id, parent.step))
                self._found[parent.run_id] = self._described(rows[0], parent, data)
        return self._found.get(parent.run_id)

    def check_same_step(self, parents: Collection[Parent]) -> None:
        if len(steps := sorted({parent.step for parent in parents})) < 2:
            return
        with storage_errors(self._store):
            kept = [set(self._store.checkpoint_steps(parent.run_id)) for parent in parents]
        fix = "Train them equally far"
        if self._known:
            fix = "Give a new folder with --out"
        elif shared := sorted(set.intersection(*kept)):
            fix += f", or give start.step one of the steps that all have kept: {shared}"
        raise InputError(
            f"start.store: the runs to start from in {self._start.store} are at different steps, "
            f"from {steps[0]:,} to {steps[-1]:,}, so the new runs could not be compared. {fix}."
        )

    @functools.cached_property
    def _manifest(self) -> Manifest:
        if (manifest := self._store.read_manifest()) is None:
            raise InputError(f"start.store: {self._start.store} holds no sweep's results.")
        return manifest

    @functools.cached_property
    def _candidates(self) -> list[Candidate]:
        rows = self._store.read_runs().to_pylist() if self._manifest else []
        return [(row, RunSettings.of_row(row).dotted()) for row in rows]

    @functools.cached_property
    def _settings(self) -> dict[str, dict[str, Any]]:
        return {row["run_id"]: settings for row, settings in self._candidates}

    def _named(self, prefix: str) -> RunRow:
        rows = [row for row, _ in self._candidates if row["run_id"].startswith(prefix)]
        if len(rows) != 1:
            raise InputError(
                f"start.run: {len(rows) or 'no'} runs of {self._start.store} have an id that "
                f"begins with {prefix}. Take a run_id from its runs.parquet."
            )
        return rows[0]

    def _counterpart(self, run: RunSettings) -> RunRow:
        begun = [(each.dotted(), self._settings[parent.run_id]) for each, parent in self._begun]
        return counterpart(run, self._candidates, self._manifest.sweep, self._start.store, begun)

    def _checkpoint(self, row: RunRow) -> Parent:
        run_id = row["run_id"]
        known = self._known.get(run_id)
        step = known.step if known else self._step
        if step is None and row["status"] == Status.FINISHED:
            step = row["last_step"]
        data = None if step is None else self._store.read(checkpoint_file(run_id, step))
        if data is None and known:  # whose copy is in the new store
            return known
        if data is None and has_ended(row) and not self._store.checkpoint_steps(run_id):
            raise InputError(
                f"start.store: run {run_id} of {self._start.store} has no checkpoints. Train it "
                f"afresh with `{self._store.carry_on_command} --out NEW`, and start from there."
            )
        if data is None and self._known:
            raise InputError(
                f"start.store: run {run_id} of {self._start.store} has no checkpoint at step "
                f"{step:,}, where the stored runs began. Give a new folder with --out. "
                "keep_checkpoints keeps a step when a sweep is extended."
            )
        if step is None or data is None:
            problem = f"is {row['status']}" if step is None else f"has no checkpoint at {step:,}"
            raise InputError(
                f"start.store: run {run_id} of {self._start.store} {problem}. Give start.step one "
                f"of the steps that it has kept: {sorted(self._store.checkpoint_steps(run_id))}."
            )
        return self._described(row, Parent(run_id=run_id, step=step, digest=_digest_of(data)), data)

    def _described(self, row: RunRow, parent: Parent, data: bytes | None) -> Parent:
        manifest, settings = self._manifest, RunSettings.of_row(row)
        past = stages_of(manifest.sweep, manifest.data_fingerprint, settings)
        count = _adam_steps_of(parent, data) if data and row["start_run"] else None
        count = None if count == parent.step else count
        known = {"past": past, "adam_steps": count, INTERVENTIONS: as_text(settings.interventions)}
        return parent.model_copy(update=known)


def _digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def copy_parents(writer: Writer, runs: Iterable[Run], stores: Sequence[Store]) -> None:
    if parents := {run.parent for run in runs if run.parent}:
        there = set(writer.store.names_from_root(STARTS))
        for parent in parents:
            if (name := start_file(parent.digest)) not in there:
                writer.write(name, _read_checkpoint(parent, stores))


def check_weights_fit(runs: Iterable[Run], data: TaskData, stores: Sequence[Store]) -> None:
    pairs = {(r.parent, r.settings.problem, r.settings.model): r for r in runs if r.parent}
    for (parent, *_), run in pairs.items():
        from trainers import checkpoint
        from trainers.step import Program, state_shapes

        like = state_shapes(Program.of(run.settings, task_of(run.settings, data)), run.settings)
        try:
            stored = checkpoint.unpacked(
                _read_checkpoint(parent, stores), parent.run_id, parent.step
            )
            checkpoint.check_fit(stored, like)
        except checkpoint.CheckpointError as error:
            raise _unusable(parent, error) from None


def _adam_steps_of(parent: Parent, data: bytes) -> int | None:
    from trainers import checkpoint

    try:
        return checkpoint.adam_steps(checkpoint.unpacked(data, parent.run_id, parent.step))
    except checkpoint.CheckpointError as error:
        raise _unusable(parent, error) from None


def _read_checkpoint(parent: Parent, stores: Sequence[Store]) -> bytes:
    for store in stores:
        for name in (start_file(parent.digest), checkpoint_file(parent.run_id, parent.step)):
            if (data := store.read(name)) and _digest_of(data) == parent.digest:
                return data
    raise InputError(
        f"start.store: {stores[-1].location} no longer has the checkpoint of run {parent.run_id} "
        f"at step {parent.step:,}. Restore it, or say where the store is now."
    )


def _unusable(parent: Parent, error: Exception) -> InputError:
    return InputError(
        f"start.store: the checkpoint of run {parent.run_id} at step {parent.step:,} {error}."
    )
