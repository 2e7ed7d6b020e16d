"""`load_model`."""

import functools
import os
from collections.abc import Mapping
from typing import Any

from analysis.store.files import Store
from orchestrator.reopen.own_data import ARRAYS, OwnData
from orchestrator.reopen.run_choice import choose_run, what_differs
from orchestrator.reopen.run_probes import RunProbes
from orchestrator.reopen.stored_runs import open_stored_data, read_state, step_to_load
from orchestrator.reopen.trained_model import TrainedModel
from search_spaces.errors import InputError
from search_spaces.user_code.importing import UserCode
from trainers.step import Program, state_shapes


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
    try:
        row = choose_run(rows, run_id)
    except InputError as error:
        raise InputError(f"{store.location}: {error}") from None
    run_id, run = str(row["run_id"]), manifest.run_of(row).settings
    step = step_to_load(store, row, step)
    code = UserCode.stored(manifest.sources, store.location)
    with code.importable():
        opened = open_stored_data(manifest, [run], data)
        check = functools.partial(OwnData(manifest, opened, store.location).check, runs=[run])
        check(ARRAYS)
        probes = RunProbes(manifest.sweep, run, opened, check)
        like = state_shapes(Program.of(run, probes.task), run)
    state = read_state(store, run_id, step, like)
    name = f"run {run_id}" + (f" ({own})" if (own := what_differs(row, rows)) else "")
    return TrainedModel(run, state, probes, code, name)
