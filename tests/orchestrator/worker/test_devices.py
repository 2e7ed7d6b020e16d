"""Opening a device is tested in a process in which JAX has opened nothing yet."""

import errno
import subprocess
import sys
from unittest import mock

import jax
import numpy as np
import pytest
from jaxlib.xla_client import make_cpu_client

from orchestrator.hosts.machine import jax_supports
from orchestrator.worker import devices
from tests.shared_files import ROOT
from trainers import numerics

OPEN = """
import jax
from orchestrator.worker.devices import open_devices
from orchestrator.hosts.placement import Placement
open_devices(Placement({!r}, {{}}, 1), dry_run=True)
"""
# A second client for the CPU, under the TPU's name.
FAKE_TPU = """
from jax._src import xla_bridge
xla_bridge.register_backend_factory("tpu", xla_bridge.make_cpu_client)
"""


def python(code):
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("device", ["gpu", pytest.param("tpu", marks=pytest.mark.slow)])
def test_a_missing_accelerator_is_not_replaced_by_the_cpu(device):
    if jax_supports(device):
        pytest.skip("JAX has its plugin here")
    assert f"JAX cannot open a {device}" in python(OPEN.format(device)).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins processes")
def test_without_flock_a_worker_keeps_all_its_cores(monkeypatch):
    monkeypatch.setattr("fcntl.flock", mock.Mock(side_effect=OSError(errno.ENOSYS, "no flock")))
    monkeypatch.setattr("os.sched_setaffinity", pin := mock.Mock())
    devices._pin_to_free_cores(1)
    pin.assert_not_called()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins processes")
def test_workers_take_a_core_each_and_leave_those_of_other_users(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1, 2, 3})
    monkeypatch.setattr("psutil.cpu_percent", lambda **_: [100, 100, 0, 10])
    monkeypatch.setattr("os.sched_setaffinity", pin := mock.Mock())
    devices._pin_to_free_cores(1)
    devices._pin_to_free_cores(1)
    assert pin.call_args_list == [mock.call(0, [2]), mock.call(0, [3])]


def test_the_cpu_stays_beside_an_accelerator_which_is_the_default():
    check = "assert jax.numpy.ones(1).device == jax.devices('tpu')[0] != jax.devices('cpu')[0]"
    done = python(FAKE_TPU + OPEN.format("tpu") + check)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins processes")
def test_local_cpus_round_as_a_pinned_worker_does_however_many_cores_there_are(monkeypatch):
    def product(device):
        with jax.default_device(device):
            return np.asarray(numerics.jit(lambda x: x.T @ x)(tall)).tobytes()

    tall = np.random.default_rng(0).normal(size=(2176, 64)).astype(np.float32)
    monkeypatch.setenv("PJRT_NPROC", "1")
    pinned = product(make_cpu_client().devices()[0])
    monkeypatch.setenv("PJRT_NPROC", "16")
    assert product(make_cpu_client().devices()[0]) != pinned
    assert product(devices.cpus_of_a_worker.__wrapped__(1)[0]) == pinned
