"""Checking a sweep against its data and its store. Nothing here writes to the store."""

import dataclasses
import functools
import os
import re
from collections.abc import Callable, Sequence

from analysis.store.files import Store
from analysis.store.layout import MANIFEST, METRICS, RUNS
from analysis.store.manifest import Manifest
from orchestrator.driver.ledger import held_runs
from orchestrator.driver.model_settings import Earlier, with_model_uses
from orchestrator.driver.original import Original, Selection
from orchestrator.driver.own_code import edited_files, has_changed, with_code, with_digests
from orchestrator.driver.parents import check_beside_format_2, with_parents
from orchestrator.driver.reuse.sources import Source, open_sources
from orchestrator.driver.widths import Widths, covering, reused_widths, with_widths
from orchestrator.errors import storage_errors
from orchestrator.hosts.machine import versions
from search_spaces.addresses import refuse_keys, within
from search_spaces.errors import InputError
from search_spaces.files.precedence import Draft
from search_spaces.search.draws import draw
from search_spaces.search.plan import Run, cell_key, extreme_runs, make_run, plan_runs
from search_spaces.settings.growth import forbidden_changes, grow, with_extent
from search_spaces.settings.run import ARRAYS, DEFAULT_TASK, RunSettings
from search_spaces.settings.start import Start
from search_spaces.settings.sweep import GRID, Sweep
from search_spaces.settings.task_description import RAREST
from search_spaces.user_code.finding import find_code
from search_spaces.user_code.importing import UserCode
from trainers.task_data import TaskData
from trainers.tasks import data_class

_CLUTTER = {"lost+found", "Thumbs.db", "desktop.ini"}
_OUT_ROOT = "ICL_SWEEP_OUT_ROOT"


@dataclasses.dataclass(frozen=True)
class Plan:
    sweep: Sweep  # as asked for, which may be a subset of the store
    runs: list[Run]
    data: TaskData
    code: UserCode
    stored: Manifest | None
    manifest: Manifest  # what the store will hold
    selection: Selection | None = None
    parent_stores: Sequence[Store] = ()  # where the checkpoints of `start` may be
    edited_since_parents: Sequence[str] = ()  # files of `code`, if this command found parents
    reuse: Sequence[Source] = ()
    cautions: list[str] = dataclasses.field(default_factory=list)  # which `check_plan` adds


Planner = Callable[..., Plan]  # `make_plan`, still to be given the store


def default_out(draft: Draft) -> str:
    return out_named(f"{draft.name}-{draft.scale}-{draft.data_name}")


def out_named(name: str) -> str:
    folder = re.sub(r"[/\\]", "_", name)
    root = os.environ.get(_OUT_ROOT) or "results"
    refuse_keys(root, _OUT_ROOT)
    return within(root, folder)


def make_plan(
    draft: Draft,
    store: Store,
    *,
    dry_run: bool = False,
    original: Original | None = None,
    accept_code: bool = False,
    reuse: Sequence[str] = (),
) -> Plan:
    stored = _read_stored(store)
    trained_on = stored.data_fingerprint if stored else None

    @functools.cache
    def open_data(family: str) -> TaskData:
        return data_class(family).open(draft.source, dry_run=dry_run, stored=trained_on)

    if draft.kind == ARRAYS and open_data(DEFAULT_TASK).holds_images:
        draft = draft.for_images()
    sweep = draft.resolve(_inherited_labels(draft, stored, original))
    with (original.code if original else UserCode({})).importable():  # and so is found first
        code = find_code(sweep, sweep.values_of("model.arch"))
    sweep = with_model_uses(sweep, code, _earlier(store, stored, original))
    data = open_data(sweep.task_family)
    known = stored or (original.manifest if original else None)
    fingerprint = data.fingerprint or (known.data_fingerprint if known else "not downloaded")
    if stored and stored.data_fingerprint != fingerprint:
        old, new = stored.sweep.source, sweep.source
        refuse_changes(store, [f"data.source: stored {old}, now {new}, whose content differs"])
    if original and original.manifest.data_fingerprint != fingerprint and not original.other_data:
        raise InputError(
            f"{sweep.source}: is not the data that {original.store.location} trained on, or an "
            "earlier release read it differently. Give the original data's path with --data. To "
            "use this data as it is read now, give its own path with --data."
        )
    sweep = data.complete(sweep)
    if stored:
        refuse_changes(store, forbidden_changes(stored.sweep, sweep))

    widths = {
        **reused_widths(sweep, fingerprint, reuse),
        **_known_widths(sweep, fingerprint, code, stored, original),
    }
    sweep = with_widths(sweep, widths, code, data)
    extremes = extreme_runs(sweep)
    manifest = with_code(
        stored or _new_manifest(sweep, fingerprint, original), code, store, accept_code
    )
    draws = draw(sweep, manifest.draws)
    runs = plan_runs(sweep, draws, fingerprint, manifest.proposals)
    edited: list[str] = []
    if sweep.start:
        chosen = original.select(sweep, runs, fingerprint) if original else None
        settings = (run.settings for run in (chosen.runs if chosen else runs))
        anew = not stored and original is not None and "start.store" in original.changed
        start = known.sweep.start if known and not anew else None
        held = map(RunSettings.of_row, held_runs(store, stored))
        sweep = with_parents(sweep, settings, start, held)
        edited = _edited_since_parents(sweep, start, code)
        runs = plan_runs(sweep, draws, fingerprint, manifest.proposals)
    selection = original.select(sweep, runs, fingerprint) if original else None
    runs = selection.runs if selection else runs
    stores = [store, *([original.store] if original else [])]
    check_beside_format_2(sweep, runs, fingerprint, stores)
    extremes = [make_run(sweep, each, None, fingerprint).settings for each in extremes]
    data.check([*(run.settings for run in runs), *extremes], sweep.file)

    whole = covering(grow(stored.sweep, sweep) if stored else sweep, {**widths, **sweep.widths})
    asked = known.draws_asked if known and selection else _draws_asked(stored, sweep)
    if asked:
        whole = with_extent(whole, sweep, "search.draws", max(asked.values()))
    manifest = manifest.model_copy(update={"sweep": whole, "draws": draws, "draws_asked": asked})
    manifest = with_digests(manifest, runs, data, code, store, original)
    stores += [Store.at(sweep.start.store)] if sweep.start else []
    sources = open_sources(reuse, store, sweep, code, data)
    return Plan(sweep, runs, data, code, stored, manifest, selection, stores, edited, sources)


def _earlier(store: Store, stored: Manifest | None, original: Original | None) -> Earlier | None:
    def repeats(key: str) -> bool:
        return original is not None and original.changed.isdisjoint([key, GRID + key])

    if stored:
        return Earlier(stored.sweep, lambda: held_runs(store, stored), repeats, True)
    if original is None:
        return None
    return Earlier(original.manifest.sweep, lambda: original.rows, repeats, False)


def _inherited_labels(
    draft: Draft, stored: Manifest | None, original: Original | None
) -> str | None:
    """A store keeps its own. A new stage takes its parent's rarest labels, since the weights still
    know the commonest by heart."""
    if stored:
        return stored.sweep.schedule.eval_labels
    if not draft.start or (original and "start.store" not in original.changed):
        return None
    with storage_errors(parents := Store.at(draft.start.store)):
        parent = parents.read_manifest()
    return RAREST if parent and parent.sweep.schedule.eval_labels == RAREST else None


def _known_widths(
    sweep: Sweep,
    fingerprint: str,
    code: UserCode,
    stored: Manifest | None,
    original: Original | None,
) -> Widths:
    """A repeat keeps its original's, unless other data, draws or code may change the counts."""
    known: dict[str, int | None] = {}
    same_data = original and original.manifest.data_fingerprint == fingerprint
    if original and same_data and (original.draws_alike(sweep) or not sweep.search):
        theirs = original.manifest.sweep.widths  # None where its grid has a gap
        if not has_changed(original.manifest.sources, code):
            known |= {key: width for key, width in theirs.items() if width}
        if not original.widens:
            known |= {key: None for key, width in theirs.items() if width is None}
    held = stored.sweep.widths if stored else {}
    return known | {key: width for key, width in held.items() if width}


def _edited_since_parents(sweep: Sweep, known: Start | None, code: UserCode) -> list[str]:
    """Where all parents were known before, their store is not read, since it may be gone."""
    assert sweep.start is not None
    if not code.files or (known and known.parents == sweep.start.parents):
        return []
    with storage_errors(parents := Store.at(sweep.start.store)):
        theirs = parents.require_manifest().sources
    return list(edited_files(theirs, code))


def _new_manifest(sweep: Sweep, fingerprint: str, original: Original | None) -> Manifest:
    """A repeat takes its original's draws, which another release of Optuna might not make."""
    manifest = Manifest(sweep=sweep, draws=[], data_fingerprint=fingerprint, versions=versions())
    if original and original.draws_alike(sweep):
        manifest.draws = original.manifest.draws
        if original.manifest.data_fingerprint == fingerprint:
            manifest.proposals = original.manifest.proposals
    return manifest


def check_location(store: Store) -> None:
    if store.is_local and os.path.exists(store.location) and not os.path.isdir(store.location):
        raise InputError(f"--out {store.location}: is a file. Give a new or empty folder.")


def _read_stored(store: Store) -> Manifest | None:
    check_location(store)
    names = store.names()
    if MANIFEST in names:
        return store.read_manifest()
    if RUNS in names and METRICS in names:
        raise InputError(
            f"{store.describe(MANIFEST)}: is missing, and nothing else says how these runs were "
            "scored or what code trained them. Restore it from a copy, or give a new --out."
        )
    refuse_clutter(store, names)
    return None


def refuse_clutter(store: Store, names: Sequence[str]) -> None:
    """`names` is what a folder holds that is to get new results."""
    if unrelated := [name for name in names if name not in _CLUTTER]:
        shown = ", ".join(unrelated[:3]) + (", ..." if len(unrelated) > 3 else "")
        raise InputError(
            f"--out {store.location}: holds files that are not a sweep's ({shown}). "
            "Give a new or empty folder."
        )


def refuse_changes(store: Store, changes: list[str]) -> None:
    if changes:
        listed = "".join(f"\n  {change}" for change in changes)
        raise InputError(
            f"{store.describe(MANIFEST)}: the stored sweep has other settings:{listed}\n"
            "Only steps, seeds, draws, grid values and the list of conditions may change. "
            "Give a new folder with --out."
        )


def _draws_asked(stored: Manifest | None, sweep: Sweep) -> dict[str, int]:
    """Draws that an earlier command asked for, but never made, are no longer waited for."""
    if not (sweep.search and sweep.search.adaptive):
        return {}
    asked, made = {}, {}
    if stored and stored.sweep.search:
        made = {cell_key(cell): len(stored.draws_of(cell)) for cell in stored.sweep.cells()}
        asked = stored.draws_asked or dict.fromkeys(made, stored.sweep.search.draws)
    return asked | {
        key: max(sweep.search.draws, min(asked.get(key, 0), made.get(key, 0)))
        for key in map(cell_key, sweep.cells())
    }
