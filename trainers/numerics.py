"""JAX's settings that change results, pinned, so that a run id means one computation."""

import contextlib
import contextvars
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax

DISABLE_JIT, DEBUG_NANS = "jax_disable_jit", "jax_debug_nans"

OF_RESULTS: dict[str, Any] = {
    "jax_enable_x64": False,
    "jax_default_prng_impl": "threefry2x32",
    "jax_threefry_partitionable": True,
    "jax_random_seed_offset": 0,
    "jax_high_dynamic_range_gumbel": False,
    "jax_softmax_custom_jvp": False,
}
FLAGS: dict[str, Any] = {
    **OF_RESULTS,
    # So runs share their probes and baselines, whatever a model gets from `matmul_precision`.
    "jax_default_matmul_precision": "highest",
    DISABLE_JIT: False,
    # These would turn a divergence, or code that is right, into a failure.
    DEBUG_NANS: False,
    "jax_debug_infs": False,
    "jax_legacy_prng_key": "allow",
    "jax_numpy_dtype_promotion": "standard",
    "jax_numpy_rank_promotion": "allow",
}

# These change the speed and the rounding, as another processor does. `XLA_FLAGS` overrides them.
_CPU_OPTIONS: dict[str, Any] = {
    # That pass drops `materialise` before operations are fused, which is when it matters most.
    "xla_disable_hlo_passes": "cse_barrier_expander",
    # The library's kernels for sums over short axes are slower than XLA's own.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    # These halve the time to compile on one core, and leave the step as fast.
    "xla_backend_optimization_level": 2,
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_llvm_disable_expensive_passes": True,
}

# A GPU otherwise adds in the order in which its threads finish, and picks kernels by timing them.
_REPEATABLE = "xla_gpu_deterministic_ops"
GPU_OPTIONS: dict[str, Any] = {_REPEATABLE: True}
if jax.__version_info__ >= (0, 11):
    # There XLA takes no repeatable products from Triton, but would still fuse operations for it.
    GPU_OPTIONS["xla_gpu_enable_triton_gemm"] = False
_AUTOTUNING = re.compile(r"deterministic_ops=(false|0)|xla_gpu_autotune_level=[1-9]", re.IGNORECASE)

_debugging = contextvars.ContextVar("debugging", default=frozenset[str]())
_overridden = contextvars.ContextVar("overridden", default=tuple[str, ...]())  # by an outer block


@contextlib.contextmanager
def pinned() -> Iterator[None]:
    """Only for the block, since a notebook that loads a model keeps its own settings."""
    with contextlib.ExitStack() as stack:
        stack.callback(_overridden.reset, _overridden.set(tuple(unheeded_flags())))
        for name, value in (FLAGS | dict.fromkeys(_debugging.get(), True)).items():
            if (theirs := getattr(jax.config, name)) == value:
                continue
            # Only such a block overrides a caller's, as in `with jax.disable_jit():`.
            if (block := getattr(jax, name.removeprefix("jax_"), None)) is not None:
                stack.enter_context(block(value))
            else:
                stack.callback(jax.config.update, name, theirs)
                jax.config.update(name, value)
        yield


def matmul_precision(setting: str) -> contextlib.AbstractContextManager[object]:
    """For the products that are traced in the block, and name no precision of their own."""
    block: contextlib.AbstractContextManager[object]
    block = jax.default_matmul_precision(None if setting == "default" else setting)
    return block


def unheeded_flags() -> list[str]:
    """Those that would change a result, and that the caller has set otherwise than runs have."""
    now = (name for name, value in OF_RESULTS.items() if getattr(jax.config, name) != value)
    return sorted({*now, *_overridden.get()})


def as_in_a_run() -> contextlib.AbstractContextManager[None]:
    """`pinned`, for a user's code that the caller may be debugging."""
    return debugging(debugging_flags())


def debugging_flags() -> set[str]:
    """Those that the caller has turned on, and that `debugging` can let through."""
    return {name for name in (DISABLE_JIT, DEBUG_NANS) if getattr(jax.config, name)}


@contextlib.contextmanager
def debugging(flags: Iterable[str]) -> Iterator[None]:
    """Pins these flags on for the block, in the place of off."""
    token = _debugging.set(frozenset(flags))
    try:
        with pinned():
            yield
    finally:
        _debugging.reset(token)


def platform() -> str:
    """Of the device that computes now, which `jax.default_device` may have chosen."""
    chosen = jax.default_device.value
    return str(getattr(chosen, "platform", chosen) or jax.default_backend())


def make_gpus_repeatable() -> None:
    """Before JAX starts. It reaches what a user's code computes outside `jit`, too."""
    theirs = os.environ.get("XLA_FLAGS", "").strip()
    if _REPEATABLE not in theirs and theirs[:1] in ("", "-"):  # anything else names a file
        os.environ["XLA_FLAGS"] = f"{theirs} --{_REPEATABLE}=true".strip()


def times_kernels() -> bool:
    """Whether the user lets XLA pick a GPU's kernels by timing them."""
    return platform() == "gpu" and bool(_AUTOTUNING.search(os.environ.get("XLA_FLAGS", "")))


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit` under the pinned settings, with the compiler's options for each call's device."""
    return _Jitted(functools.partial(jax.jit, function, **options))


class _Jitted:
    """One process may keep a function, and call it on its CPU and then on its GPU."""

    def __init__(self, jit: Callable[..., Any]) -> None:
        self.on = functools.cache(lambda device: jit(compiler_options=_compiler_options(device)))

    @pinned()
    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.on(platform())(*arguments, **named)


def _compiler_options(device: str) -> dict[str, Any]:
    theirs = os.environ.get("XLA_FLAGS", "").replace(f"--{_REPEATABLE}=true", "")
    ours = {"cpu": _CPU_OPTIONS, "gpu": {} if _REPEATABLE in theirs else GPU_OPTIONS}.get(
        device, {}
    )
    tuned = {name: value for name, value in ours.items() if name not in theirs}
    if device == "cpu":
        tuned["xla_cpu_enable_fast_math"] = False  # it would optimise the test for divergence away
    return tuned


@pinned()
def lower(jitted: Any, *arguments: Any) -> jax.stages.Lowered:
    """Traces what `jit` returned. Compiling the result spares its first call that work."""
    lowered: jax.stages.Lowered = jitted.on(platform()).lower(*arguments)
    return lowered


@contextlib.contextmanager
def compiling(jitted: Any, *arguments: Any) -> Iterator[None]:
    """Has another thread compile what `jit` returned, during the block. It is traced on this one,
    where a debugger can stop it. If compiling fails, the first call says so."""
    lowered = lower(jitted, *arguments)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lowered.compile)
        yield
