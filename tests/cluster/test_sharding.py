"""One run over many devices."""

import contextlib
import socket

import numpy as np
import pyarrow.parquet as pq
import pytest
from ray.cluster_utils import Cluster

from tests.cluster.simulation import tpu_host
from tests.commands import Command, metrics, run, runs, sets, write_tiny
from tests.trainers.tasks.few_shot.test_reference import gradient_tolerance
from trainers.kernels import ACCELERATOR, PLAIN

pytestmark = pytest.mark.slow

STEP = "tests.cluster.one_step"


def test_sixteen_devices_and_two_processes_match_one_device(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    layouts = {
        "one": [PLAIN, 1],
        "sixteen": [PLAIN, 16],
        "first": [ACCELERATOR, 1, 2, 0, port],
        "second": [ACCELERATOR, 1, 2, 1, port],
    }
    with contextlib.ExitStack() as stack:
        commands = [
            stack.enter_context(Command(tmp_path / name, *layout, module=STEP))
            for name, layout in layouts.items()
        ]
        for command in commands:
            assert command.wait() == 0, command.output
    expected, *others = (dict(np.load(tmp_path / f"{name}.npz")) for name in layouts)
    assert sum(name.startswith("statistics") for name in expected) == 2 * 29
    for sharded in others:
        for name, want in expected.items():
            bound = 2e-5
            if name.startswith("gradients/"):
                bound = gradient_tolerance(name.partition("/")[2]) * np.abs(want).max() + 1e-6
            assert np.abs(sharded[name] - want).max() <= bound, name


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    run(write_tiny(folder), "--out", folder / "out", *sets("search.draws=1", "steps=60"))
    return {key: value for key, value in metrics(folder / "out").items() if key[3] == "loss"}


def train_and_resume(folder, alone, *options):
    command = [write_tiny(folder), "--out", folder / "out", *sets("search.draws=1"), *options]
    output = run(*command, *sets("steps=30"))
    first = next(folder.glob("out/checkpoints/*/*30.ckpt"))
    written = first.stat().st_mtime_ns
    run(*command, *sets("steps=60"))
    assert first.stat().st_mtime_ns == written
    assert [row["last_step"] for row in runs(folder / "out")] == [60]
    sharded = metrics(folder / "out")
    assert {key: sharded[key] for key in alone} == pytest.approx(alone, rel=1e-4)
    return output


def test_sixteen_virtual_devices_train_and_resume(tmp_path, alone):
    assert "over 16 virtual devices" in train_and_resume(tmp_path, alone, "--devices-per-run", 16)


def test_a_slice_of_two_hosts_trains_and_resumes(tmp_path, alone, monkeypatch):
    monkeypatch.setenv("ICL_SWEEP_SIMULATE", "1")
    cluster = Cluster(enable_token_auth=False)
    try:
        cluster.add_node(num_cpus=0, include_dashboard=False, object_store_memory=10**8)
        for rank in (0, 1):
            with monkeypatch.context() as patch:
                for name, value in tpu_host("v4-16", "2x2x2", rank).items():
                    patch.setenv(name, value)
                cluster.add_node(num_cpus=1, resources={"TPU": 4}, object_store_memory=10**8)
        options = ["--address", cluster.address, "--devices-per-run", 8]
        assert "8 devices on 2 hosts" in train_and_resume(tmp_path, alone, *options)
        assert pq.read_table(tmp_path / "out/stretches")["kernels"].null_count == 0
    finally:
        cluster.shutdown()
