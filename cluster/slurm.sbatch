#!/usr/bin/env bash
# Runs a sweep as a SLURM job, and requeues the job until the sweep is done. From the checkout:
#   sbatch --cpus-per-task=8 --mem=24G cluster/slurm.sbatch arch_compare
#   sbatch --nodes=2 --gpus-per-node=4 --cpus-per-gpu=4 --mem=64G cluster/slurm.sbatch zipf
# Options before this file's name are SLURM's and override those below; the rest are the sweep's.
#
# Nodes, tasks, CPUs and memory have no default here. Each can be asked for in several ways, and
# SLURM refuses a job whose command line uses one and whose script another.
#
#SBATCH --job-name=icl-sweep
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --output=icl-sweep-%j.log
#SBATCH --open-mode=append
set -u

# With --export, a job may get no PATH, or that of a fresh login.
environment=${VIRTUAL_ENV:-$PWD/.venv}
if [[ -d $environment ]]; then
  PATH=$environment/bin:$PATH
fi
export PATH
if ! python -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("ray"))' 2>/dev/null; then
  echo "Error: this job's Python lacks icl-sweep. Submit from a checkout after \`make install\`," \
    "or name your environment: sbatch --export=VIRTUAL_ENV=FOLDER." >&2
  exit 2
fi
unset RAY_ADDRESS # the job has a Ray of its own
if [[ -n ${SLURM_JOB_GPUS:-} ]]; then
  set -- --device gpu "$@" # so that GPUs that do not work stop the job, rather than lie idle
else
  export CUDA_VISIBLE_DEVICES= # any on the node belong to other jobs
fi
module=orchestrator.sweep
if ((SLURM_JOB_NUM_NODES > 1)); then
  module=orchestrator.slurm
fi
time_limit=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%l)

echo "Job $SLURM_JOB_ID, start $((${SLURM_RESTART_COUNT:-0} + 1)), on $SLURM_JOB_NODELIST, $(date)"
cpus=$SLURM_CPUS_ON_NODE gpus=${SLURM_GPUS_ON_NODE:-0}
if [[ -z ${SLURM_CPUS_PER_TASK:-}${SLURM_CPUS_PER_GPU:-} ]] && ((cpus <= 2)); then
  echo "Warning: the job has only the site's default of CPUs, $cpus on this node." \
    "Ask for more with --cpus-per-task or --cpus-per-gpu."
fi
megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * cpus + ${SLURM_MEM_PER_GPU:-0} * gpus))}
workers=$((gpus ? gpus : cpus))
if ((megabytes > 0 && megabytes < 1024 * (2 + workers))); then
  echo "Warning: the job has $megabytes MB on this node, and may be killed for lack of memory." \
    "Ask for --mem=$((3 * workers))G."
fi
python -u -m "$module" "$@" &
sweep=$!
# The sweep saves its runs and ends its own Ray. `ray stop` would end other jobs' too.
trap 'kill -USR1 $sweep' USR1
trap 'kill -TERM $sweep' TERM
while
  wait $sweep # returns early at each signal
  status=$?
  kill -0 $sweep 2>/dev/null
do :; done

# SIGTERM is scancel, or a preemption, after which SLURM requeues by itself.
if ((status != 128 + $(kill -l USR1))); then
  exit $status
fi
if [[ $time_limit == ?:?? ]]; then
  echo "Error: not requeued, since a job of $time_limit may never get to train." \
    "Submit it again with --time=10 or more." >&2
  exit 1
fi
echo "Requeueing, to carry on from the saved runs."
if ! scontrol requeue "$SLURM_JOB_ID"; then # as under --no-requeue
  echo "Error: SLURM did not requeue the job. Submit the same command again: it resumes." >&2
  exit 1
fi
