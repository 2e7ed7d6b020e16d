"""Recording what a user's task and probes give, and refusing to go on with anything else."""

import shlex
from collections.abc import Sequence

from analysis.store.files import Store
from analysis.store.manifest import Manifest
from orchestrator.driver.original import Original
from orchestrator.reopen.own_data import ARRAYS, OwnData, problems
from search_spaces.errors import InputError
from search_spaces.search.plan import Run
from search_spaces.settings.run import RunSettings, is_custom
from search_spaces.user_code.importing import UserCode
from search_spaces.user_code.own_probes import by_name
from trainers.task_data import TaskData


def with_digests(
    manifest: Manifest,
    planned: Sequence[Run],
    data: TaskData,
    code: UserCode,
    store: Store,
    original: Original | None,
) -> Manifest:
    sweep, runs = manifest.sweep, [run.settings for run in planned]
    own = [*[ARRAYS] * is_custom(sweep.task_name), *by_name(sweep.schedule.probes).values()]
    if not (own and data.fingerprint):  # a dry run may not have the data
        return manifest

    import jax

    jax.config.update("jax_platforms", "cpu")  # the accelerators are the workers'
    ours, digests = OwnData(manifest, data, store.location), list(manifest.digests)
    try:
        with code.importable():
            for of in own:
                if original and original.manifest.data_fingerprint == data.fingerprint:
                    _check_repeat(original, of, runs, data)
                ours.check(of, runs, "Or give a new folder with --out.")
                digests += ours.lacking(of, runs)
    except InputError as error:
        raise InputError(f"{sweep.file}: {error}") from error
    return manifest.model_copy(update={"digests": digests})


def _check_repeat(original: Original, of: str, runs: list[RunSettings], data: TaskData) -> None:
    """Where `--set` has changed the problem, nothing is repeated."""
    sweep, location = original.manifest.sweep, original.store.location
    held = problems(sweep, map(RunSettings.of_row, original.rows))
    if repeated := [run for key, run in problems(sweep, runs).items() if key in held]:
        way_out = (
            f"For a new sweep on the present data, run with --from {shlex.quote(location)} "
            "--write-files FOLDER, and then run those files."
        )
        OwnData(original.manifest, data, location).check(of, repeated, way_out)
