import ctypes
import gc
import os
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import psutil
import pytest
from hypothesis import HealthCheck, settings

from trainers import cache

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

# Most tests compile much and run little. These compile in a third of the time, to slower code.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
if version("jaxlib").startswith("0.10."):  # a flag that XLA does not know ends the process
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"

# Tracing makes millions of objects, nearly all of which are freed without the collector.
gc.set_threshold(100_000)

# No test may ask a cloud's metadata address anything, whoever starts Ray or opens a bucket.
NO_LOOK_UPS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "TPU_SKIP_MDS_QUERY": "1",
}


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(pytestconfig):
    """A home whose cluster file stops Ray's look-ups, and caches that last between test runs."""
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        patch.setenv("HOME", home)
        for name in list(os.environ):
            if name.startswith(("AWS_", "GOOGLE_", "ICL_SWEEP_", "KUBERNETES_", "RAY_")):
                patch.delenv(name)
        patch.setenv("ICL_SWEEP_CACHE", str(pytestconfig.cache.mkdir("icl-sweep")))
        patch.setenv("ICL_SWEEP_NO_DASHBOARD", "1")  # it doubles Ray's start
        for name, value in NO_LOOK_UPS.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="module", autouse=True)
def equal_programs_compile_once(pytestconfig):
    """Each sweep, check and loaded model compiles afresh what other tests have compiled. So all of
    this process shares one cache, which keeps even the smallest programs. Commands have their own,
    and so has a test that sets ICL_SWEEP_CACHE."""
    if not (jax := sys.modules.get("jax")):  # slow to import, and many tests need none
        yield
        return
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    folder = pytestconfig.cache.mkdir("jax") / platform.node()
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", -1)  # evicting lists it at each write
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    reset_cache()
    usual, switch = cache.cache_folder(), cache.use_compilation_cache

    def switch_if_moved(min_seconds):
        return {} if cache.cache_folder() == usual else switch(min_seconds)

    with mock.patch.object(cache, "use_compilation_cache", switch_if_moved):
        yield


@pytest.fixture(scope="module", autouse=True)
def memory_is_given_back():
    """JAX keeps what it compiled, and glibc what was freed: about 19 GB over the slow tests."""
    yield
    if psutil.Process().memory_info().rss > 2e9 and (jax := sys.modules.get("jax")):
        jax.clear_caches()
        gc.collect()
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)


@pytest.fixture(scope="module")
def optimised():
    """For a module whose steps outweigh its compiling."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("XLA_FLAGS")
        yield


@pytest.fixture(scope="session")
def bucket_server():
    from tests.buckets import BucketServer  # slow to import

    with BucketServer() as server:
        yield server


@pytest.fixture
def buckets(bucket_server, monkeypatch):
    from tests.buckets import CREDENTIALS

    for name, value in CREDENTIALS.items():
        monkeypatch.setenv(name, value)
    yield bucket_server
    bucket_server.fault = lambda request: None
