"""Remembered outputs, and each way in which they could be out of date."""

import itertools
from unittest import mock

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import Primitive
from jax.interpreters import mlir

from search_spaces.errors import InputError
from tests.orchestrator.second_task.level_task import Level
from trainers import check_task
from trainers.checks import quick_jit as module
from trainers.checks.quick_jit import quick_jit

X = np.array([3, -1, 2, 5], np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ICL_SWEEP_CACHE", str(tmp_path))
    return tmp_path / "checks"


@pytest.fixture
def runs(monkeypatch):
    """Gains an entry whenever a program is really run."""
    done, fetch = [], module.fetch
    monkeypatch.setattr(module, "fetch", lambda outputs: done.append(1) or fetch(outputs))
    return done


def long_table(middle):
    """Its printed form hides the middle."""
    return np.where(np.arange(5001) == 2500, middle, 0).astype(np.float32)


def with_slope(slope):
    function = jax.custom_jvp(lambda x: x)
    function.defjvp(lambda x, dx: (x[0], slope * dx[0]))
    return function


def with_carry(is_carried):
    """Either loop's body takes a number and returns it doubled."""

    def function(x):
        if is_carried:
            return jax.lax.scan(lambda y, _: (2 * y, None), x[0], length=4)[0]
        first = x[0]
        return jax.lax.scan(lambda *_: (None, 2 * first), None, length=4)[1]

    return function


def of_own_primitive(factor):
    primitive = Primitive("mine")
    primitive.def_abstract_eval(lambda x: x)
    mlir.register_lowering(primitive, mlir.lower_fun(lambda x: factor * x, multiple_results=False))
    return primitive.bind


# Each gives a function that differs in one thing only.
EDITS = {
    "a constant": lambda n: lambda x: x * (1 + n * 2**-22),
    "an operation": lambda n: [jnp.sin, jnp.cos][n],
    "a parameter": lambda n: lambda x: jax.lax.cumsum(x, reverse=bool(n)),
    "the order of operands": lambda n: lambda x: jax.lax.sub(*[x, x * x][:: 1 - 2 * n]),
    "the order of outputs": lambda n: lambda x: [x + 1, x * x][:: 1 - 2 * n],
    "a type": lambda n: lambda x: x.astype([jnp.int8, jnp.uint8][n]),
    "a table": lambda n: lambda x: x + jnp.sum(long_table(n)),
    "a table in a jit": lambda n: jax.jit(lambda x: x + jnp.sum(long_table(n))),
    "a loop's body": lambda n: lambda x: jax.lax.fori_loop(0, 2, lambda _, y: y + n, x),
    "what a loop carries": with_carry,
    "a branch": lambda n: lambda x: jax.lax.cond(x[0] > 0, lambda: x + n, lambda: x),
    "a key": lambda n: (lambda key: lambda x: x + jax.random.bits(key))(jax.random.key(n)),
    "a derivative": lambda n: jax.grad(lambda x: with_slope(1.0 + n)(x).sum()),
    "a callback": lambda n: lambda x: jax.pure_callback(lambda y: np.asarray(y) + n, X, x),
    "an own primitive": of_own_primitive,
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_gets_its_own_outputs(edit):
    before, after = (quick_jit(EDITS[edit](n))(X) for n in (0, 1))
    assert not np.array_equal(before, after)
    np.testing.assert_allclose(after, jax.jit(EDITS[edit](1))(X), rtol=1e-6)


def test_only_equal_arguments_under_equal_settings_are_remembered(runs, monkeypatch):
    def double(x):
        return quick_jit(lambda x: {"twice": (2 * x).astype(jnp.bfloat16), "any": x.any()})(x)

    first, again = double(X), double(X.copy())
    assert (len(runs), again["twice"].dtype, again["any"]) == (1, jnp.bfloat16, True)
    assert first["twice"].tolist() == again["twice"].tolist() == (2 * X).tolist()
    assert double(-X)["twice"].tolist() == (-2 * X).tolist()
    with jax.default_matmul_precision("highest"):
        double(X)
    monkeypatch.setattr(jax, "__version__", "99")
    double(X)
    assert len(runs) == 4


def test_a_callback_is_called_every_time():
    count = itertools.count()
    drawn = quick_jit(lambda: jax.pure_callback(lambda: np.int32(next(count)), np.int32(0)))
    assert [drawn(), drawn()] == [0, 1]


def test_a_remembered_nan_does_not_hide_from_debugging():
    assert np.isnan(quick_jit(jnp.log)(X)).any()
    with jax.debug_nans(True), pytest.raises(FloatingPointError):
        quick_jit(jnp.log)(X)


def test_a_damaged_or_unwritable_cache_costs_only_time(folder, monkeypatch):
    negated = quick_jit(jnp.negative)
    negated(X)
    [file] = folder.iterdir()
    for damaged in (file.read_bytes()[:-4] + bytes(4), file.read_bytes()[:-1], b""):
        file.write_bytes(damaged)
        assert negated(X).tolist() == (-X).tolist()
    monkeypatch.setenv("ICL_SWEEP_CACHE", str(file))
    assert negated(X).tolist() == (-X).tolist()


def test_the_folder_is_bounded_and_seldom_listed(folder, monkeypatch):
    monkeypatch.setattr(module, "_FOLDER_BYTES", 32 * module._BYTES_PER_FILE)
    monkeypatch.setattr(module, "_make_room", listed := mock.Mock(wraps=module._make_room))
    negated, counts = quick_jit(jnp.negative), []
    for n in range(50):
        negated(X + n)
        counts.append(len(list(folder.iterdir())))
    assert (max(counts), min(counts[32:])) == (32, 28)
    assert listed.call_count == 5


@pytest.mark.parametrize("read_by", ["arrays", "render"])
def test_a_task_that_passed_runs_nothing_again_until_a_file_of_its_changes(tmp_path, runs, read_by):
    file = tmp_path / "columns.npy"

    class Reading(Level):
        def arrays(self):
            return np.load(file) if read_by == "arrays" else ()

        def sample(self, key, arrays, size):
            return jax.random.normal(key, (size, self.readings))

        def sample_probe(self, name, key, arrays, size):
            return self.sample(key, arrays, size)

        def render(self, key, arrays, readings):
            return (readings[:, arrays if read_by == "arrays" else np.load(file)],)

        def predict(self, net, shown):
            return nn.Dense(1)(net.backbone(nn.Dense(net.width)(shown[..., None])))[..., 0]

        def baselines(self, *_):
            return {}

    np.save(file, np.arange(5))
    check_task(Reading())
    runs.clear()
    check_task(Reading())
    assert not runs
    np.save(file, np.arange(1, 6))
    with pytest.raises(InputError, match="leaks the target"):
        check_task(Reading())
