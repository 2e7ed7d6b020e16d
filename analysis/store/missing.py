"""Telling which files a store has lost, from those that it still has."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from analysis.store.files import Store, concurrently
from analysis.store.layout import (
    BASELINES,
    CHECKPOINTS,
    RunRow,
    baselines_file,
    checkpoint_file,
    first_step,
)
from analysis.store.manifest import Manifest
from analysis.store.run_tables import read_files
from analysis.store.status import final_step, has_trained
from search_spaces.errors import InputError


def lacking_baselines(
    store: Store, manifest: Manifest, runs: Iterable[RunRow]
) -> list[list[RunRow]]:
    """The runs of each problem that has none. They are stored before any of its runs trains."""
    problems: dict[object, list[RunRow]] = {}
    for run in runs:
        problems.setdefault(manifest.run_of(run).settings.problem, []).append(run)
    ids = {run["run_id"] for members in problems.values() for run in members}
    stored = read_files(store, BASELINES, ids)
    return [
        members
        for members in problems.values()
        if not any(baselines_file(run["run_id"]) in stored for run in members)
    ]


def require_baselines(store: Store, manifest: Manifest, runs: Iterable[RunRow]) -> None:
    for members in lacking_baselines(store, manifest, runs):
        if any(map(has_trained, members)):
            raise InputError(
                f"{store.describe(BASELINES)}: has lost the reference predictors' scores for run "
                f"{members[0]['run_id']}, which the model's scores are compared with. "
                f"{store.how_to_restore}"
            )


def unknown_stretches(runs: Iterable[RunRow], recorded: Collection[str]) -> list[dict[str, Any]]:
    """A row that says "not known", for each run that has trained and has no record of it."""
    lacking = (run for run in runs if has_trained(run) and run["run_id"] not in recorded)
    return [{"run_id": run["run_id"], "from_step": first_step(run)} for run in lacking]


def checkpoints_of(store: Store, runs: Iterable[RunRow]) -> dict[str, list[int]]:
    ids = [run["run_id"] for run in runs]
    return dict(zip(ids, concurrently(store.checkpoint_steps, ids), strict=True))


def lost_checkpoints(
    store: Store, runs: Sequence[RunRow], kept: Mapping[str, list[int]]
) -> dict[str, int]:
    """The final steps whose checkpoints were lost, and not given up. `kept` is `checkpoints_of`.

    A run that has none has given them up, as in a store that is published without them. But a
    single empty folder is what deleting a run's only checkpoint leaves.
    """
    ended = {run["run_id"]: step for run in runs if (step := final_step(run)) is not None}
    lacking = {run_id: step for run_id, step in ended.items() if step not in kept[run_id]}
    emptied = [each for each in store.names(CHECKPOINTS) if each in lacking and not kept[each]]
    return {each: step for each, step in lacking.items() if kept[each] or emptied == [each]}


def lost_checkpoint_error(store: Store, run_id: str, step: int) -> InputError:
    name = store.describe(checkpoint_file(run_id, step))
    return InputError(f"{name}: the run's last checkpoint is missing. {store.how_to_restore}")
