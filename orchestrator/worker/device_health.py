"""Telling a broken device from a broken run."""

import jax
import numpy as np

from search_spaces.errors import describe_error


def device_fault() -> str | None:
    """What the simplest sum raises on this process's devices, if anything."""
    try:
        for device in jax.local_devices():
            one = jax.device_put(np.int32(1), device)
            np.asarray(one + one)
    except Exception as error:
        return describe_error(error)
    return None


def may_be_the_devices(error: Exception) -> bool:
    """Whether it came from running a program, and not from tracing one or from its size."""
    return isinstance(error, jax.errors.JaxRuntimeError) and "RESOURCE_EXHAUSTED" not in str(error)
