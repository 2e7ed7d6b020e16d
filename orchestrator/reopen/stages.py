"""The stages that a stored run's weights have been through."""

from analysis.store.files import Store
from orchestrator.errors import storage_errors
from search_spaces.search.plan import make_run
from search_spaces.settings.run import Past, RunSettings, Stage
from search_spaces.settings.start import Parent
from search_spaces.settings.sweep import Sweep


def stages_of(sweep: Sweep, fingerprint: str, run: RunSettings) -> Past:
    """The earliest first, and the run's own last."""
    own = Stage(task=run.task, data=run.data, source=sweep.source, fingerprint=fingerprint)
    parent = make_run(sweep, run, None, fingerprint).parent
    if parent is None or sweep.start is None:
        return (own,)
    if parent.past is not None:
        return (*parent.past, own)
    earlier = _looked_up(Store.at(sweep.start.store), parent)
    return (*earlier, own.model_copy(update={"afresh": True, "after_unknown": not earlier}))


def _looked_up(store: Store, parent: Parent) -> Past:
    """Format 2 left a parent's settings in the parent's store, which may be gone."""
    with storage_errors(store):
        manifest = store.read_manifest()
        rows = store.read_runs().to_pylist() if manifest else []
    for row in rows:
        if manifest and row["run_id"] == parent.run_id:
            return stages_of(manifest.sweep, manifest.data_fingerprint, RunSettings.of_row(row))
    return ()
