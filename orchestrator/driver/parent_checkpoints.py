"""The checkpoints that runs begin from: reading, checking and copying them into the store."""

import hashlib
from collections.abc import Iterable, Sequence

from analysis.store.files import Store
from analysis.store.layout import STARTS, checkpoint_file, start_file
from analysis.store.lock import Writer
from search_spaces.errors import InputError
from search_spaces.search.plan import Run
from search_spaces.settings.start import Parent
from trainers.task_data import TaskData
from trainers.tasks import task_of


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def copy_parents(writer: Writer, runs: Iterable[Run], stores: Sequence[Store]) -> None:
    if parents := {run.parent for run in runs if run.parent}:
        there = set(writer.store.names_from_root(STARTS))
        for parent in parents:
            if (name := start_file(parent.digest)) not in there:
                writer.write(name, _read(parent, stores))


def check_weights_fit(runs: Iterable[Run], data: TaskData, stores: Sequence[Store]) -> None:
    pairs = {(r.parent, r.settings.problem, r.settings.model): r for r in runs if r.parent}
    for (parent, *_), run in pairs.items():
        from trainers import checkpoint, warm_start
        from trainers.step import Program, state_shapes

        like = state_shapes(Program.of(run.settings, task_of(run.settings, data)), run.settings)
        try:
            stored = checkpoint.unpacked(_read(parent, stores), parent.run_id, parent.step)
            warm_start.check_fit(stored, like)
        except checkpoint.CheckpointError as error:
            raise _unusable(parent, error) from None


def adam_steps_of(parent: Parent, data: bytes) -> int | None:
    from trainers import checkpoint, warm_start

    try:
        return warm_start.adam_steps(checkpoint.unpacked(data, parent.run_id, parent.step))
    except checkpoint.CheckpointError as error:
        raise _unusable(parent, error) from None


def _read(parent: Parent, stores: Sequence[Store]) -> bytes:
    for store in stores:
        for name in (start_file(parent.digest), checkpoint_file(parent.run_id, parent.step)):
            if (data := store.read(name)) and digest_of(data) == parent.digest:
                return data
    raise InputError(
        f"start.store: {stores[-1].location} no longer has the checkpoint of run {parent.run_id} "
        f"at step {parent.step:,}. Restore it, or say where the store is now."
    )


def _unusable(parent: Parent, error: Exception) -> InputError:
    return InputError(
        f"start.store: the checkpoint of run {parent.run_id} at step {parent.step:,} {error}."
    )
