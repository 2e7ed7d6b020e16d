"""How many runs fit on a device together, and how a CPU's memory is handed out."""

import ctypes
import platform
from typing import Any

import jax

from search_spaces.settings.run import RunSettings
from trainers import numerics
from trainers.step import Program, State, state_shapes
from trainers.task import Task
from trainers.transfer import bytes_of

_USABLE_SHARE = 0.8
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


@numerics.pinned()
def bytes_per_run(run: RunSettings, task: Task) -> int:
    """From shapes alone: the state twice over, and all that the backward pass keeps.

    XLA fuses much of the latter away, which leaves room for its own temporaries.
    """
    program = Program.of(run, task)
    inputs = [
        jax.ShapeDtypeStruct((run.batch_size, *one.shape[1:]), one.dtype)
        for one in jax.eval_shape(task.blank_inputs)
    ]

    def kept(state: State, *inputs: jax.Array) -> object:
        def outputs(params: object) -> object:
            trained, keys = state._replace(params=params), {"dropout": jax.random.key(0)}
            options: dict[str, Any] = {"mutable": ["batch_stats"], "rngs": keys}
            return program.apply(trained, *inputs, training=True, **options)[0]

        return jax.vjp(outputs, state.params)[1]

    state = state_shapes(program, run)
    return bytes_of([state, state, inputs, jax.eval_shape(kept, state, *inputs)])


def runs_that_fit(run: RunSettings, task: Task, free_bytes: int) -> int:
    return max(1, int(_USABLE_SHARE * free_bytes / bytes_per_run(run, task)))


def free_device_bytes() -> int | None:
    """Of all this process's devices. A CPU does not say."""
    stats = [device.memory_stats() for device in jax.local_devices()]
    if not all(each and "bytes_limit" in each for each in stats):
        return None
    return sum(each["bytes_limit"] - each.get("bytes_in_use", 0) for each in stats)


def reuse_host_memory() -> None:
    """For a process that trains on a CPU. It keeps up to 2 GB that it has freed.

    glibc hands large buffers back to the kernel, which then faults in and zeroes a gigabyte for
    each call of the paper's step. It can keep them only in the main thread's heap.
    """
    if platform.libc_ver()[0] == "glibc":
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        for option, value in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 2**31 - 1)):
            ctypes.CDLL(None).mallopt(option, value)
