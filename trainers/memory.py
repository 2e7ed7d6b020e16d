"""How many runs fit on a device together, and how a CPU's memory is handed out."""

import contextlib
import ctypes
import platform
from typing import Any

import jax
from jax.sharding import Mesh

from search_spaces.settings.run import RunSettings
from trainers import numerics
from trainers.models.variables import STATE
from trainers.step import Program, State, state_shapes
from trainers.task import Task
from trainers.transfer import bytes_of

_USABLE_SHARE = 0.8
# Of XLA's limit, this much always counts as in use. Else a pack's size, and so its rounding, would
# depend on the little that a worker still holds of its earlier packs.
_ALWAYS_IN_USE = 0.05
_CUDA_DRIVER = "libcuda.so.1"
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
            options: dict[str, Any] = {"mutable": STATE, "rngs": keys}
            return program.apply(trained, *inputs, training=True, **options)[0]

        return jax.vjp(outputs, state.params)[1]

    state = state_shapes(program, run)
    return bytes_of([state, state, inputs, jax.eval_shape(kept, state, *inputs)])


def runs_that_fit(run: RunSettings, task: Task, free_bytes: int) -> int:
    return max(1, int(_USABLE_SHARE * free_bytes / bytes_per_run(run, task)))


def largest_pack(run: RunSettings, task: Task, at_most: int, mesh: Mesh | None = None) -> int:
    """How many such runs fit now. All of them, on a device that does not say."""
    if at_most == 1 or (free := free_device_bytes(mesh)) is None:
        return at_most
    return min(at_most, runs_that_fit(run, task, free))


def free_device_bytes(mesh: Mesh | None = None) -> int | None:
    """The most that a pack can take on the mesh, or else on the device that computes now.

    Each device takes an equal share, so the fullest decides. A CPU does not say.
    """
    chosen = jax.default_device.value
    default = chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]
    each = [_free_on(device) for device in (mesh.local_devices if mesh else [default])]
    known = [free for free in each if free is not None]
    return min(known) * len(known) if known == each else None


def _free_on(device: jax.Device) -> int | None:
    """XLA's limit is a share of the whole card, whatever other processes hold of it."""
    stats = device.memory_stats() or {}
    used, bounds = stats.get("bytes_in_use", 0), []
    if (limit := stats.get("bytes_limit", 0)) > 0:
        bounds.append(limit - max(used, round(_ALWAYS_IN_USE * limit)))
    # What XLA keeps for reuse is not free to the driver, and not every allocator says how much.
    if device.platform == "gpu" and ("pool_bytes" in stats or not stats):
        with contextlib.suppress(OSError):
            bounds.append(
                _free_on_card(device.local_hardware_id) + stats.get("pool_bytes", 0) - used
            )
    return min(bounds, default=None)


def _free_on_card(ordinal: int) -> int:
    """From NVIDIA's driver, in the context that XLA has opened. Unlike `nvidia-smi`, it numbers
    the cards as XLA does, after CUDA_VISIBLE_DEVICES, and answers for a MIG instance alone."""
    driver = ctypes.CDLL(_CUDA_DRIVER)

    def call(function: str, *arguments: object) -> None:
        if code := getattr(driver, function)(*arguments):
            raise OSError(f"{function} returned {code}")

    card, context = ctypes.c_int(), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    with contextlib.ExitStack() as undo:
        call("cuDeviceGet", ctypes.byref(card), ordinal)
        call("cuDevicePrimaryCtxRetain", ctypes.byref(context), card)
        undo.callback(call, "cuDevicePrimaryCtxRelease_v2", card)
        call("cuCtxPushCurrent_v2", context)
        undo.callback(call, "cuCtxPopCurrent_v2", ctypes.byref(context))
        call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    return free.value


def reuse_host_memory() -> None:
    """For a process that trains on a CPU. It keeps up to 2 GB that it has freed.

    glibc hands large buffers back to the kernel, which then faults in and zeroes a gigabyte for
    each call of the paper's step. It can keep them only in the main thread's heap.
    """
    if platform.libc_ver()[0] == "glibc":
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        for option, value in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 2**31 - 1)):
            ctypes.CDLL(None).mallopt(option, value)
