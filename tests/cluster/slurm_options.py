"""A scenario for `confined`: the ways to ask a real SLURM for a job. No Ray is started."""

import re
import sys
from pathlib import Path

from tests.cluster.real_slurm import Slurm, install
from tests.shared_files import ROOT

# Each node has four CPUs and two GPUs. These are the CPUs and GPUs of the step's tasks.
SHARES = {
    "--nodes=2 --cpus-per-task=3 --mem=8G": [(3, 0), (3, 0)],
    "--nodes=2 --mem-per-cpu=3G --export=NONE": [(1, 0), (1, 0)],
    "--nodes=2 --gres=gpu:2 --export=NIL": [(1, 2), (1, 2)],
    "--nodes=2 --export=LANG=C --cpus-per-task=2": [(2, 0), (2, 0)],
    "--nodes=2 --gpus-per-node=2 --cpus-per-gpu=2 --mem-per-gpu=4G": [(4, 2), (4, 2)],
    "--nodes=2 --gpus=4 --ntasks-per-gpu=1": [(2, 2), (2, 2)],
    "--nodes=2 --ntasks-per-node=2 --gpus-per-task=1 --cpus-per-task=2": [(4, 2), (4, 2)],
    "--nodes=2 --exclusive": [(4, 2), (4, 2)],
    "--ntasks=3 --gpus-per-task=1": [(1, 1), (2, 2)],
    "--ntasks=7": [(3, 0), (4, 0)],
    "--gpus=3": [(1, 1), (1, 2)],
    "--nodelist=a,b": [(1, 0), (1, 0)],
}
# In the place of orchestrator.slurm.
LEADER = """
import os, subprocess
from orchestrator.hosts.slurm_steps import step_on_each_node

srun, environment = step_on_each_node(os.environ)
subprocess.run([*srun, "bash", "-c", "ray"], env=environment | {"RAY_AUTH_TOKEN": "secret"})
"""

folder = Path(sys.argv[1])
(folder / "leader.py").write_text(LEADER)
install(folder, "python", f"[[ $1 == -c ]] || exec {sys.executable} leader.py", PYTHONPATH=ROOT)
install(folder, "ray", 'echo "$RAY_AUTH_TOKEN cpus=$SLURM_CPUS_ON_NODE gpus=$CUDA_VISIBLE_DEVICES"')
slurm = Slurm(folder)
script = ROOT / "cluster/slurm.sbatch"
jobs = {options: slurm("sbatch", "--parsable", *options.split(), script) for options in SHARES}
slurm.until(lambda: not slurm("squeue", "--noheader"))
for options, job in jobs.items():
    log = (folder / f"icl-sweep-{job}.log").read_text()
    tasks = re.findall(r"secret cpus=(\d+) gpus=(.*)", log)
    shares = sorted((int(cpus), len(re.findall(r"\d", gpus))) for cpus, gpus in tasks)
    assert shares == SHARES[options], (options, log)
