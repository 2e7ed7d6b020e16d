"""Simulated TPU hosts: Ray schedules their chips, and CPUs do the work."""

import os
import subprocess
import sys

from tests.shared_files import ROOT

# `ray stop`, `ray down` and the autoscaler's tests end every Ray process that they can see.
CONFINED = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]


def tpu_host(kind, topology, rank=0):
    """With all four set, a node that declares TPUs asks no metadata server."""
    names = ("TPU_ACCELERATOR_TYPE", "TPU_TOPOLOGY", "TPU_WORKER_ID", "TPU_NAME")
    return dict(zip(names, (kind, topology, str(rank), "simulated"), strict=True))


def confined(module, *arguments):
    """Run a scenario where it can see no process but its own."""
    command = [*CONFINED, sys.executable, "-m", module, *map(str, arguments)]
    env = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    done = subprocess.run(
        command, cwd=ROOT, env=env, stderr=subprocess.PIPE, text=True, timeout=1500
    )
    assert done.returncode == 0, done.stderr
