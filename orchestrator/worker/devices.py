"""Opening the devices that a worker, or this process under `--local`, trains on."""

import contextlib
import fcntl
import functools
import logging
import math
import os
import platform
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import psutil
from jax.sharding import Mesh
from jaxlib.xla_client import make_cpu_client

from orchestrator.errors import WorkerLost
from orchestrator.hosts.machine import (
    BUSY_CHIP_SECONDS,
    environment,
    gpu_memory_defaults,
    how_to_install,
    plugin_mismatch,
)
from orchestrator.hosts.placement import Execution, Placement
from search_spaces.errors import InputError, SweepError
from trainers import numerics
from trainers.cache import use_compilation_cache
from trainers.memory import reuse_host_memory
from trainers.transfer import BATCH_AXIS

_CAN_PIN = hasattr(os, "sched_setaffinity")  # macOS cannot
_PLATFORMS = {"cpu": "cpu", "gpu": "cuda", "tpu": "tpu"}

_cuda_failures: list[str] = []  # JAX tries its plugins once in a process


class Peers(NamedTuple):
    """Where the processes of one run meet, and which of them this is."""

    coordinator: str
    rank: int


def open_devices(
    placement: Placement, peers: Peers | None = None, *, dry_run: bool = False
) -> Mesh | None:
    """Start JAX on the devices that were asked for, and on no others. Ray has hidden the rest."""
    device = "cpu" if placement.simulated else placement.device
    if device == "cpu":
        _pin_to_free_cores(placement.devices_per_host)
        reuse_host_memory()
        jax.config.update("jax_num_cpu_devices", placement.devices_per_host)
    _prepare(device)
    use_compilation_cache(seconds_worth_caching(dry_run))
    if peers:
        jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
        jax.distributed.initialize(
            peers.coordinator,
            placement.hosts,
            peers.rank,
            cluster_detection_method="deactivate",
            coordinator_bind_address=peers.coordinator,
        )
    devices = _devices(device)
    if dry_run:  # no Ray has hidden the others
        devices = devices[: placement.devices]
    cores_per_chip = (1, 2) if device == "tpu" else (1,)  # v2 and v3 show each core as a device
    if len(devices) / placement.devices not in cores_per_chip:
        raise SweepError(
            f"{platform.node()}: JAX sees {len(devices)} {device} devices, but the trial holds "
            f"{placement.devices}. Let Ray choose them: unset RAY_EXPERIMENTAL_NOSET_*."
        )
    return mesh_of(devices)


def local_devices(execution: Execution, owns_process: bool) -> Sequence[jax.Device]:
    """Those of `--local`. JAX may have started already."""
    device, count = execution.device, execution.devices_per_run
    try:
        if owns_process:
            _prepare(device)
        if not (owns_process and device):
            with _opening(device):
                jax.devices()  # so that it starts as the caller has set it, not as a check would
        device = device or numerics.platform()
        if device == "cpu":
            if owns_process:
                reuse_host_memory()
            return cpus_of_a_worker(count)
        found = _devices(device)
    except WorkerLost as busy:
        raise SweepError(f"{busy} Stop the process that holds it.") from None
    if len(found) < count:
        raise InputError(
            f"--devices-per-run {count}: --local has only this machine's {len(found)} {device} "
            f"device(s). Give {len(found)} or fewer."
        )
    return found[:count]


def count_devices(asked: str | None) -> tuple[str, int]:
    """Those that JAX would choose, for a process that does nothing else."""
    _prepare("cpu" if asked == "cpu" else None)
    with _opening(asked):
        jax.devices()
    if asked == "gpu" and _cuda_failures:
        _devices(asked)  # raises the cause
    return jax.default_backend(), jax.local_device_count()


@functools.cache
def cpus_of_a_worker(count: int) -> Sequence[jax.Device]:
    """CPU devices apart from JAX's own, with a thread each, as a pinned worker has.

    XLA splits a product's sum among its threads, so with more of them it would round otherwise.
    """
    with environment({"PJRT_NPROC": "1"} if _CAN_PIN else {}):
        client: Any = make_cpu_client(asynchronous=False, num_devices=count)
    return list(client.devices())


def mesh_of(devices: Sequence[jax.Device]) -> Mesh | None:
    return Mesh(np.array(devices), (BATCH_AXIS,)) if len(devices) > 1 else None


def keep_off_accelerators() -> None:
    jax.config.update("jax_platforms", "cpu")


def seconds_worth_caching(dry_run: bool) -> float:
    """Of compiling. Timing an estimate adds nothing to the cache."""
    return math.inf if dry_run else 0.2


def _prepare(device: str | None) -> None:
    """A process of our own, before JAX starts. Without a `device`, JAX chooses."""
    if device == "cpu":
        keep_off_accelerators()
        return
    if device:  # the first is the default. `jax.debug.print` and callbacks need the CPU beside it
        jax.config.update("jax_platforms", f"{_PLATFORMS[device]},cpu")
    os.environ.update(gpu_memory_defaults())
    if device != "tpu":
        numerics.make_gpus_repeatable()


def _devices(device: str) -> list[jax.Device]:
    if mismatch := plugin_mismatch(device):  # it might open, but without jaxlib's GPU kernels
        raise SweepError(f"{_cannot_open(device, mismatch)} Or give --device cpu.")
    with _opening(device):
        # By name, since JAX skips CUDA when it sees no GPU, which leaves the CPU as the default.
        return list(jax.devices(_PLATFORMS[device]))


@contextlib.contextmanager
def _opening(device: str | None) -> Iterator[None]:
    """For a call that may start JAX. It only logs what a plugin raises, and then knows no GPU."""
    log = logging.getLogger("jax._src.xla_bridge")
    log.addFilter(_note_cuda_failure)  # a handler would keep the log from the terminal
    try:
        yield
    except RuntimeError as error:
        # JAX's own advice, in brackets, is to let it choose another device.
        cause = re.split(r" \((?:set JAX_PLATFORMS|you may need)", str(error))[0]
        named = (kind for kind, name in _PLATFORMS.items() if f"backend '{name}'" in cause)
        device = next(named, device)
        if re.search("^Unknown backend|not in the list of known backends", cause):
            logged = device == "gpu" and "; ".join(_cuda_failures)
            cause = f"its CUDA plugin failed to start: {logged}" if logged else "it finds none"
        problem = _cannot_open(device or "device", cause)
        if re.search("busy|already in use", cause):
            time.sleep(BUSY_CHIP_SECONDS)
            raise WorkerLost(problem) from None  # only a fresh process can start libtpu again
        if device and device != "cpu":
            problem += f" {how_to_install(device)}. Or give --device cpu."
        raise SweepError(problem) from None
    finally:
        log.removeFilter(_note_cuda_failure)


def _note_cuda_failure(record: logging.LogRecord) -> bool:
    if record.levelno >= logging.WARNING and re.search("plugin.*cuda", str(record.args)):
        error, said = record.exc_info and record.exc_info[1], []
        while error:
            said.append(" ".join(str(error).split()))  # versions are on later lines
            error = error.__cause__
        _cuda_failures.append(" Cause: ".join(said) or record.getMessage())
    return True


def _cannot_open(device: str, cause: str) -> str:
    return f"{platform.node()}: JAX cannot open a {device}: {cause.rstrip('.')}."


def _pin_to_free_cores(count: int) -> None:
    """JAX sizes its thread pool by the cores it may use, whatever its flags say.

    Ray counts CPUs but does not name them, so workers claim cores through lock files.
    """
    if not _CAN_PIN:
        return
    # The idlest first, since other users' sweeps have claims of their own.
    load = dict(enumerate(psutil.cpu_percent(interval=0.1, percpu=True)))
    allowed = sorted(os.sched_getaffinity(0), key=lambda core: load.get(core, 0))
    claims = Path(tempfile.gettempdir(), f"icl-sweep-cores-{os.getuid()}")
    claims.mkdir(mode=0o700, exist_ok=True)
    chosen: list[int] = []
    # Each pass allows a core one more tenant, so that sweeps side by side spread evenly.
    for tenant, core in ((t, core) for t in range(1000) for core in allowed if core not in chosen):
        claim = os.open(claims / f"{core}-{tenant}", os.O_CREAT | os.O_WRONLY)
        try:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)  # held until the process ends
            chosen.append(core)
        except BlockingIOError:
            os.close(claim)
        except OSError:  # a file system without flock: sharing all cores beats piling on one
            os.close(claim)
            return
        if len(chosen) == min(count, len(allowed)):
            break
    os.sched_setaffinity(0, chosen)
