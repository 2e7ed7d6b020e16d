"""What is free on a card, against a stand-in for NVIDIA's driver and for XLA's figures."""

import ctypes
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import jax
import pytest

from trainers import memory

GB = 10**9


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    built, source = tmp_path_factory.mktemp("cuda") / "libcuda.so.1", "libcuda.c"
    command = ["cc", "-shared", "-fPIC", "-o", built, Path(__file__).with_name(source)]
    subprocess.run(command, check=True)
    return str(built)


@pytest.fixture
def free_on_cards(library, monkeypatch):
    monkeypatch.setattr(memory, "_CUDA_DRIVER", library)
    driver = ctypes.CDLL(library)
    yield (ctypes.c_size_t * 2).in_dll(driver, "free_bytes")
    assert [ctypes.c_int.in_dll(driver, name).value for name in ("retained", "pushed")] == [0, 0]


def card(ordinal=0, platform="gpu", **gigabytes):
    stats = {name: size * GB for name, size in gigabytes.items()} or None
    return SimpleNamespace(platform=platform, local_hardware_id=ordinal, memory_stats=lambda: stats)


def free(*cards):
    return memory.free_device_bytes(SimpleNamespace(local_devices=cards))


@pytest.mark.parametrize(
    ("device", "on_card", "expected"),
    [
        pytest.param(card(bytes_limit=60, bytes_in_use=0, pool_bytes=0), 78, 57, id="a new worker"),
        pytest.param(card(bytes_limit=60, bytes_in_use=1, pool_bytes=2), 78, 57, id="a used one"),
        pytest.param(card(bytes_limit=60, bytes_in_use=9, pool_bytes=9), 70, 51, id="large data"),
        pytest.param(card(bytes_limit=76, bytes_in_use=1, pool_bytes=2), 18, 19, id="shared"),
        pytest.param(card(bytes_limit=60, bytes_in_use=1, pool_bytes=60), 5, 57, id="preallocated"),
        pytest.param(card(bytes_limit=76, bytes_in_use=0, pool_bytes=0), 0, 0, id="full"),
        pytest.param(card(), 18, 18, id="an allocator with no figures"),
        pytest.param(card(bytes_limit=60, bytes_in_use=1), 5, 57, id="a pool of unknown size"),
        pytest.param(card(2, bytes_limit=60, bytes_in_use=1, pool_bytes=2), 5, 57, id="no answer"),
        pytest.param(card(0, "tpu", bytes_limit=16, bytes_in_use=1, pool_bytes=1), 5, 15, id="TPU"),
    ],
)
def test_what_others_hold_is_not_free(device, on_card, expected, free_on_cards):
    free_on_cards[0] = on_card * GB
    assert free(device) == expected * GB


def test_the_fullest_card_of_a_mesh_decides(free_on_cards):
    free_on_cards[:] = 70 * GB, 10 * GB
    assert free(card(0), card(1)) == 20 * GB


def test_with_no_driver_and_no_figures_nothing_is_known(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "_CUDA_DRIVER", str(tmp_path / "libcuda.so.1"))
    assert free(card()) is None
    assert memory.free_device_bytes() is None  # a CPU


def test_the_cards_that_a_run_does_not_use_do_not_count(free_on_cards, monkeypatch):
    free_on_cards[:] = 70 * GB, 10 * GB
    monkeypatch.setattr(jax, "local_devices", lambda **_: [card(0), card(1)])
    assert memory.free_device_bytes() == 70 * GB
