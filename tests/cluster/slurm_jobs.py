"""A scenario for `confined`: cluster/slurm.sbatch on a real SLURM, both of whose nodes are here."""

import os
import re
import sys
from pathlib import Path

import psutil

from analysis.store.files import Store
from analysis.store.live import read_live
from tests.cluster.real_slurm import Slurm, install
from tests.cluster.simulation import STAND_INS, shared_folder
from tests.commands import TINY, runs, saved_steps, sets
from tests.shared_files import ROOT

NEVER = 10**9


class Job:
    def __init__(self, name, slurm_options, *settings):
        self.out = shared / name
        sbatch = ["sbatch", "--parsable", "--cpus-per-task=1", *slurm_options]
        self.file = folder / f"{name}.yaml"
        self.write_sweep(steps=NEVER)
        rarely = sets(f"checkpoint_every={NEVER}", "eval_every=10000", *settings)
        sweep = [self.file, "--out", self.out, *rarely]
        self.id = slurm(*sbatch, ROOT / "cluster/slurm.sbatch", *sweep)

    def write_sweep(self, steps):
        """Each start reads it afresh, so a sweep can be endless until it has been warned."""
        self.file.write_text(TINY.replace("steps: 40", f"steps: {steps}"))

    def __getitem__(self, name):
        return re.search(rf"\b{name}=(\S+)", slurm("scontrol", "show", "job", self.id))[1]

    @property
    def log(self):
        file = folder / f"icl-sweep-{self.id}.log"
        return file.read_text() if file.exists() else ""

    def until(self, condition):
        def holds():
            ended = self["JobState"] in ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT")
            met = condition()
            assert met or not ended, self.log
            return met

        slurm.until(holds)

    def ends(self, state):
        self.until(lambda: self["JobState"] == state)

    def trains(self, count):
        """Until that many runs at once have gone past where they were."""

        def steps():
            live = read_live(Store.at(self.out))
            return {run_id: run.step for run_id, run in live.runs.items()} if live else {}

        before = saved_steps(self.out) | steps()
        self.until(lambda: sum(at > before.get(run, 0) for run, at in steps().items()) == count)

    def processes(self, name=None):
        found = psutil.process_iter(["environ", "name"])
        ours = (p for p in found if (p.info["environ"] or {}).get("SLURM_JOB_ID") == self.id)
        return {process for process in ours if name in (None, process.info["name"])}

    def is_requeued(self):
        """Returns the steps that were saved. No checkpoint is ever due, so the warning did it."""
        self.until(lambda: self["Restarts"] == "1" and self["JobState"] == "PENDING")
        slurm.until(lambda: not self.processes())
        return saved_steps(self.out)


def a_job_that_needs_the_user_is_not_requeued():
    short, gpu = Job("short", ["--time=9"]), Job("gpu", ["--gpus=1"])
    short.until(lambda: "Results" in short.log)
    slurm("scancel", "--batch", "--signal=USR1", short.id)
    short.ends("FAILED")
    assert "not requeued, since a job of 9:00" in short.log, short.log
    gpu.ends("FAILED")
    assert "Error: --device gpu" in gpu.log, gpu.log  # and it did not train on the CPUs
    assert (gpu["ExitCode"], gpu["Restarts"]) == ("2:0", "0")


def two_jobs_share_a_node():
    two = Job("two", ["--nodes=2", "--mem=6G", "--export=NONE"])
    one = Job("one", ["--nodelist=a"], "search.draws=1")
    two.trains(2)
    one.trains(1)
    assert "cpu, one trial at a time" in one.log  # its share of the node
    raylets = two.processes("raylet")
    assert sorted(p.environ()["SLURMD_NODENAME"] for p in raylets) == ["a", "a", "b"]  # and a head

    slurm("scancel", "--batch", "--signal=USR1", one.id)
    (step,) = one.is_requeued().values()
    one.write_sweep(steps=step + 10)
    two.trains(2)
    assert two.processes("raylet") == raylets

    # With two or three minutes left, SLURM sends its own warning.
    hours, minutes, _ = map(int, two["RunTime"].split(":"))
    slurm("scontrol", "update", f"JobId={two.id}", f"TimeLimit={60 * hours + minutes + 3}")
    saved = two.is_requeued()
    assert len(saved) == 2
    slurm("scontrol", "update", f"JobId={two.id}", "TimeLimit=60")

    one.ends("COMPLETED")
    (row,) = runs(one.out)
    assert (row["status"], row["last_step"], one["Restarts"]) == ("finished", step + 10, "1")
    assert "start 1, on a" in one.log

    two.trains(2)
    slurm("scancel", two.id)
    two.ends("CANCELLED")
    slurm.until(lambda: not two.processes())
    assert "Traceback" not in one.log + two.log, one.log + two.log
    print(two.log, saved, saved_steps(two.out))


folder = Path(sys.argv[1])
shared = shared_folder(folder)
# No `--export` may lose what keeps Ray on loopback, or let it write in the real home.
of_tests = ("RAY_", "ICL_SWEEP_", "AWS_", "NO_GCE_", "TPU_", "HOME")
kept = {name: value for name, value in os.environ.items() if name.startswith(of_tests)}
install(folder, "python", f'exec {sys.executable} "$@"', PYTHONPATH=ROOT, **kept)
install(folder, "ray", f'exec {STAND_INS}/ray "$@"')
slurm = Slurm(folder)
a_job_that_needs_the_user_is_not_requeued()
two_jobs_share_a_node()
