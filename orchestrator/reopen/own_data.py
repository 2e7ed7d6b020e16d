"""What a user's code returns, against what it returned when it made a store's scores.

A store keeps the text of that code, but not the files that it reads.
"""

import contextlib
from collections.abc import Collection, Iterable
from typing import Any

from analysis.store.manifest import Digest, Manifest
from search_spaces.errors import InputError, describe_error
from search_spaces.settings.run import RunSettings, is_custom, is_problem_setting
from search_spaces.settings.sweep import Sweep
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

        asked = problems(self._sweep, runs)
        chosen = [each for each in recorded if self._key(each) in asked] or recorded[:1]
        return not all(
            agree(each.value, self.now(of, RunSettings.from_dotted(each.settings)))
            for each in chosen
        )

    def lacking(self, of: str, runs: Collection[RunSettings]) -> list[Digest]:
        """The arrays of every problem get one. Building a probe compiles, so one has to do."""
        recorded = {self._key(each) for each in self._digests if each.of == of}
        new = [run for key, run in problems(self._sweep, runs).items() if key not in recorded]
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
                arrays = jax.device_get(task.arrays())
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


def problems(sweep: Sweep, runs: Iterable[RunSettings]) -> dict[str, RunSettings]:
    """A run for each, by a key that outlasts the task's gaining an option."""
    return {_key(sweep, run): run for run in {run.problem: run for run in runs}.values()}


def _key(sweep: Sweep, run: RunSettings) -> str:
    return RunSettings(task=run.task, data=run.data).run_id("", sweep.task.options)


def _settings(run: RunSettings) -> dict[str, Any]:
    return {key: value for key, value in run.dotted().items() if is_problem_setting(key)}
