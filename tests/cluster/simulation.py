"""Simulated TPU hosts: Ray schedules their chips, and CPUs do the work."""

import os
import subprocess
import sys
import tempfile

from tests.shared_files import ROOT

# `ray stop`, `ray down` and the autoscaler's tests end every Ray process that they can see.
CONFINED = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
STAND_INS = ROOT / "tests/cluster/stand_ins"
FAKE_PROVIDER = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"


def tpu_host(kind, topology, rank=0):
    """With all four set, a node that declares TPUs asks no metadata server."""
    names = ("TPU_ACCELERATOR_TYPE", "TPU_TOPOLOGY", "TPU_WORKER_ID", "TPU_NAME")
    return dict(zip(names, (kind, topology, str(rank), "simulated"), strict=True))


def shared_folder(folder):
    """A file system that the preflight does not know as local stands in for a shared one."""
    shared = folder / "shared"
    shared.mkdir()
    subprocess.run(["mount", "-t", "ramfs", "none", shared], check=True)
    return shared


def confined(module, *arguments):
    """Run a scenario where it can see no process but its own, and no network but a loopback."""
    offline = ["--net", "bash", "-c", 'ip link set lo up && "$@"; exit', "-"]
    command = [*CONFINED, *offline, sys.executable, "-m", module, *map(str, arguments)]
    env = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    env |= {"RAY_agent_register_timeout_ms": "600000", "RAY_worker_register_timeout_seconds": "600"}
    with tempfile.TemporaryDirectory(dir="/tmp") as env["RAY_TMPDIR"]:  # nor any other Ray's files
        done = subprocess.run(
            command, cwd=ROOT, env=env, stderr=subprocess.PIPE, text=True, timeout=2400
        )
    assert done.returncode == 0, done.stderr
