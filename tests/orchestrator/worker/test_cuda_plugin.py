"""What a user is told when JAX's CUDA plugin is broken, stale or set up by them."""

import os
import subprocess
import sys

import pytest
from jaxlib.xla_client import generate_pjrt_gpu_plugin_options

from orchestrator.hosts import machine
from orchestrator.hosts.placement import Execution, Hosts, Inventory, place
from tests.orchestrator.worker.cuda_plugin import JAXLIB, install, record
from tests.shared_files import ROOT

slow = pytest.mark.slow
pytestmark = pytest.mark.skipif(machine.jax_supports("gpu"), reason="JAX has its plugin here")

NEW, OLD = "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"

WORKER = "devices.open_devices(Placement('gpu', {}, 1), dry_run=True)"
LOCAL = "devices.local_devices(Execution(device='gpu'), owns_process=True)"
NOTEBOOK = "devices.local_devices(Execution(device='gpu'), owns_process=False)"
ANY_DEVICE = "devices.local_devices(Execution(), owns_process=True)"
ESTIMATE = "devices.count_devices('gpu')"
SCRIPT = """
from orchestrator.hosts.placement import Execution, Placement
from orchestrator.worker import devices
try:
    {}
except devices.SweepError as error:
    print("Error:", error)
"""

OUTDATED = r'raise RuntimeError("Outdated cuDNN installation found.\nInstalled version: 8900")'
MISSING = 'raise RuntimeError("Unable to load cuDNN.") from RuntimeError("cuDNN not found.")'


def said(opening, folder, **variables):
    environment = os.environ | {"PYTHONPATH": str(folder), "JAX_PLATFORMS": ""} | variables
    command = [sys.executable, "-c", SCRIPT.format(opening)]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "opening", [WORKER, *(pytest.param(each, marks=slow) for each in (LOCAL, NOTEBOOK, ESTIMATE))]
)
def test_a_plugin_that_fails_to_start_is_quoted(opening, tmp_path):
    install(tmp_path, check=OUTDATED)
    [line] = said(opening, tmp_path).splitlines()
    assert "failed to start: Outdated cuDNN installation found. Installed version: 8900." in line


@slow
def test_so_is_its_cause_where_jax_sees_no_card(tmp_path):
    install(tmp_path, check=MISSING, has_card=False)
    assert "Unable to load cuDNN. Cause: cuDNN not found." in said(WORKER, tmp_path)


@slow
def test_a_card_that_fails_when_jax_chooses_is_named_without_jaxs_advice(tmp_path):
    install(tmp_path, client="lambda: int('no driver')")
    line = said(ANY_DEVICE, tmp_path).splitlines()[-1]
    assert "JAX cannot open a gpu" in line
    assert "'no driver'. For an NVIDIA card" in line


@slow
def test_a_gpu_opens_with_the_users_share_of_its_memory(tmp_path):
    install(tmp_path)
    [options] = said(WORKER, tmp_path, **{NEW: "0.4"}).splitlines()
    assert "'memory_fraction': 0.4, 'preallocate': False" in options


@pytest.mark.parametrize(
    ("theirs", "fraction", "preallocates"),
    [
        ({}, 0.95, False),
        ({NEW: "0.4"}, 0.4, False),
        ({OLD: "0.4"}, 0.4, False),
        ({NEW: "", OLD: "", PREALLOCATE: ""}, 0.95, False),
        ({PREALLOCATE: "0"}, 0.95, False),
        ({PREALLOCATE: "true"}, None, True),
        ({PREALLOCATE: "true", OLD: "0.4"}, 0.4, True),
    ],
)
def test_our_defaults_yield_to_the_users_variables(theirs, fraction, preallocates, monkeypatch):
    for name in (NEW, OLD, PREALLOCATE):
        monkeypatch.delenv(name, raising=False)
    with machine.environment(theirs), machine.environment(machine.gpu_memory_defaults()):
        options = generate_pjrt_gpu_plugin_options()
    assert (options.get("memory_fraction"), options["preallocate"]) == (fraction, preallocates)


@pytest.mark.parametrize(
    ("plugins", "advice"),
    [
        ({12: JAXLIB}, None),
        ({13: f"{JAXLIB}.dev1+local"}, None),
        ({12: "0.7.2"}, f"plugin 0.7.2: `pip install 'jax-cuda12-plugin[with-cuda]=={JAXLIB}'`."),
        ({12: "0.7.2", 13: JAXLIB}, ": `pip uninstall jax-cuda12-plugin jax-cuda12-pjrt`."),
        ({12: "0.7.2", 13: "0.8.0"}, f"13-plugin[with-cuda]=={JAXLIB}'` and `pip uninstall jax-c"),
    ],
)
def test_only_a_plugin_of_jaxlibs_release_is_support(plugins, advice, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    for cuda, version in plugins.items():
        install(tmp_path, version, cuda)
    assert machine.jax_supports("gpu") == (advice is None)
    if advice:
        inventory = Inventory([Hosts({"CPU": 1, "GPU": 1})], unsupported=["gpu"])
        assert advice in str(place(Execution(), inventory))


def test_both_halves_of_the_plugin_count(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    record(tmp_path, "jax-cuda13-plugin", JAXLIB)
    record(tmp_path, "jax-cuda13-pjrt", "0.7.2")
    assert not machine.jax_supports("gpu")
    assert "cannot use jax-cuda13-pjrt 0.7.2" in machine.how_to_install("gpu")


@slow
def test_a_worker_refuses_a_stale_plugin_that_would_start(tmp_path):
    install(tmp_path, "0.7.2", cuda=12)
    assert f"`pip install 'jax-cuda12-plugin[with-cuda]=={JAXLIB}'`" in said(WORKER, tmp_path)
