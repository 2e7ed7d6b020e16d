"""A user's code in the driver: running it, and holding its text and what it gives to a store's."""

import contextlib
import difflib
import hashlib
import shlex
from collections.abc import Iterator, Mapping, Sequence

from analysis.store.files import Store
from analysis.store.manifest import Manifest
from orchestrator.driver.original import Original
from orchestrator.reopen.own_data import ARRAYS, OwnData, problems
from search_spaces.errors import InputError, errors_from
from search_spaces.search.plan import Run
from search_spaces.settings.run import RunSettings, is_custom
from search_spaces.settings.sweep import Sweep
from search_spaces.user_code.beside import named_among, refusing_other_reads
from search_spaces.user_code.importing import ENCODED, UserCode, is_module
from search_spaces.user_code.own_probes import by_name
from trainers.cache import compilation_cache
from trainers.task_data import TaskData

_SHOWN_LINES, _SHOWN_COLUMNS = 80, 200


@contextlib.contextmanager
def running(code: UserCode, origin: str) -> Iterator[None]:
    """For JAX work in the driver. It is on the CPU, since the accelerators are the workers'."""
    import jax

    jax.config.update("jax_platforms", "cpu")
    cached = compilation_cache(0) if code.files else contextlib.nullcontext()
    with errors_from(origin), code.importable(), cached:
        yield


def watching_reads(
    arch: str, code: UserCode, stored: Sweep | None
) -> contextlib.AbstractContextManager[None]:
    """An architecture that a store already has is left to carry on as it began."""
    is_new = stored is None or arch not in stored.values_of("model.arch")
    return refusing_other_reads(arch, code) if is_new else contextlib.nullcontext()


def with_code(manifest: Manifest, code: UserCode, store: Store, accept: bool) -> Manifest:
    """Refuses an edit of what trained the store's runs, unless the user accepts it."""
    now = code.files
    gone, added = _files_gone_and_added(manifest.sources, code.local)
    replaced = edited_files(manifest.sources, code) | gone
    if (replaced or added) and not accept:
        raise _refusal(store, replaced | dict.fromkeys(added, ""), now)
    kept = {name: text for name, text in manifest.sources.items() if name not in gone}
    installed = {*manifest.installed_sources, *code.installed} - {*code.local}
    return manifest.model_copy(
        update={
            "sources": kept | now,
            "installed_sources": sorted(installed),
            "replaced": [*manifest.replaced, *filter(None, [replaced])],
        }
    )


def edited_files(stored: Mapping[str, str], code: UserCode) -> dict[str, str]:
    """The stored text of those that `code` has another of."""
    return {name: text for name, text in stored.items() if code.files.get(name, text) != text}


def has_changed(stored: Mapping[str, str], code: UserCode) -> bool:
    """By an edit, or by a file that has come or gone beside a module."""
    return bool(edited_files(stored, code) or any(_files_gone_and_added(stored, code.local)))


def _files_gone_and_added(
    stored: Mapping[str, str], now: Mapping[str, str]
) -> tuple[dict[str, str], list[str]]:
    """Of those beside the modules that both have, which may well do without them."""
    modules = {name: text for name, text in now.items() if is_module(name) and name in stored}
    gone = {name: stored[name] for name in named_among(modules, stored) if name not in now}
    return gone, [name for name in named_among(modules, now) if name not in stored]


def _lines(text: str) -> list[str]:
    if text.startswith(ENCODED):
        return [f"(not text; its hash begins with {hashlib.sha256(text.encode()).hexdigest()[:8]})"]
    return text.split("\n") if text else []


def _refusal(store: Store, replaced: Mapping[str, str], now: Mapping[str, str]) -> InputError:
    lines = [
        line
        for name, text in replaced.items()
        for line in difflib.unified_diff(
            _lines(text),
            _lines(now.get(name, "")),
            f"{name}, as stored",
            f"{name}, now",
            lineterm="",
        )
    ]
    if len(lines) > _SHOWN_LINES:
        lines[_SHOWN_LINES:] = [f"... and {len(lines) - _SHOWN_LINES:,} more lines"]
    diff = "".join(f"\n  {line[:_SHOWN_COLUMNS]}" for line in lines)
    return InputError(
        f"{', '.join(replaced)} has changed since it trained the runs in {store.location}:{diff}\n"
        "If that changes no result, add --accept-code. If it does, give a new folder with --out. "
        f"To get the old code back, run with --from {shlex.quote(store.location)} --write-files "
        "FOLDER."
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
