"""Recording what trains a run, each time that a worker takes it up."""

import functools
import platform
from datetime import UTC, datetime
from importlib import metadata

from analysis.store.layout import STRETCHES_SCHEMA, stretches_file
from analysis.store.run_tables import read_file
from orchestrator.errors import storage_errors
from orchestrator.worker.job import Job

_PACKAGES = ("icl-sweep", "flax", "jax", "jaxlib", "numpy", "optax", "optuna", "pyarrow", "ray")


@functools.cache
def versions() -> dict[str, str]:
    packages = {name: metadata.version(name) for name in _PACKAGES}
    return {"python": platform.python_version()} | packages


def record_stretch(job: Job, run_id: str, from_step: int, pack_size: int) -> None:
    row = {
        "run_id": run_id,
        "from_step": from_step,
        "started": datetime.now(UTC),
        "device": _device(job.device) + ("" if job.compiled else " without jit"),
        "devices": job.devices,
        "pack_size": pack_size,
        "versions": versions(),
    }
    name = stretches_file(run_id)
    with storage_errors(job.store):
        earlier = read_file(job.store, name).to_pylist()
        job.writer.write_rows(name, [*earlier, row], STRETCHES_SCHEMA)


def _device(placed_on: str) -> str:
    import jax  # the driver imports this module, and is spared JAX

    if placed_on == "cpu":
        return f"cpu {platform.machine()}"
    # The worker that leads a slice opens no chip, and cannot tell their kind.
    return str(jax.local_devices()[0].device_kind) if jax.default_backend() != "cpu" else placed_on
