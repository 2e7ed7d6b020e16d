import functools
import inspect

import jax
import pytest

from trainers.problem import Problem
from trainers.step import Program

pytest.register_assert_rewrite(
    "tests.laws.of_interventions",
    "tests.laws.of_own_code",
    "tests.laws.of_stages",
    "tests.laws.of_stores",
)

# Slow, and no law depends on them: the machine never crashes, the report's sample sequences are
# not looked at, and the user's code is sound.
LEFT_OUT = (
    "os.fsync",
    "orchestrator.driver.checks.check_idle_settings",
    "orchestrator.worker.run_files.first_training_batch",
    "trainers.checks.architecture.check_architecture",
    "trainers.checks.randomness.check_randomness",
    "trainers.checks.task.check_own_probe",
    "trainers.checks.task.check_task",
)


@pytest.fixture(scope="module", autouse=True)
def compiled_once():
    """A command is meant to be a process, and traces its probes and shapes afresh. Here equal tasks
    share those, as they share the training step."""
    known = {}

    def shared(transform):
        def call(function, *arguments, **options):
            return transform(known.setdefault(_identity(function), function), *arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jax, "jit", shared(jax.jit))
        patch.setattr(jax, "eval_shape", shared(jax.eval_shape))
        for name in LEFT_OUT:
            patch.setattr(name, lambda *arguments, **options: None)
        patch.setattr("trainers.tasks.few_shot.task.FewShot.examples", lambda *arguments: [])
        yield


def _identity(function):
    if isinstance(function, functools.partial) and not function.keywords:
        has_arrays = any(isinstance(each, jax.Array) for each in function.args)
        return function if has_arrays else (function.func, function.args)
    if inspect.ismethod(function):
        return function.__func__, function.__self__
    if inspect.isfunction(function):
        match [cell.cell_contents for cell in function.__closure__ or ()]:
            case [Problem(task=compiled_in) | (Program() as compiled_in)]:
                return function.__code__, compiled_in
    return function
