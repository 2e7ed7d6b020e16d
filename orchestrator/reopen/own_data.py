"""What a user's task and probes return, against what they returned for a store's scores.

A store keeps the text of that code, but not the files that it reads.
"""

import contextlib
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from analysis.store import layout
from analysis.store.files import Store
from analysis.store.lock import Writer
from analysis.store.manifest import Digest, Manifest
from search_spaces.errors import InputError, describe_error
from search_spaces.settings.run import RunSettings, is_custom, is_problem_setting
from search_spaces.settings.segments import settings_after_sets
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import ProbeDescription
from search_spaces.user_code.importing import UserCode
from trainers.task_data import TaskData
from trainers.tasks import task_of

ARRAYS = "arrays"  # in the place of a probe's MODULE:NAME


class OwnData:
    """The user's code has to be importable. `of` is `ARRAYS`, or a probe's MODULE:NAME."""

    def __init__(self, manifest: Manifest, data: TaskData, location: str) -> None:
        self._sweep, self._digests = manifest.sweep, manifest.digests
        self._data, self._location = data, location

    def check(self, of: str, runs: Iterable[RunSettings], remedy: str = "") -> None:
        if self.has_changed(of, runs):
            what = f"{of} gives other sequences"
            if of == ARRAYS:
                what = f"{self._sweep.task_name}: arrays() gives other values"
            raise InputError(
                f"{what} than it gave for the runs in {self._location}. If a file that it reads "
                f"has changed, put the earlier one back. {remedy}".strip()
            )

    def has_changed(self, of: str, runs: Iterable[RunSettings]) -> bool:
        """Where none of these runs has a digest, another's stands in. Format 2 has none."""
        recorded = [each for each in self._digests if each.of == of]
        if not recorded:
            return False
        from trainers.checks.digest import agree

        asked = problems(self._sweep, runs, of)
        chosen = [each for each in recorded if self._key(each) in asked] or recorded[:1]
        return not all(
            agree(each.value, self.now(of, RunSettings.from_dotted(each.settings)))
            for each in chosen
        )

    def lacking(self, of: str, runs: Collection[RunSettings]) -> list[Digest]:
        """The arrays of every problem get one. Building a probe compiles, so one has to do."""
        recorded = {self._key(each) for each in self._digests if each.of == of}
        new = [run for key, run in problems(self._sweep, runs, of).items() if key not in recorded]
        if of != ARRAYS:
            new = [] if recorded else new[:1]
        elif not is_custom(self._sweep.task_name):
            new = []
        return [
            Digest(of=of, settings=each, value=self.now(of, RunSettings.from_dotted(each)))
            for each in map(_settings, new)
        ]

    def now(self, of: str, run: RunSettings) -> str:
        """On the CPU, since an accelerator rounds far more coarsely."""
        import jax

        from trainers import numerics
        from trainers.checks.digest import digest
        from trainers.problem import own_probe_inputs

        task = task_of(run, self._data.for_training([run]))
        with contextlib.ExitStack() as stack:
            stack.enter_context(numerics.pinned())
            with contextlib.suppress(RuntimeError):  # JAX was told to use no CPU
                if numerics.platform() != "cpu":
                    stack.enter_context(jax.default_device(jax.devices("cpu")[0]))
            try:
                arrays = jax.device_get(task.own_arrays() if of == ARRAYS else task.arrays())
            except InputError:
                raise
            except Exception as error:
                cause = describe_error(error)
                raise InputError(f"{run.task.name}: arrays raised {cause}") from error
            if of == ARRAYS:
                return digest(arrays)
            return digest(own_probe_inputs(task, of, arrays, self._sweep.schedule))

    def _key(self, digest: Digest) -> str:
        return _key(self._sweep, RunSettings.from_dotted(digest.settings))


def problems(sweep: Sweep, runs: Iterable[RunSettings], of: str) -> dict[str, RunSettings]:
    """A run for each, by a key that outlasts the task's gaining an option. A `set` has the arrays
    made anew, and leaves the probes as they were."""
    if of == ARRAYS:
        runs = [each for run in runs for each in (run, *settings_after_sets(run))]
    return {_key(sweep, run): run for run in {run.problem: run for run in runs}.values()}


def _key(sweep: Sweep, run: RunSettings) -> str:
    return RunSettings(task=run.task, data=run.data).run_id("", sweep.task.options)


def _settings(run: RunSettings) -> dict[str, Any]:
    return {key: value for key, value in run.dotted().items() if is_problem_setting(key)}


def record_own_probes(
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
            _check_new_probe(name, probe, stored, list(runs.values()), data)
        if old and _sequences_differ(old, probe, stored, runs.values(), data):
            if not replace:
                _refuse_to_lose_scores(store, name, code, runs)
            outdated.append(name)
        manifest = _with_probe(manifest, name, probe, name in outdated, runs.values(), data)

    for name in outdated:
        warn(f"{probes[name].code} gives other sequences now, so its earlier scores are replaced.")
        for run_id in runs:
            writer.delete(layout.metrics_file(run_id, name))
            writer.delete(layout.baselines_file(run_id, name))
    if manifest != stored:
        writer.write(layout.MANIFEST, manifest.to_bytes())


def _importable(probe: ProbeDescription) -> contextlib.AbstractContextManager[None]:
    return UserCode.stored(probe.sources, "--probe").importable()


def _check_new_probe(
    name: str, probe: ProbeDescription, manifest: Manifest, runs: list[RunSettings], data: TaskData
) -> None:
    from trainers.checks.probe_memory import MemoryLimit, check_probes
    from trainers.checks.task import check_own_probe

    task = task_of(runs[0], data)
    schedule = manifest.sweep.schedule.model_copy(update={"probes": [probe.code]})
    with _importable(probe):
        check_own_probe(task, name, runs[0], schedule)
        check_probes(runs, data, schedule, [name], MemoryLimit.here())


def _sequences_differ(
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
            return [own.now(code, run) for run in problems(manifest.sweep, runs, code).values()]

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


def _with_probe(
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
