"""Preparing a worker process before JAX opens a device."""

import fcntl
import os
import platform
import tempfile
from pathlib import Path

import jax
from jax.sharding import Mesh

from orchestrator.errors import SweepError
from orchestrator.placement import Placement
from trainers.data.loading import cache_folder

_COMPILATION_CACHE_BYTES = 2**30


def open_devices(placement: Placement) -> Mesh | None:
    """Start JAX on the device that was asked for, and on no other."""
    if placement.device == "cpu":
        _pin_to_free_cores(placement.cores)
    jax.config.update("jax_platforms", {"gpu": "cuda"}.get(placement.device, placement.device))
    # Compiled CPU code suits only its own processor, and home folders are often shared.
    jax.config.update(
        "jax_compilation_cache_dir", str(cache_folder() / "compiled" / platform.node())
    )
    jax.config.update("jax_compilation_cache_max_size", _COMPILATION_CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    try:
        jax.devices()
    except RuntimeError as error:
        raise SweepError(
            f"{platform.node()}: JAX cannot open a {placement.device}: {error}"
        ) from None
    return None


def _pin_to_free_cores(count: int) -> None:
    """JAX sizes its thread pool by the cores it may use, whatever its flags say.

    Ray counts CPUs but does not name them, so workers claim cores through lock files.
    """
    if not hasattr(os, "sched_setaffinity"):  # macOS
        return
    allowed = sorted(os.sched_getaffinity(0))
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
        if len(chosen) == min(count, len(allowed)):
            break
    os.sched_setaffinity(0, chosen)
