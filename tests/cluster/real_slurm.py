"""For a `confined` scenario: a real SLURM, both of whose nodes are this machine."""

import os
import shlex
import socket
import subprocess
import time

from tests.commands import PATIENCE

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.txt
SlurmdLogFile={folder}/%n.txt
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=500
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
MinJobAge=3600
GresTypes=gpu
NodeName=DEFAULT CPUs=4 RealMemory=64000 Gres=gpu:2
NodeName=a NodeHostname={host} NodeAddr=127.0.0.1 Port=6821
NodeName=b NodeHostname={host} NodeAddr=127.0.0.1 Port=6822
PartitionName=all Nodes=a,b Default=YES
"""


class Slurm:
    """Jobs are submitted from `folder`."""

    def __init__(self, folder):
        self._folder = folder
        # SLURM resolves no address at all where 127.0.0.1 is the only one.
        subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
        host = socket.gethostname().partition(".")[0]
        (folder / "slurm.conf").write_text(CONFIGURATION.format(host=host, folder=folder))
        (folder / "gres.conf").write_text("Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n")
        os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
        os.environ.pop("VIRTUAL_ENV", None)
        for daemon in (["slurmctld"], ["slurmd", "-N", "a"], ["slurmd", "-N", "b"]):
            self(*daemon)
        self.until(lambda: self("sinfo", "--noheader", "--format=%D %t") == "2 idle")

    def __call__(self, *command):
        return subprocess.check_output(list(map(str, command)), cwd=self._folder, text=True).strip()

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, [f.read_text() for f in self._folder.glob("*.log")]
            time.sleep(0.5)


def install(folder, name, script, **variables):
    """A program of `folder`'s `.venv`, which has `variables` whatever the job exports."""
    program = folder / ".venv/bin" / name
    program.parent.mkdir(parents=True, exist_ok=True)
    exports = "".join(f"export {key}={shlex.quote(str(to))}\n" for key, to in variables.items())
    program.write_text(f"#!/bin/bash\n{exports}{script}\n")
    program.chmod(0o755)
