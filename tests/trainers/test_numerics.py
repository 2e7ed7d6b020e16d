import json
import os
import subprocess
import sys

import jax
import pytest

from tests.trainers.test_golden_runs import GOLDEN
from trainers import numerics

SHELL = {
    "JAX_ENABLE_X64": "1",
    "JAX_DEFAULT_PRNG_IMPL": "rbg",
    "JAX_THREEFRY_PARTITIONABLE": "0",
    "JAX_RANDOM_SEED_OFFSET": "7",
    "JAX_DEFAULT_MATMUL_PRECISION": "bfloat16",
    "JAX_NUMPY_RANK_PROMOTION": "raise",
}
GOLDEN_RUN = """
import json
from tests.trainers.test_golden_runs import losses, start
print(json.dumps(losses(12, start({"model.arch": "rnn"}))))
"""


def test_jaxs_flags_in_the_shell_change_no_result():
    printed = subprocess.check_output([sys.executable, "-c", GOLDEN_RUN], env=os.environ | SHELL)
    assert json.loads(printed) == pytest.approx(json.loads(GOLDEN.read_text())["rnn"], rel=1e-4)


def test_a_caller_keeps_its_own_flags():
    jax.config.update("jax_enable_x64", True)
    try:
        assert numerics.jit(lambda: jax.numpy.zeros(1))().dtype == "float32"
        assert jax.numpy.zeros(1).dtype == "float64"
    finally:
        jax.config.update("jax_enable_x64", False)


@pytest.mark.parametrize(
    ("theirs", "flags", "is_repeatable"),
    [
        ("", "--xla_gpu_deterministic_ops=true", True),
        ("--xla_dump_to=x", "--xla_dump_to=x --xla_gpu_deterministic_ops=true", True),
        ("/flags.txt", "/flags.txt", True),
        ("--xla_gpu_deterministic_ops=false", "--xla_gpu_deterministic_ops=false", False),
    ],
)
def test_a_gpu_is_repeatable_unless_the_user_says_not(theirs, flags, is_repeatable, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", theirs)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    given = {}
    monkeypatch.setattr(jax, "jit", lambda f, compiler_options: given.update(compiler_options) or f)
    numerics.make_gpus_repeatable()
    numerics.jit(abs)(0)
    assert os.environ["XLA_FLAGS"] == flags
    assert given == (numerics.GPU_OPTIONS if is_repeatable else {})
    assert given.get("xla_gpu_deterministic_ops", False) == is_repeatable


def test_a_function_that_a_check_has_run_on_the_cpu_is_repeatable_on_a_gpu(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "")
    monkeypatch.setattr(jax, "jit", lambda _, compiler_options: lambda: compiler_options)
    monkeypatch.setattr(numerics, "platform", lambda: "cpu")
    options_used = numerics.jit(abs)
    assert "xla_cpu_enable_fast_math" in options_used()
    monkeypatch.setattr(numerics, "platform", lambda: "gpu")
    assert options_used() == numerics.GPU_OPTIONS
