"""Where downloads, decoded data and compiled code are kept between sweeps."""

import contextlib
import os
import platform
from collections.abc import Iterator
from pathlib import Path

import platformdirs

COMPILED_BYTES = 2**30


def cache_folder() -> Path:
    try:
        chosen = os.environ.get("ICL_SWEEP_CACHE") or platformdirs.user_cache_dir("icl-sweep")
    except RuntimeError:  # a user with no home
        chosen = ".icl-sweep-cache"
    return Path(chosen).expanduser().absolute()


def compiled_folder() -> Path:
    """Compiled CPU code suits only its own processor, and home folders are often shared."""
    return cache_folder() / "compiled" / platform.node()


@contextlib.contextmanager
def keeping_compiled_code() -> Iterator[None]:
    """JAX's cache on disk, only for the block, unless the process has one already."""
    import jax
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    folder = compiled_folder()
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if jax.config.jax_compilation_cache_dir or not os.access(folder, os.W_OK):
        yield
        return

    def configure(values: dict[str, object]) -> None:
        for name, value in values.items():
            jax.config.update(name, value)
        reset_cache()

    ours = {
        "jax_compilation_cache_dir": str(folder),
        "jax_compilation_cache_max_size": COMPILED_BYTES,
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    theirs = {name: getattr(jax.config, name) for name in ours}
    configure(ours)
    try:
        yield
    finally:
        configure(theirs)
