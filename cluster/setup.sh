#!/usr/bin/env bash
# Usage: setup.sh RESULTS
# Installs the checkout that holds this script, with the same versions on every node, and makes
# paper scale and RESULTS the defaults of this user's shells. It is safe to run again.
set -euo pipefail

python_version=3.11.7
uv_version=0.13.15

results=${1:?Give the folder or bucket for results, such as gs://my-bucket/icl-sweep.}
checkout=$(cd "$(dirname "$0")/.." && pwd)
node=$HOME/.icl-sweep

if [[ $results == *YOUR_BUCKET* ]]; then
  echo "Error: replace YOUR_BUCKET in the cluster file with the name of your bucket." >&2
  exit 2
fi
# The launcher ignores a failed copy to a TPU host.
for part in {analysis,orchestrator,search_spaces,trainers}/__init__.py constraints.txt pyproject.toml; do
  if [[ ! -f $checkout/$part ]]; then
    echo "Error: $checkout/$part did not reach $(hostname). Run ray up again." >&2
    exit 1
  fi
done

# uv brings the pinned Python, which the machine images lack.
uv=$node/uv-$uv_version/bin/uv
if [[ ! -x $uv ]]; then
  if ! python3 -m pip --version >/dev/null 2>&1; then
    sudo apt-get -o DPkg::Lock::Timeout=600 update
    sudo apt-get -o DPkg::Lock::Timeout=600 install --yes --no-install-recommends python3-pip
  fi
  python3 -m pip install --quiet --upgrade --target "$node/uv-$uv_version" "uv==$uv_version"
fi
"$uv" venv --quiet --allow-existing --python "$python_version" "$node/venv"
"$uv" pip install --quiet --python "$node/venv" --constraint "$checkout/constraints.txt" \
  --editable "${checkout}[gcp,tpu]"
install "$checkout/cluster/submit.py" "$node/venv/bin/submit-sweep"

{
  printf 'export PATH=%q:$PATH\n' "$node/venv/bin"
  printf 'export ICL_SWEEP_OUT_ROOT=%q\n' "$results"
  echo 'export ICL_SWEEP_SCALE=paper RAY_ADDRESS=auto'
  echo 'export RAY_JOB_STOP_WAIT_TIME_S=60 # time for a stopped sweep to save its runs'
} >"$node/environment"
line='source ~/.icl-sweep/environment'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc

# -I ignores the current folder, so this finds what workers will.
"$node/venv/bin/python" -I -c '
import libtpu, orchestrator.worker.trial
from orchestrator.hosts.node_checks import installed_code
print("Installed:", ", ".join(" ".join(pair) for pair in installed_code().items()))'
