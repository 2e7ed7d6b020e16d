"""Where downloads, decoded data and compiled code are kept between sweeps."""

import contextlib
import math
import os
import platform
from collections.abc import Iterator
from pathlib import Path

import platformdirs

_COMPILED_BYTES = 2**30


def cache_folder() -> Path:
    try:
        chosen = os.environ.get("ICL_SWEEP_CACHE") or platformdirs.user_cache_dir("icl-sweep")
    except RuntimeError:  # a user with no home
        chosen = ".icl-sweep-cache"
    return Path(chosen).expanduser().absolute()


def use_compilation_cache(min_seconds: float) -> dict[str, object]:
    """Have JAX read it, and add what takes at least this long to compile. Returns the settings
    that this replaces."""
    # Compiled CPU code suits only its own processor, and home folders are often shared.
    folder = cache_folder() / "compiled" / platform.node()
    if min_seconds < math.inf:
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):  # even reading takes a lock file
        return {}
    return _configure(
        {
            "jax_compilation_cache_dir": str(folder),
            "jax_compilation_cache_max_size": _COMPILED_BYTES,
            "jax_persistent_cache_min_compile_time_secs": min_seconds,
        }
    )


@contextlib.contextmanager
def compilation_cache(min_seconds: float) -> Iterator[None]:
    """Only for the block."""
    theirs = use_compilation_cache(min_seconds)
    try:
        yield
    finally:
        _configure(theirs)


def _configure(settings: dict[str, object]) -> dict[str, object]:
    import jax  # reading data needs none
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    before = {name: getattr(jax.config, name) for name in settings}
    for name, value in settings.items():
        jax.config.update(name, value)
    reset_cache()  # JAX reads the settings once
    return before
