"""Own code computes one thing in every process, or is refused with the line that prevents it."""

import textwrap

import pytest

from search_spaces.errors import InputError
from search_spaces.user_code.importing import UserCode
from tests.laws.experiments import Experiment
from tests.laws.lab import Lab
from trainers.checks.elsewhere import may_differ
from trainers.checks.randomness import check_randomness

HEAD = """\
from __future__ import annotations
import datetime, functools, os, random, time, zlib
import flax.linen as nn, jax, jax.numpy as jnp, numpy as np
from flax import nnx
from trainers.tasks.regression import Regression
def number() -> float | int: return {}
AT_IMPORT = number()
"""
# Each gives a number, and what a refusal says of it.
UNSTEADY = {
    "np.random.rand()": "line 6 draws from NumPy's global generator",
    "float(random.random() < 1e-9)": "line 6 draws from Python's global generator",
    "np.random.default_rng().random()": "line 6 makes a generator without a seed",
    "np.random.RandomState(int(time.time()) // 60).rand()": "line 6 reads the clock",
    "datetime.date.today().toordinal() % 1000 / 999": "line 6 reads the clock",
    "os.getpid() % 2": "line 6 reads the process's id",
    "np.random.RandomState(hash(('gate', 1)) % 2**32).rand()": "line 6 takes a hash",
    "len(next(iter({'a', 'bb'})))": "line 6 makes a set",
    "len(list({'a': 1, 'bb': 2}.keys() - ['c'])[0])": "line 6 makes a set",
    "int.from_bytes(os.urandom(4)) / 2**32": "cause is not known",
}
STEADY = [
    "np.random.RandomState(0).rand() + random.Random(1).random() + hash((1, 2)) % 2",
    "np.random.seed(0) or np.random.rand()",
    "len(sorted({'a', 'bb'})[0]) + list({3, 1})[0] + (time.time() > 0) + len(f'{set()!r:>{9}}')",
]
MODEL, TASK = {"model.arch": "mine:Mine"}, {"task.name": "mine:Mine"}
# Where the number is used, and how a sweep names that.
USES = {
    "module": (
        """
        class Mine(nn.Module):
            @nn.compact
            def __call__(self, x):
                return x + self.param("gain", nn.initializers.zeros, ()) * jnp.sin(x + number())
        """,
        MODEL,
    ),
    "import": (
        """
        class Mine(nnx.Module):
            def __call__(self, x):
                return jnp.sin(x + AT_IMPORT)
        """,
        MODEL,
    ),
    "weights": (
        """
        class Mine(nnx.Module):
            def __init__(self):
                self.gain = nnx.Param(jnp.float32(number()))
            def __call__(self, x):
                return x * self.gain[...]
        """,
        MODEL,
    ),
    "gradient": (
        """
        same = jax.custom_vjp(lambda x: x)
        same.defvjp(lambda x: (x, None), lambda _, slope: (slope * (1 + number()),))
        class Mine(nn.Module):
            def __call__(self, x):
                return same(x)
        """,
        MODEL,
    ),
    "sampler": (
        """
        class Mine(Regression):
            def sample(self, key, arrays, size):
                return super().sample(jax.random.fold_in(key, int(1e6 * number())), arrays, size)
        """,
        TASK,
    ),
    "render": (
        """
        class Mine(Regression):
            def render(self, key, arrays, sequences):
                first, *rest = super().render(key, arrays, sequences)
                return first + number(), *rest
        """,
        TASK,
    ),
    "regulariser": (
        """
        class Mine(Regression):
            def regulariser(self, weights):
                return number() * (weights["head.kernel"] ** 2).sum()
        """,
        TASK,
    ),
    "probe": (
        """
        def mine(probe, random):
            first, *rest = probe()
            return first + np.float32(AT_IMPORT), *rest
        """,
        {"probes": ["mine:mine"]},
    ),
    "clamp": (
        """
        def mine(x, seen):
            return jnp.sin(x + number())
        """,
        {"interventions": [{"clamp": "layer0.output", "to": "mine:mine", "from": 2}]},
    ),
}


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setattr("trainers.checks.randomness.check_randomness", check_randomness)
    lab = Lab(tmp_path / "lab", Experiment("regression"))

    def start(text, settings):
        (lab.folder / "mine.py").write_text(text)
        lab.run(settings, dry_run=True)

    return start


def code_of(source, use):
    return HEAD.format(source) + textwrap.dedent(USES[use][0]), USES[use][1]


def _cases():
    """Every source in a module, and every use with a source that holds still within a process."""
    hashed = next(source for source in UNSTEADY if "hash" in source)
    pairs = [(source, "module") for source in UNSTEADY] + [(hashed, use) for use in USES]
    quick = "float(random.random() < 1e-9)", "module"
    for index, pair in enumerate(dict.fromkeys([*pairs, ("np.random.rand()", "import")])):
        yield pytest.param(
            *pair, marks=[pytest.mark.slow] * (pair != quick), id=f"{pair[1]}{index}"
        )


@pytest.mark.parametrize(("source", "use"), list(_cases()))
def test_randomness_from_outside_jax_is_refused_with_its_line(start, source, use):
    with pytest.raises(InputError, match=f"mine:.ine.* would differ .*{UNSTEADY[source]}"):
        start(*code_of(source, use))


@pytest.mark.slow
@pytest.mark.parametrize("use", ["module", "sampler", "probe"])
def test_what_is_the_same_in_every_process_passes(start, use):
    start(*code_of(" + ".join(f"({source})" for source in STEADY), use))


@pytest.mark.slow
def test_a_set_whose_order_changes_no_result_passes(start):
    module = """
    class Mine(nn.Module):
        @nn.compact
        def __call__(self, x):
            return sum(nn.Dense(x.shape[-1], name=name)(x) for name in {"a", "b", "c"})
    """
    start(HEAD.format("np.random.rand()") + textwrap.dedent(module), MODEL)


def test_only_code_that_cannot_differ_is_spared_the_check():
    def may(text):
        return may_differ(UserCode({"mine.py": text, "helper.py": "import numpy as np"}))

    assert not may("import jax, helper\nfrom jax import random\njax.random.key(time)")
    imports = ["import time", "from numpy import random", "from numpy.random import rand"]
    of_text = [source for source in UNSTEADY if source.startswith(("np.", "len"))]
    assert all(map(may, [*imports, *of_text, "import a_library", "hash('a')"]))
