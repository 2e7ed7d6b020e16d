"""This machine, which may be shared or oddly set up: its CPUs, packages, folders and proxy."""

import contextlib
import functools
import os
import platform
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path

from search_spaces.errors import SweepError

# Ray adds up to 75 bytes to this folder's path, and a Unix socket's may have 103 on macOS.
_LONGEST_FOLDER = 28
_LEAST_FREE_BYTES = 16 * 2**20
# A container's time on the CPU in each period, under each version of cgroups.
_CPU_QUOTAS = (
    ["/sys/fs/cgroup/cpu.max"],
    ["/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"],
)
_PACKAGES = ("icl-sweep", "flax", "jax", "jaxlib", "numpy", "optax", "optuna", "pyarrow", "ray")
_JAX_PLUGINS = {"gpu": ("jax-cuda13-plugin", "jax-cuda12-plugin"), "tpu": ("libtpu",)}
_HOW_TO_INSTALL = {
    "gpu": "For an NVIDIA card, `pip install '.[cuda]'`, or '.[cuda12]' if it or its driver is old",
    "tpu": "For a TPU, `pip install '.[tpu]'`",
}
_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
_MEMORY_FRACTIONS = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")  # never both

BUSY_CHIP_SECONDS = 30  # that a killed process may take to let go of a TPU


def usable_cpus() -> int:
    """Ray rounds a container's 0.9 CPUs down to none, and ignores SLURM's and `taskset`'s share."""
    limits: list[float] = [os.cpu_count() or 1]
    for files in _CPU_QUOTAS:
        with contextlib.suppress(OSError, ValueError):  # no such file, or a quota of "max"
            quota, period = " ".join(Path(file).read_text() for file in files).split()
            if int(quota) >= 0:
                limits.append(int(quota) / int(period))
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    if share := os.environ.get("SLURM_CPUS_ON_NODE"):
        limits.append(int(share))
    return max(1, int(min(limits)))


@functools.cache
def versions() -> dict[str, str]:
    packages = {name: metadata.version(name) for name in _PACKAGES}
    return {"python": platform.python_version()} | packages


def jax_supports(device: str) -> bool:
    """By what is installed, since the driver opens no accelerator."""
    plugins = _JAX_PLUGINS.get(device)
    return plugins is None or (any(map(_version, plugins)) and not plugin_mismatch(device))


def how_to_install(device: str) -> str:
    return plugin_mismatch(device) or _HOW_TO_INSTALL[device]


def plugin_mismatch(device: str) -> str | None:
    """What to do about a CUDA plugin of another release than jaxlib, if there is one.

    Even beside the right one, since JAX loads them all, in no fixed order, and keeps the first.
    """
    if device != "gpu" or not (jaxlib := _version("jaxlib")):
        return None
    fixes = []
    halves = {name: (name, name.replace("plugin", "pjrt")) for name in _JAX_PLUGINS[device]}
    stale = {
        plugin: f"{name} {version}"
        for plugin, names in halves.items()
        for name in reversed(names)
        if (version := _version(name)) and _release(version) != _release(jaxlib)
    }
    has_one = any(_version(plugin) for plugin in halves.keys() - stale.keys())
    for plugin in stale:
        remove = f"`pip uninstall {' '.join(halves[plugin])}`"
        fixes.append(remove if has_one else f"`pip install '{plugin}[with-cuda]=={jaxlib}'`")
        has_one = True
    if not fixes:
        return None
    return f"jaxlib {jaxlib} cannot use {' or '.join(stale.values())}: {' and '.join(fixes)}"


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _release(version: str) -> str:
    """As jaxlib compares them: without a suffix such as `.dev1` or `+local`."""
    return re.split(r"\.?[^\d.]", version)[0]


def gpu_memory_defaults() -> dict[str, str]:
    """JAX's variables for a process that trains, where the user's leave the choice to us.

    A pack may use its whole GPU, but takes it only as needed: the worker that it replaces may not
    have let go yet. To JAX, an empty variable is unset.
    """
    preallocate = os.environ.get(_PREALLOCATE) or "false"
    defaults = {_PREALLOCATE: preallocate}
    # Taking this much at once would leave none for CUDA's own libraries.
    if preallocate in ("false", "False", "0") and not any(map(os.environ.get, _MEMORY_FRACTIONS)):
        defaults[_MEMORY_FRACTIONS[0]] = "0.95"
    return defaults


@contextlib.contextmanager
def environment(settings: Mapping[str, str]) -> Iterator[None]:
    """These variables, for the block."""
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def is_on(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in ("1", "true", "t", "yes", "y", "on")


def ray_folder() -> str:
    """Where Ray keeps its sockets and logs."""
    folder = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    return folder if len(os.fsencode(folder)) <= _LONGEST_FOLDER else "/tmp"


def without_proxy() -> dict[str, str]:
    """Settings that keep Ray's calls to itself away from `http_proxy`. Buckets may need it."""
    names = ("no_proxy", "NO_PROXY")
    theirs = next((os.environ[name] for name in names if os.environ.get(name)), None)
    if theirs == "*":
        return {}
    return dict.fromkeys(names, ",".join(filter(None, [theirs, "127.0.0.1", "localhost"])))


@contextlib.contextmanager
def temporary_space() -> Iterator[None]:
    """Names a full folder, which otherwise shows as a crash of Ray or a fault of the store."""
    # Python passes over a TMPDIR that is full, but other libraries do not.
    folders = [*filter(None, [os.environ.get("TMPDIR")])]
    _refuse_if_full(folders)
    folders += [tempfile.gettempdir(), ray_folder()]
    _refuse_if_full(folders)
    try:
        yield
    except Exception:
        _refuse_if_full(folders)
        raise


def _refuse_if_full(folders: list[str]) -> None:
    for folder in filter(os.path.isdir, folders):
        if (free := shutil.disk_usage(folder).free) < _LEAST_FREE_BYTES:
            raise SweepError(
                f"{folder}: the folder for temporary files is full ({free / 2**20:.0f} MiB free). "
                "Make room there or set TMPDIR to another, and run the same command again."
            ) from None
