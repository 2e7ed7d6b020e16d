"""A user's code in the driver: running it, and holding its text and what it gives to a store's."""

import contextlib
import difflib
import shlex
from collections.abc import Iterator, Mapping, Sequence

from analysis.store.files import Store
from analysis.store.manifest import Manifest
from orchestrator.driver.original import Original
from orchestrator.reopen.own_data import ARRAYS, OwnData, problems
from search_spaces.errors import InputError, errors_from
from search_spaces.search.plan import Run
from search_spaces.settings.run import RunSettings, is_custom
from search_spaces.user_code.importing import UserCode
from search_spaces.user_code.own_probes import by_name
from trainers.cache import compilation_cache
from trainers.task_data import TaskData

_SHOWN_LINES = 80


@contextlib.contextmanager
def running(code: UserCode, origin: str) -> Iterator[None]:
    """For JAX work in the driver. It is on the CPU, since the accelerators are the workers'."""
    import jax

    jax.config.update("jax_platforms", "cpu")
    cached = compilation_cache(0) if code.files else contextlib.nullcontext()
    with errors_from(origin), code.importable(), cached:
        yield


def with_code(manifest: Manifest, code: UserCode, store: Store, accept: bool) -> Manifest:
    """Refuses an edit of what trained the store's runs, unless the user accepts it."""
    now = code.files
    replaced = {
        name: text for name, text in manifest.sources.items() if now.get(name, text) != text
    }
    if replaced and not accept:
        raise _refusal(store, replaced, now)
    installed = {*manifest.installed_sources, *code.installed} - {*code.local}
    return manifest.model_copy(
        update={
            "sources": manifest.sources | now,
            "installed_sources": sorted(installed),
            "replaced": [*manifest.replaced, *filter(None, [replaced])],
        }
    )


def _refusal(store: Store, replaced: Mapping[str, str], now: Mapping[str, str]) -> InputError:
    lines = [
        line
        for name, text in replaced.items()
        for line in difflib.unified_diff(
            text.split("\n"),
            now[name].split("\n"),
            f"{name}, as stored",
            f"{name}, now",
            lineterm="",
        )
    ]
    if len(lines) > _SHOWN_LINES:
        lines[_SHOWN_LINES:] = [f"... and {len(lines) - _SHOWN_LINES:,} more lines"]
    diff = "".join(f"\n  {line}" for line in lines)
    return InputError(
        f"{', '.join(replaced)} has changed since it trained the runs in {store.location}:{diff}\n"
        "If that changes no result, add --accept-code. If it does, give a new folder with --out. "
        f"For the old text, run with --from {shlex.quote(store.location)} --write-files FOLDER."
    )


def with_digests(
    manifest: Manifest,
    planned: Sequence[Run],
    data: TaskData,
    code: UserCode,
    store: Store,
    original: Original | None,
) -> Manifest:
    """Records what the user's task and probes give, and refuses to go on with anything else."""
    sweep, runs = manifest.sweep, [run.settings for run in planned]
    own = [*[ARRAYS] * is_custom(sweep.task_name), *by_name(sweep.schedule.probes).values()]
    if not (own and data.fingerprint):  # a dry run may not have the data
        return manifest

    ours, digests = OwnData(manifest, data, store.location), list(manifest.digests)
    with running(code, sweep.file):
        for of in own:
            if original and original.manifest.data_fingerprint == data.fingerprint:
                _check_repeat(original, of, runs, data)
            ours.check(of, runs, "Or give a new folder with --out.")
            digests += ours.lacking(of, runs)
    return manifest.model_copy(update={"digests": digests})


def _check_repeat(original: Original, of: str, runs: list[RunSettings], data: TaskData) -> None:
    """Where `--set` has changed the problem, nothing is repeated."""
    sweep, location = original.manifest.sweep, original.store.location
    held = problems(sweep, map(RunSettings.of_row, original.rows), of)
    if repeated := [run for key, run in problems(sweep, runs, of).items() if key in held]:
        remedy = (
            f"For a new sweep on the present data, run with --from {shlex.quote(location)} "
            "--write-files FOLDER, and then run those files."
        )
        OwnData(original.manifest, data, location).check(of, repeated, remedy)
