"""Recording an own probe that `evaluate` adds, and what an edit of it means for its scores."""

import contextlib
from collections.abc import Callable, Collection, Mapping

from analysis.store import layout
from analysis.store.files import Store
from analysis.store.lock import Writer
from analysis.store.manifest import Manifest
from orchestrator.reopen.own_data import OwnData, problems
from search_spaces.errors import InputError
from search_spaces.settings.run import RunSettings
from search_spaces.settings.task_description import ProbeDescription
from search_spaces.user_code.importing import UserCode
from trainers.task_data import TaskData
from trainers.tasks import task_of


def take_up_own_probes(
    writer: Writer,
    probes: Mapping[str, ProbeDescription],
    runs: Mapping[str, RunSettings],
    data: TaskData,
    replace: bool,
    warn: Callable[[str], None],
) -> None:
    """Scores stay for as long as the sequences are the same, whatever the text. Nothing is
    written until every probe has passed."""
    store = writer.store
    stored = manifest = store.require_manifest()
    outdated: list[str] = []
    for name, probe in probes.items():
        code, old = str(probe.code), stored.sweep.task.own_probes.get(name)
        if old != probe:
            _check(name, probe, stored, list(runs.values()), data)
        if old and _gives_others(old, probe, stored, runs.values(), data):
            if not replace:
                _refuse_to_lose_scores(store, name, code, runs)
            outdated.append(name)
        manifest = _recorded(manifest, name, probe, name in outdated, runs.values(), data)

    for name in outdated:
        warn(f"{probes[name].code} gives other sequences now, so its earlier scores are replaced.")
        for run_id in runs:
            writer.delete(layout.metrics_file(run_id, name))
            writer.delete(layout.baselines_file(run_id, name))
    if manifest != stored:
        writer.write(layout.MANIFEST, manifest.to_bytes())


def _importable(probe: ProbeDescription) -> contextlib.AbstractContextManager[None]:
    return UserCode.stored(probe.sources, "--probe").importable()


def _check(
    name: str, probe: ProbeDescription, manifest: Manifest, runs: list[RunSettings], data: TaskData
) -> None:
    from trainers.checks.probe_memory import MemoryLimit, check_probes
    from trainers.checks.task import check_own_probe

    task = task_of(runs[0], data)
    schedule = manifest.sweep.schedule.model_copy(update={"probes": [probe.code]})
    with _importable(probe):
        check_own_probe(task, name, runs[0], schedule)
        check_probes(runs, data, schedule, [name], MemoryLimit.here())


def _gives_others(
    old: ProbeDescription,
    new: ProbeDescription,
    manifest: Manifest,
    runs: Collection[RunSettings],
    data: TaskData,
) -> bool:
    from trainers.checks.digest import agree

    own, code = OwnData(manifest, data, ""), str(new.code)
    with _importable(new):
        if own.has_changed(code, runs):
            return True
    if old.sources == new.sources:
        return False

    # An edit may bear on some settings only, so the two texts are compared on all.
    def digests(probe: ProbeDescription) -> list[str]:
        with _importable(probe):
            return [own.now(code, run) for run in problems(manifest.sweep, runs).values()]

    now = digests(new)
    try:
        return not all(map(agree, digests(old), now))
    except InputError:  # such as a file that has moved, which is what the edit was for
        return not any(each.of == code for each in manifest.digests)


def _refuse_to_lose_scores(store: Store, name: str, code: str, runs: Collection[str]) -> None:
    scored = [
        (run_id, step)
        for run_id in runs
        for step in {row["step"] for row in store.read_rows(layout.metrics_file(run_id, name))}
    ]
    if scored:
        kept = {run_id: store.checkpoint_steps(run_id) for run_id in runs}
        gone = sum(step not in kept[run_id] for run_id, step in scored)
        raise InputError(
            f"--probe {code}: gives other sequences than those of its scores in {store.location}. "
            "To keep both, give the function another name. To delete the earlier scores, add "
            f"--replace: {gone:,} of the {len(scored):,} checkpoints that they are from are gone, "
            "and cannot be scored again."
        )


def _recorded(
    manifest: Manifest,
    name: str,
    probe: ProbeDescription,
    afresh: bool,
    runs: Collection[RunSettings],
    data: TaskData,
) -> Manifest:
    task, code = manifest.sweep.task, str(probe.code)
    before = task.own_probes.get(name, probe).sources
    replaced = {file: text for file, text in before.items() if probe.sources.get(file) != text}
    manifest = manifest.model_copy(
        update={
            "sweep": manifest.sweep.model_copy(update={"task": task.with_probes({name: probe})}),
            "replaced": [*manifest.replaced, *filter(None, [replaced])],
            "digests": [each for each in manifest.digests if not (afresh and each.of == code)],
        }
    )
    with _importable(probe):
        new = OwnData(manifest, data, "").lacking(code, runs)
    return manifest.model_copy(update={"digests": [*manifest.digests, *new]})
