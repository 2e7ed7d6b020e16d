"""Scenarios for `confined`: Ray's autoscaler and our provider, over a stand-in for the cloud.

Usage: spot_hosts SCENARIO FOLDER. A host is a home folder and a process namespace, in which the
start commands of tpu.yaml run as they are written.
"""

import os
import secrets
import shlex
import subprocess
import sys
import time
from pathlib import Path

import yaml

from tests.cluster.cloud import HEAD, NO_QUOTA, Cloud
from tests.cluster.simulation import CONFINED, STAND_INS, shared_folder, tpu_host
from tests.commands import PATIENCE, Command, metrics, run, runs, saved_steps, sets, write_tiny
from tests.shared_files import ROOT

folder = Path(sys.argv[2])
machines = {}


def power_on(address):
    home = folder / address
    home.mkdir()
    (home / ".bashrc").write_text(f"PATH={shlex.quote(os.environ['PATH'])}\n")
    boot = 'mount -t tmpfs none "$RAY_TMPDIR" && echo up; sleep infinity & wait'
    machines[address] = subprocess.Popen([*CONFINED, "bash", "-c", boot], stdout=subprocess.PIPE)
    assert machines[address].stdout.readline() == b"up\n"
    (home / "pid").write_text(str(machines[address].pid))


def power_off(address):
    if machine := machines.pop(address, None):
        (folder / address / "pid").unlink()
        machine.kill()
        machine.wait()


def raylets(address):
    found = subprocess.run(["ssh", f"a@{address}", "pgrep -x raylet"], capture_output=True)
    return found.stdout.split()


def start_head(cloud, max_workers, setup):
    config = cloud.cluster_file()
    config["max_workers"] = config["available_node_types"]["tpu"]["max_workers"] = max_workers
    config["available_node_types"]["tpu"]["resources"] = {"TPU": 1}
    config["available_node_types"]["tpu"]["node_config"]["acceleratorType"] = "v5litepod-1"
    config["file_mounts"] = {"~/icl-sweep/cluster": str(ROOT / "cluster")}
    config["setup_commands"] = []
    config["worker_start_ray_commands"].append("echo once >>~/starts")
    config["worker_setup_commands"] = [setup or config["worker_setup_commands"][0]]
    (folder / "ray_bootstrap_config.yaml").write_text(yaml.safe_dump(config))
    head = {"RAY_CLOUD_INSTANCE_ID": HEAD, "RAY_NODE_TYPE_NAME": "head"}
    head |= {"RAY_enable_autoscaler_v2": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "2"}
    command = f"{config['head_start_ray_commands'][-1]} --num-cpus=0 --include-dashboard=false"
    subprocess.run(["bash", "-c", command], env=os.environ | head, check=True)
    return config


def sweep_arguments(out):
    return [write_tiny(folder), "--address=127.0.0.1:6379", "--out", out, *sets("search.draws=3")]


def tear_down(cloud):
    down = ["ray", "down", "--yes", folder / "ray_bootstrap_config.yaml"]
    subprocess.run(down, stdin=subprocess.DEVNULL, check=True)
    assert not cloud.has_head


def preemptions(cloud):
    """Three hosts are wanted, the quota has room for two, and they are taken back in turn."""
    theirs = cloud.add("theirs-tpu", "PREEMPTED", {"ray-cluster-name": "other"})
    cloud.quota = 3
    config = start_head(cloud, max_workers=3, setup="true")
    out = shared_folder(folder) / "out"
    endless = sets("steps=1e9", "eval_every=200", "checkpoint_every=200")
    with Command(*sweep_arguments(out), *endless) as sweep:

        def wait_until_two_runs_advance():
            before = saved_steps(out)

            def advanced():
                now = saved_steps(out)
                return sum(now[run_id] >= before.get(run_id, 0) + 600 for run_id in now) >= 2

            sweep.until(advanced)

        wait_until_two_runs_advance()
        first, second = cloud.created
        host = cloud.address(first)
        before = raylets(host)
        again = f"export RAY_HEAD_IP=127.0.0.1 RAY_CLOUD_INSTANCE_ID={first}; "
        again += config["worker_start_ray_commands"][0]
        subprocess.run(["ssh", f"a@{host}", again], check=True)
        assert len(before) == 1
        assert raylets(host) == before

        for lost in ([first], [second], None):
            lost = lost or cloud.created[-2:]
            for name in lost:
                cloud.preempt(name)
            sweep.until(lambda: cloud.tpus.keys().isdisjoint(lost))  # noqa: B023
            wait_until_two_runs_advance()
        sweep.process.terminate()
        assert sweep.wait() == 143, sweep.output
        assert " ".join(sweep.output.split()).count(NO_QUOTA) == 1, sweep.output

    assert len(cloud.created) == 2 + 4
    assert [path.read_text() for path in folder.glob("127.*/starts")] == ["once\n"] * 6
    for row in runs(out):
        assert row["status"] != "failed"
        steps = {step for run_id, step, _, _ in metrics(out) if run_id == row["run_id"]}
        assert steps - {0} == set(range(200, (row["last_step"] or 0) + 1, 200))
    subprocess.run(["ray", "stop"], check=True)  # so that the head cannot delete the next one
    cloud.preempt(cloud.created[-1])
    tear_down(cloud)
    assert list(cloud.tpus) == [theirs]


def failures(cloud):
    """First there is no quota. Then there is, but setup.sh refuses the file's placeholder."""
    start_head(cloud, max_workers=3, setup=None)
    arguments = sweep_arguments(shared_folder(folder) / "out")
    said = run(*arguments, env=os.environ | {"ICL_SWEEP_HOST_MINUTES": "1"}, expect=1)
    waiting, error = " ".join(said.split()).split("Error: ")
    assert waiting.count(NO_QUOTA) == 1, said
    assert error.startswith(f"No tpu host has joined in 1 minutes; a host was refused: {NO_QUOTA}")

    with Command(*arguments) as sweep:
        sweep.until(lambda: "Waiting" in sweep.output)
        cloud.quota = 3
        assert sweep.wait() == 1, sweep.output
        assert "set-up of 3 has failed: Error: replace YOUR_BUCKET" in sweep.output, sweep.output
    deadline = time.monotonic() + PATIENCE
    while cloud.tpus:
        assert time.monotonic() < deadline, "the hosts stayed up"
        time.sleep(1)
    created = len(cloud.created)
    with Command(*arguments) as sweep:
        sweep.until(lambda: "new hosts wait 15 minutes" in " ".join(sweep.output.split()))
    assert len(cloud.created) == created <= 5


os.environ.update(
    tpu_host("v5litepod-1", "1x1"),
    HOME=str(folder),
    ICL_SWEEP_SIMULATE="1",
    PATH=f"{STAND_INS}:{os.environ['PATH']}",
    PYTHONPATH=str(ROOT),
    RAY_AUTH_MODE="token",
    RAY_AUTH_TOKEN=secrets.token_hex(32),
    SIMULATED_HOSTS=str(folder),
)
with Cloud(0, power_on, power_off) as stand_in:
    stand_in.seconds |= {"POST": 4, "DELETE": 4}  # longer than a turn of the autoscaler
    {"preemptions": preemptions, "failures": failures}[sys.argv[1]](stand_in)
