"""What cluster/slurm.sbatch runs in a job of several nodes: a Ray of the job's own, and the sweep.

Ray picks free ports and a token guards them, so jobs may share a node.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from typing import IO

from orchestrator.errors import RayLost
from orchestrator.hosts.machine import usable_cpus
from orchestrator.hosts.placement import wants_dashboard
from orchestrator.hosts.slurm_steps import step_on_each_node
from orchestrator.signals import STOPPING_SIGNALS
from orchestrator.terminal.commands import exit_statuses
from orchestrator.tune.ray_runtime import open_head, worker_python
from search_spaces.errors import SweepError

_JOIN = "--join-as-a-node"
_JOIN_SECONDS = 600
_START_ATTEMPTS = 5  # on a busy machine, a raylet gives up on its agent


def main(arguments: list[str]) -> int:
    """Returns the sweep's exit status."""
    for _ in range(_START_ATTEMPTS - 1):
        try:
            return _lead(arguments)
        except RayLost as error:
            print(f"{error}; starting it again.")
    return _lead(arguments)


def _lead(arguments: list[str]) -> int:
    """On the first node. Leaving the head ends all that was started here."""
    dashboard = wants_dashboard("--no-dashboard" in arguments)
    # SLURM signals every process at once, but runs can be saved only while Ray lives. Its daemons
    # inherit the mask, whatever handlers they then set.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOPPING_SIGNALS)
    with open_head(dashboard=dashboard) as (address, token), tempfile.TemporaryFile("w+") as log:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPPING_SIGNALS)
        nodes = _start_nodes(address, token, log)
        try:
            _wait_until_all_have_joined(nodes, log)
            return _run_sweep([*arguments, "--address", address])
        finally:
            nodes.terminate()  # which `srun` passes on as SIGKILL
            nodes.wait()


def _start_nodes(address: str, token: str, log: IO[str]) -> subprocess.Popen[bytes]:
    srun, environment = step_on_each_node(os.environ)
    return subprocess.Popen(
        [*srun, sys.executable, "-m", "orchestrator.slurm", _JOIN, address],
        env=environment | {"RAY_AUTH_TOKEN": token},
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
    )


def _be_a_node(address: str) -> int:
    """On each node. A raylet that does not start, or that dies, is started again."""
    signal.pthread_sigmask(signal.SIG_BLOCK, STOPPING_SIGNALS)
    command = ["ray", "start", f"--address={address}", f"--num-cpus={usable_cpus()}", "--block"]
    command += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
    quick_failures = 0
    while quick_failures < _START_ATTEMPTS:
        began = time.monotonic()
        subprocess.run(command, check=False)
        quick_failures = quick_failures + 1 if time.monotonic() - began < _JOIN_SECONDS else 0
    return 1


def _wait_until_all_have_joined(nodes: subprocess.Popen[bytes], log: IO[str]) -> None:
    """The sweep plans for the devices that it finds at its start."""
    from orchestrator.tune.inventory import count_workers

    wanted, deadline = int(os.environ["SLURM_JOB_NUM_NODES"]), time.monotonic() + _JOIN_SECONDS
    while (joined := count_workers()) < wanted:
        if nodes.poll() is not None or time.monotonic() > deadline:
            log.seek(0)
            raise SweepError(
                f"{joined} of the job's {wanted} nodes joined Ray. Each must see this Python "
                f"environment and reach the first node. They said:\n{''.join(list(log)[-20:])}"
            )
        time.sleep(1)


def _run_sweep(arguments: list[str]) -> int:
    job = {"RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps({"runtime_env": worker_python()})}
    command = [sys.executable, "-u", "-m", "orchestrator.sweep", *arguments]
    sweep = subprocess.Popen(command, env=os.environ | job)
    for number in STOPPING_SIGNALS:
        signal.signal(number, lambda received, _: sweep.send_signal(received))
    status = sweep.wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    with exit_statuses():
        sys.exit(_be_a_node(sys.argv[2]) if sys.argv[1:2] == [_JOIN] else main(sys.argv[1:]))
