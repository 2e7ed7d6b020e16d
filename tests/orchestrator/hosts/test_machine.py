"""A shared machine, and the ways in which it differs from a laptop."""

import contextlib
import os
import socketserver
import subprocess
import sys
import sysconfig
import threading
import venv

import psutil
import pytest

from orchestrator.hosts import machine
from tests.commands import Command, run, runs, sets, write_tiny
from tests.orchestrator.worker.cuda_plugin import install

slow = pytest.mark.slow


def train(folder, *options, changes=(), prefix=()):
    """`changes` are to the environment; None takes a variable out."""
    env = {name: value for name, value in (os.environ | dict(changes)).items() if value is not None}
    command = [write_tiny(folder), "--out", folder / "out", *sets("search.draws=1"), *options]
    output = run(*command, env=env, prefix=prefix)
    assert [row["status"] for row in runs(folder / "out")] == ["finished"]
    assert "Traceback" not in output
    return " ".join(output.split())


def after(script):
    """A prefix that gives the command mounts of its own, and runs `script` there first."""
    return ["unshare", "--map-root-user", "--mount", "bash", "-c", f'{script} && exec "$@"', "-"]


@slow
def test_a_space_in_the_environments_path(tmp_path, monkeypatch):
    environment = tmp_path / "my work/.venv"
    venv.create(environment, symlinks=True)
    packages = next(environment.glob("lib/*")) / "site-packages"
    packages.rmdir()
    packages.symlink_to(sysconfig.get_path("purelib"))
    monkeypatch.setattr(sys, "executable", str(environment / "bin/python"))
    train(tmp_path)


@slow
def test_a_long_tmpdir(tmp_path):
    long = tmp_path / ("scratch space " * 8)
    long.mkdir()
    train(tmp_path, changes={"TMPDIR": str(long)})


@slow
def test_a_full_tmpdir_is_named_at_the_start_and_later(tmp_path):
    small = tmp_path / "small"
    small.mkdir()
    env, mount = os.environ | {"TMPDIR": str(small)}, 'mount -t tmpfs -o size=64m none "$TMPDIR"'
    command = [write_tiny(tmp_path), "--out", tmp_path / "out", *sets("steps=1e9")]
    message = f"Error: {small}: the folder for temporary files is full (0 MiB free)"
    full = after(f'{mount} && fallocate -l 64M "$TMPDIR/all"')
    assert message in run(*command, env=env, prefix=full, expect=1)

    with Command(*command, env=env, prefix=after(mount)) as sweep:
        sweep.until(lambda: "Device" in sweep.output)
        filler = f"/proc/{sweep.process.pid}/root{small}/all"
        subprocess.run(["dd", "if=/dev/zero", f"of={filler}", "bs=4k"], capture_output=True)
        with contextlib.suppress(psutil.Error):  # Ray outlasts a full folder for a while
            next(each for each in sweep.descendants() if each.name() == "raylet").kill()
        assert sweep.wait() == 1, sweep.output
        assert message in sweep.output


@slow
def test_a_container_with_less_than_one_cpu(tmp_path):
    limit = "mount -t tmpfs none /sys/fs/cgroup && echo 90000 100000 >/sys/fs/cgroup/cpu.max"
    assert "cpu, one trial at a time" in train(tmp_path, prefix=after(limit))


@slow
def test_nothing_goes_to_a_proxy_not_even_a_look_up(tmp_path):
    """With the fixture's settings undone, it is the command that must keep Ray from asking."""
    requests = []

    class Proxy(socketserver.StreamRequestHandler):
        def handle(self):
            requests.append(self.rfile.readline())
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{proxy.server_address[1]}"
        changes = {name: None for name in os.environ if name.upper().endswith("_PROXY")}
        changes |= {name: None for name in os.environ if name.startswith("RAY_")}
        changes |= {"http_proxy": url, "https_proxy": url, "ICL_SWEEP_NO_DASHBOARD": None}
        (home := tmp_path / "home").mkdir()
        output = train(tmp_path, changes=changes | {"HOME": str(home)})
        proxy.shutdown()
    assert "Dashboard http://127.0.0.1:" in output
    assert requests == []
    assert list(home.iterdir()) == []


@slow
@pytest.mark.parametrize("home", [None, "/proc"], ids=["none", "read-only"])
def test_a_user_with_no_passwd_entry_or_home(home, tmp_path):
    unset = ["USER", "LOGNAME", "LNAME", "USERNAME", "XDG_CACHE_HOME", "ICL_SWEEP_CACHE"]
    stranger = ["unshare", "--map-user=54321", "--map-group=54321"]
    train(tmp_path, changes=dict.fromkeys(unset) | {"HOME": home}, prefix=stranger)


@slow
@pytest.mark.skipif(machine.jax_supports("gpu"), reason="JAX has its plugin here")
def test_a_gpu_that_jax_cannot_use_is_passed_over_aloud(tmp_path):
    output = train(tmp_path, changes={"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}'})
    assert "Device cpu" in output
    assert "has a gpu that JAX cannot use. For an NVIDIA card, `pip install '.[cuda]'`" in output


def test_an_installed_plugin_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert [machine.jax_supports(device) for device in ("cpu", "gpu")] == [True, False]
    install(tmp_path / "with", cuda=12)
    sys.path.append(str(tmp_path / "with"))
    assert [machine.jax_supports(device) for device in ("gpu", "tpu")] == [True, False]


def test_slurms_share_of_a_node_is_heeded(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1")
    assert machine.usable_cpus() == 1


@pytest.mark.parametrize(("theirs", "ours"), [(".lab", ".lab,127.0.0.1,localhost"), ("*", None)])
def test_the_users_exceptions_from_the_proxy_stay(theirs, ours, monkeypatch):
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.setenv("NO_PROXY", theirs)
    assert machine.without_proxy().get("no_proxy") == ours
