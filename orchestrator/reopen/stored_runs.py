"""Bringing a stored run back: its settings, its data, its code and its checkpoints."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from analysis.store.files import Store
from analysis.store.layout import RunRow, checkpoint_file, metrics_file
from analysis.store.manifest import Manifest
from analysis.store.missing import checkpoints_of, lost_checkpoint_error, lost_checkpoints
from analysis.store.status import Status, final_step
from search_spaces.errors import InputError
from search_spaces.files.loading import resolve_source
from search_spaces.settings.run import RunSettings
from trainers.task_data import TaskData
from trainers.tasks import data_class

if TYPE_CHECKING:
    from trainers.pack import Pack


def open_stored_data(
    manifest: Manifest, runs: Collection[RunSettings], data: str | os.PathLike[str] | None
) -> TaskData:
    """`data` says where it is on this machine, if not where it was."""
    where = manifest.sweep.source if data is None else resolve_source(os.fspath(data))
    opened = data_class(manifest.sweep.task_name).open(where)
    if opened.fingerprint != manifest.data_fingerprint:
        raise InputError(f"{where}: is not the data that these runs trained on. Give --data PATH.")
    return opened.for_training(runs)


def refuse_lost_checkpoints(store: Store, warn: Callable[[str], None]) -> None:
    """Else a run's last new score would be an earlier step's."""
    runs = store.read_runs().to_pylist()
    kept = checkpoints_of(store, runs)
    for run_id, step in lost_checkpoints(store, runs, kept).items():
        raise lost_checkpoint_error(store, run_id, step)
    without = [run["run_id"] for run in runs if final_step(run) and not kept[run["run_id"]]]
    if without and any(kept.values()):
        others = f" So do {len(without) - 1:,} more." * (len(without) > 1)
        warn(f"{_has_none(store, without[0])} It gets no new scores.{others}")


def how_to_get_checkpoints(store: Store) -> str:
    return (
        "Run the sweep first. If its checkpoints were deleted, train it afresh with "
        f"`{store.carry_on_command} --out NEW`."
    )


def step_to_load(store: Store, run: RunRow, asked: int | None) -> int:
    """By default, where the run ended, or as far as it has come.

    A diverged run has no default: nothing records its newest checkpoint, which may be lost.
    """
    run_id = run["run_id"]
    steps, last = store.checkpoint_steps(run_id), final_step(run)
    if asked is None and steps and run["status"] == Status.DIVERGED:
        raise InputError(
            f"Run {run_id} diverged at step {run['last_step']:,}, and has no final weights. "
            f"Give step= one of the earlier steps that it has kept: {sorted(steps)}."
        )
    step = (last or max(steps, default=None)) if asked is None else asked
    if step is not None and step in steps:
        return step
    if last and not steps:
        raise InputError(_has_none(store, run_id))
    if last and step == last:
        raise lost_checkpoint_error(store, run_id, last)
    raise InputError(
        f"Run {run_id} has checkpoints at these steps only: {sorted(steps)}. "
        "Set keep_checkpoints before training to have others."
    )


def _has_none(store: Store, run_id: str) -> str:
    return (
        f"Run {run_id} has no checkpoints. To train it again, delete "
        f"{store.describe(metrics_file(run_id))} and run `{store.carry_on_command}`. "
        "Or add `--out NEW` and delete nothing, to train all runs afresh."
    )


def read_state(store: Store, run_id: str, step: int, like: Any) -> Any:
    from trainers import checkpoint

    name = checkpoint_file(run_id, step)
    try:
        return checkpoint.from_bytes(store.read(name) or b"", run_id, step, like)
    except checkpoint.CheckpointError as error:
        raise InputError(f"{store.describe(name)} {error}.") from None


def at_checkpoints(
    pack: "Pack", store: Store, run_id: str, steps: Iterable[int], warn: Callable[[str], None]
) -> Iterator[int]:
    """Set a pack of one run to each of these checkpoints that is sound, and yield its step."""
    for step in sorted(steps):
        try:
            pack.states = [read_state(store, run_id, step, pack.states[0])]
        except InputError as error:
            warn(f"{error} It is left out.")
        else:
            yield step
