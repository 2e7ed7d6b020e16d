"""Starting an embedded Ray that stays on loopback, or joining a cluster."""

import contextlib
import functools
import logging
import os
import secrets
import shlex
import site
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from orchestrator.errors import RayLost
from orchestrator.hosts import machine
from orchestrator.hosts.placement import Execution
from orchestrator.supervision import watchdog
from search_spaces.errors import InputError

# Ray reads these when it is first imported.
_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # a head may report that they are off
    # Under `uv run`, Ray would upload the working directory and build a second environment.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it would abort on SIGTERM, before runs are saved
    # Starting Python can take minutes on a busy machine, or from a shared disk.
    "RAY_agent_register_timeout_ms": "600000",
    "RAY_worker_register_timeout_seconds": "600",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # the only one of Tune's displays that can be silenced
    # The store is the record, so Tune's own logs and snapshots are not wanted.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
}
_EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: stay on 127.0.0.1
    # Workers that are started ahead lack our runtime environment, and would never be used.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
_OBJECT_STORE_BYTES = 200 * 2**20


@contextlib.contextmanager
def ray_session(execution: Execution, job_name: str, payload_bytes: int) -> Iterator[str]:
    """Yield a line that tells the user how to reach the dashboard."""
    # JAX, which has checked a user's own model, warns of any fork. Ray's only start a program.
    warnings.filterwarnings("ignore", r"os\.fork\(\) was called", RuntimeWarning, "subprocess")
    address = execution.address
    with _prepared({} if address else _EMBEDDED, own_head=not address):
        options = _options(job_name)
        if address:
            context = _join(address, options)
        else:
            options["include_dashboard"] = execution.dashboard
            options["object_store_memory"] = _OBJECT_STORE_BYTES + 2 * payload_bytes
            context = _start_head(options | {"num_cpus": machine.usable_cpus()})
        yield _dashboard_line(context.dashboard_url)


@contextlib.contextmanager
def open_head(*, dashboard: bool) -> Iterator[tuple[str, str]]:
    """Yield the address and the token of a head that others may join. It takes no trials."""
    with _prepared({"RAY_AUTH_MODE": "token"}, own_head=True):
        from orchestrator.tune.compat import disown_daemons

        options = {"include_dashboard": dashboard, "num_cpus": 0, "num_gpus": 0}
        context = _start_head(_options("head") | options)
        disown_daemons()  # the watchdog ends them
        token = os.environ.get("RAY_AUTH_TOKEN") or _token_file().read_text().strip()
        yield context.address_info["gcs_address"], token


def worker_python() -> dict[str, str]:
    """For a runtime environment. Ray hands the path to a shell as it is, spaces and all."""
    quoted = shlex.quote(sys.executable)
    return {} if quoted == sys.executable else {"py_executable": quoted}


@contextlib.contextmanager
def _prepared(settings: Mapping[str, str], *, own_head: bool) -> Iterator[None]:
    """All that comes before `ray.init`, and after Ray's work."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(machine.temporary_space())
        stack.enter_context(machine.environment({**_ALWAYS, **machine.without_proxy(), **settings}))
        if not os.path.isdir(os.path.expanduser("~")):  # Tune cannot even be imported without one
            stack.enter_context(machine.environment({"HOME": _private_home().name}))
        if own_head:
            own = _token_settings() | {"RAY_TMPDIR": machine.ray_folder()}
            stack.enter_context(machine.environment(own))
            stack.enter_context(_watchdog())
        import ray

        stack.callback(ray.shutdown)
        yield


def _options(job_name: str) -> dict[str, Any]:
    from ray.job_config import JobConfig

    return {
        "job_config": JobConfig(metadata={"job_name": job_name}),
        "logging_level": logging.CRITICAL,
        "log_to_driver": False,
    }


def _join(address: str, options: Mapping[str, Any]) -> Any:
    import ray

    try:
        return ray.init(address, **options)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise InputError(
            f"--address {address}: cannot join a Ray cluster: {str(error).rstrip('.')}. Run this "
            "on a machine of the cluster, or leave out --address and RAY_ADDRESS to train here."
        ) from None


def _start_head(options: Mapping[str, Any]) -> Any:
    import ray

    # A head asks the clouds' metadata addresses who they are unless its home holds a cluster
    # file. So Ray's daemons get a home of their own, and workers get the user's back.
    worker_environment = {"HOME": str(Path.home())}
    daemon_environment = {"HOME": _private_home().name, "PYTHONUSERBASE": site.getuserbase()}
    runtime_env = {"env_vars": worker_environment, **worker_python()}
    if not options["include_dashboard"]:
        from orchestrator.tune.compat import leave_out_monitoring

        leave_out_monitoring()
    with machine.environment(daemon_environment):
        try:
            return ray.init("local", dashboard_host="127.0.0.1", runtime_env=runtime_env, **options)
        except Exception as error:
            raise RayLost(f"Ray did not start: {str(error).rstrip('.')}") from error


@functools.cache  # Ray keeps the first token that it reads for the life of the process
def _private_home() -> tempfile.TemporaryDirectory[str]:
    home = tempfile.TemporaryDirectory(prefix="icl-sweep-")
    Path(home.name, "ray_bootstrap_config.yaml").write_text("{}")
    Path(home.name, "token").write_text(secrets.token_hex(32) + "\n")
    return home


def _token_file() -> Path:
    return Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")


def _token_settings() -> dict[str, str]:
    """The user's own token if there is one, so that a browser stays logged in."""
    path = _token_file() if _token_file().exists() else Path(_private_home().name, "token")
    return {"RAY_AUTH_TOKEN_PATH": str(path)}


def _dashboard_line(address: str | None) -> str:
    if not address:
        return "not running"
    if os.environ.get("RAY_AUTH_MODE", "").lower() == "disabled":
        return f"http://{address}"
    token = "$RAY_AUTH_TOKEN" if os.environ.get("RAY_AUTH_TOKEN") else _token_file()
    return f"http://{address} (log in with the token in {token})"


def _watchdog() -> subprocess.Popen[bytes]:
    """Ends what is left of Ray when it is closed, or when this process dies."""
    command = [sys.executable, "-P", watchdog.__file__, str(os.getpid()), _private_home().name]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
