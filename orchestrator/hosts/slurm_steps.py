"""A SLURM step with one task on each node of the job, which gets all that the job has there."""

from collections.abc import Mapping

# `srun` reads these as options. They are how the job was asked for, and would either exclude one
# task a node or give it a single task's share.
_JOBS_SHAPE = (
    "SLURM_CPU_BIND",
    "SLURM_CPUS_PER_",
    "SLURM_DISTRIBUTION",
    "SLURM_EXACT",
    "SLURM_GPU_BIND",
    "SLURM_GPUS",
    "SLURM_MEM_PER_",
    "SLURM_NPROCS",
    "SLURM_NTASKS",
    "SLURM_TRES_",
    "SRUN_CPUS_PER_TASK",
)


def step_on_each_node(job: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The start of the command, and its environment. `job` is the batch script's environment."""
    nodes = job["SLURM_JOB_NUM_NODES"]
    srun = ["srun", f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1", "--label"]
    srun += ["--mem=0", "--cpu-bind=none", *_all_gpus(job)]  # a step's 0 is all of the job's
    srun += ["--export=ALL"]  # a step inherits `--export=NONE`, and needs PATH and Ray's token
    srun += ["--kill-on-bad-exit=0", "--wait=0"]  # the other nodes go on when Ray dies on one
    return srun, {name: value for name, value in job.items() if not name.startswith(_JOBS_SHAPE)}


def _all_gpus(job: Mapping[str, str]) -> list[str]:
    """Unasked, a step gets one task's GPUs, and none of those that came with `--exclusive`."""
    if total := job.get("SLURM_GPUS"):
        return [f"--gpus={total}"]
    if per_task := job.get("SLURM_GPUS_PER_TASK"):  # [TYPE:]COUNT, with commas between types
        count = sum(int(each.rpartition(":")[2]) for each in per_task.split(","))
        tasks = int(job.get("SLURM_NTASKS") or job["SLURM_JOB_NUM_NODES"])
        return [f"--gpus={count * tasks}"]
    here = int(job.get("SLURM_GPUS_ON_NODE", 0))
    return [f"--gres=gpu:{here}"] if here else []
