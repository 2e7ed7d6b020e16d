"""`load_model`, and the one way to bring a stored run back: its data, code and weights."""

import os
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import jax

from analysis.store.files import Store
from analysis.store.layout import (
    RunRow,
    checkpoint_file,
    column_value,
    metrics_file,
    with_condition,
)
from analysis.store.manifest import Manifest
from analysis.store.missing import checkpoints_of, lost_checkpoint_error, lost_checkpoints
from analysis.store.status import Status, final_step
from orchestrator.reopen.own_data import ARRAYS, OwnData
from orchestrator.reopen.run_probes import ProblemProbes, RunProbes
from orchestrator.reopen.trained_model import TrainedModel
from search_spaces.errors import InputError, suggest
from search_spaces.files.keys import check_value
from search_spaces.files.precedence import resolve_source
from search_spaces.settings.run import RunSettings, is_run_setting
from search_spaces.settings.sweep import CONDITION, as_typed
from search_spaces.settings.task_description import ProbeDescription
from search_spaces.user_code.importing import UserCode
from trainers import checkpoint
from trainers.inspection import Passes
from trainers.optimizer import Hyperparameters
from trainers.step import Program, State, state_shapes
from trainers.task_data import TaskData
from trainers.tasks import data_class

_DRAW = "draw"
_LISTED = 8


def load_model(
    out: str | os.PathLike[str],
    run_id: str | Mapping[str, Any] | None = None,
    *,
    step: int | None = None,
    data: str | os.PathLike[str] | None = None,
) -> TrainedModel:
    """A run at one of its checkpoints, by default its last. Give `data` if that has moved.

    `run_id` may be the start of an id, or a dict of settings that fit one run. If the run has a
    user's own architecture, task or probe, this runs the store's copy of that code.
    """
    store = Store.at(out)
    manifest, rows = store.require_manifest(), store.read_runs().to_pylist()
    rows = [with_condition(manifest.sweep, row) for row in rows]
    try:
        row = _choose_run(rows, run_id)
    except InputError as error:
        raise InputError(f"{store.location}: {error}") from None
    run_id, step = str(row["run_id"]), _step_to_load(store, row, step)
    stored = StoredRuns(store, manifest, {run_id: manifest.run_of(row).settings}, data)
    if stored.data.outdated:
        warnings.warn(stored.data.outdated, stacklevel=2)
    with stored.code.importable():
        return stored.model(run_id, step, _what_differs(row, rows))


def _choose_run(rows: Sequence[RunRow], wanted: str | Mapping[str, Any] | None) -> RunRow:
    """The one run whose id begins so, or that has these settings."""
    if isinstance(wanted, Mapping):
        found = _with_settings(rows, wanted)
    else:
        start = "" if wanted is None else str(wanted).strip().lower()
        found = [row for row in rows if row["run_id"].startswith(start)]
    if len(found) == 1:
        return found[0]
    said = f" that fit {as_typed(wanted)}" if wanted else ""
    problem = f"has {len(found):,} runs{said}" if found else f"has no run {as_typed(wanted)}"
    among = found or rows
    listed = [f"  {row['run_id']}  {_what_differs(row, among)}" for row in among[:_LISTED]]
    more = [f"  and {len(among) - _LISTED:,} more, in runs.parquet"] * (len(among) > _LISTED)
    advice = "Give the start of one's id, or a dict of its settings:"
    raise InputError("\n".join([f"{problem}. {advice}", *listed, *more]))


def _what_differs(row: RunRow, rows: Sequence[RunRow]) -> str:
    """The settings that tell this run from the others."""
    keys = [key for key in _keys(rows) if len({other[key] for other in rows}) > 1]
    return ", ".join(f"{key}={as_typed(row[key])}" for key in keys if row[key] is not None)


def _keys(rows: Sequence[RunRow]) -> list[str]:
    return [CONDITION, *filter(is_run_setting, rows[0] if rows else ()), _DRAW]


def _with_settings(rows: Sequence[RunRow], wanted: Mapping[str, Any]) -> list[RunRow]:
    found = list(rows)
    for key, given in wanted.items():
        if key not in _keys(rows):
            raise InputError(f"its runs have no setting {key}. {suggest(str(key), _keys(rows))}")
        value = str(given) if key == CONDITION else given
        if is_run_setting(key):
            value = column_value(key, check_value(key, given))
        found = [row for row in found if row[key] == value]
    return found


class UnsoundCheckpoint(InputError):
    """The file is damaged, or is not this run's at this step."""


class StoredRuns:
    """Some of a store's runs, by id. Their models share probes and compiled code where they can.

    `data` says where the data is on this machine, if not where it was. Call the methods inside
    `code.importable()`.
    """

    def __init__(
        self,
        store: Store,
        manifest: Manifest,
        runs: Mapping[str, RunSettings],
        data: str | os.PathLike[str] | None,
    ) -> None:
        self._store, self.sweep, self.runs = store, manifest.sweep, runs
        self.code = UserCode.stored(manifest.sources, store.location)
        with self.code.importable():
            self.data = _open_data(manifest, runs.values(), data)
            self._own_data = OwnData(manifest, self.data, store.location)
            self._own_data.check(ARRAYS, runs.values())
        self._checked_probes: set[str | None] = set()
        self._problems: dict[object, ProblemProbes] = {}  # the latest alone
        self._state_shapes: dict[object, State] = {}
        self._passes = Passes()

    def use_checked_probes(self, probes: Mapping[str, ProbeDescription]) -> None:
        """Own probes whose sequences the caller has compared with the store's record."""
        self.sweep = self.sweep.model_copy(update={"task": self.sweep.task.with_probes(probes)})
        self._checked_probes = {probe.code for probe in probes.values()}
        self._problems = {}

    def probes(self, run_id: str) -> RunProbes:
        run = self.runs[run_id]

        def check_own(code: str) -> None:
            if code not in self._checked_probes:
                self._own_data.check(code, [run])

        if run.problem not in self._problems:
            self._problems = {run.problem: ProblemProbes(self.sweep, run, self.data, check_own)}
        return RunProbes(self._problems[run.problem], run)

    def model(self, run_id: str, step: int, note: str = "") -> TrainedModel:
        """`note` follows the run's id in the model's name."""
        run, probes = self.runs[run_id], self.probes(run_id)
        program, file = Program.of(run, probes.task), checkpoint_file(run_id, step)
        key = program, jax.tree.structure(Hyperparameters.of(run))
        if key not in self._state_shapes:
            self._state_shapes[key] = state_shapes(program, run)
        try:
            stored = self._store.read(file) or b""
            state = checkpoint.from_bytes(stored, run_id, step, self._state_shapes[key])
        except checkpoint.CheckpointError as error:
            raise UnsoundCheckpoint(f"{self._store.describe(file)} {error}.") from None
        return TrainedModel(run, state, probes, self._passes, self.code, run_id, note)


def _open_data(
    manifest: Manifest, runs: Collection[RunSettings], data: str | os.PathLike[str] | None
) -> TaskData:
    where = manifest.sweep.source if data is None else resolve_source(os.fspath(data))
    opened = data_class(manifest.sweep.task_family).open(where, stored=manifest.data_fingerprint)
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


def _step_to_load(store: Store, run: RunRow, asked: int | None) -> int:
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
