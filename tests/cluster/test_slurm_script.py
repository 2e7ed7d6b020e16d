"""cluster/slurm.sbatch and its step, against SLURM's rules. slurm_options.py has a real SLURM."""

import re
import subprocess

import pytest

from orchestrator.hosts.slurm_steps import step_on_each_node
from tests.cluster.real_slurm import install
from tests.shared_files import ROOT

SCRIPT = ROOT / "cluster/slurm.sbatch"
# SLURM refuses two of a kind, or most values of them, even if the script has one.
EXCLUSIVE = [
    {"mem", "mem-per-cpu", "mem-per-gpu"},
    {"cpus-per-task", "cpus-per-gpu", "tres-per-task"},
    {"ntasks-per-node", "ntasks-per-gpu"},
    {"gpus-per-task", "ntasks-per-gpu"},
]
BOUNDED_BY_NODES = {"nodes", "nodelist", "ntasks", "gpus"}


def srun(command, environment):
    """Its options, some of which come from variables, and its tasks' environment."""
    named = {
        "SLURM_EXPORT_ENV": "export",
        "SLURM_MEM_PER_NODE": "mem",
        "SLURM_NPROCS": "ntasks",
    }
    options = {
        named.get(name, name.removeprefix("SLURM_").lower().replace("_", "-")): value
        for name, value in environment.items()
        if name.startswith("SLURM_")
    }
    options |= dict(word.removeprefix("--").partition("=")[::2] for word in command[1:])
    assert all(len(kind & options.keys()) <= 1 for kind in EXCLUSIVE), options
    return options, environment if options.get("export", "ALL") == "ALL" else {}


def run_job(folder, python="env", **variables):
    """As with `--export=NIL`, the job has SLURM's variables alone. Returns its status and log."""
    install(folder, "python", python)
    install(folder, "squeue", "echo 4:00:00")
    job = {"JOB_ID": 1, "JOB_NUM_NODES": 1, "JOB_NODELIST": "a", "CPUS_ON_NODE": 8} | variables
    environment = {f"SLURM_{name}": str(value) for name, value in job.items()}
    done = subprocess.run(
        ["bash", SCRIPT], cwd=folder, env=environment, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def test_no_default_excludes_an_option():
    defaults = set(re.findall(r"^#SBATCH --([\w-]+)", SCRIPT.read_text(), re.MULTILINE))
    assert "signal" in defaults
    assert defaults.isdisjoint(BOUNDED_BY_NODES.union(*EXCLUSIVE))


@pytest.mark.parametrize(
    ("job", "gpus"),
    [
        ("EXPORT_ENV=NONE CPUS_PER_TASK=3 MEM_PER_NODE=4096 MEM_PER_CPU=500", {}),
        ("GPUS_ON_NODE=2 GPUS_PER_NODE=2 CPUS_PER_GPU=2 MEM_PER_GPU=1024", {"gres": "gpu:2"}),
        ("GPUS_ON_NODE=2 GPUS=4 NTASKS=4 NPROCS=4 NTASKS_PER_GPU=1", {"gpus": "4"}),
        ("GPUS_ON_NODE=4 NTASKS=3 GPUS_PER_TASK=a100:2 TRES_PER_TASK=gres/gpu=2", {"gpus": "6"}),
    ],
)
def test_a_step_has_a_task_on_each_node_with_all_that_is_there(job, gpus):
    job = dict(f"SLURM_{each}".split("=", 1) for each in f"JOB_NUM_NODES=2 {job}".split())
    options, environment = srun(*step_on_each_node(job | {"PATH": "ours"}))
    assert environment.get("PATH") == "ours"
    assert (options["ntasks"], options["mem"]) == ("2", "0")
    shares = {name: value for name, value in options.items() if re.search("pus|[gt]res", name)}
    assert shares == gpus


def test_a_job_that_exports_nothing_passes_its_python_on(tmp_path):
    status, log = run_job(tmp_path)
    assert status == 0, log
    assert f"\nPATH={tmp_path}/.venv/bin:" in log
    assert "Warning" not in log


def test_a_python_without_the_package_is_named(tmp_path):
    status, log = run_job(tmp_path, python="exit 1")
    assert status == 2
    assert "--export=VIRTUAL_ENV=" in log


@pytest.mark.parametrize(
    ("job", "advice"),
    [
        ({"CPUS_ON_NODE": 1}, ["--cpus-per-task"]),
        ({"CPUS_ON_NODE": 1, "CPUS_PER_TASK": 1, "MEM_PER_CPU": 3072}, []),
        ({"MEM_PER_CPU": 500}, ["--mem=24G"]),
        ({"MEM_PER_GPU": 1024, "GPUS_ON_NODE": 2}, ["--mem=6G"]),
        ({"MEM_PER_NODE": 0}, []),
    ],
)
def test_a_small_share_is_told(tmp_path, job, advice):
    _, log = run_job(tmp_path, python="true", **job)
    assert re.findall(r"Warning: .*?(--[\w=-]+)", log) == advice
