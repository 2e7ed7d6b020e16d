"""Where downloads, decoded data and compiled code are kept between sweeps.

A cache that cannot be written costs only time.
"""

import atexit
import contextlib
import functools
import math
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import platformdirs

_COMPILED_BYTES = 2**30

_spares: dict[Path, Path] = {}  # by the cache that each stands in for


def cache_folder() -> Path:
    try:
        chosen = os.environ.get("ICL_SWEEP_CACHE") or platformdirs.user_cache_dir("icl-sweep")
    except RuntimeError:  # a user with no home
        chosen = ".icl-sweep-cache"
    return Path(chosen).expanduser().absolute()


def spare_folder() -> Path:
    """Stands in for a cache that cannot be written, until this process ends."""
    if (folder := cache_folder()) not in _spares:
        _spares[folder] = Path(tempfile.mkdtemp(prefix="icl-sweep-cache-"))
        atexit.register(shutil.rmtree, _spares[folder], ignore_errors=True)
    return _spares[folder]


def places(name: str) -> list[Path]:
    """Where what was kept under this name may be."""
    return [folder / name for folder in (cache_folder(), _spares.get(cache_folder())) if folder]


def keep(name: str, write: Callable[[Path], object]) -> None:
    """Have `write` make a file, which readers then see whole. Its mode follows the umask."""
    for folder in (cache_folder, spare_folder):
        try:
            path = folder() / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                write(partial := Path(scratch, path.name))
                partial.replace(path)
            return
        except OSError as error:
            _say_once(cache_folder(), error.strerror)


@functools.cache
def _say_once(folder: Path, cause: str) -> None:
    print(
        f"Warning    {folder}: cannot write to the cache ({cause}), so the next command prepares "
        "the data again. To save that time, set ICL_SWEEP_CACHE to a folder of your own.",
        file=sys.stderr,
    )


def use_compilation_cache(min_seconds: float) -> dict[str, object]:
    """Have JAX read it, and add what takes at least this long to compile. Returns the settings
    that this replaces."""
    # Compiled CPU code suits only its own processor, and home folders are often shared.
    # Each user has a folder, since JAX writes to the files that it reads, and runs what they hold.
    folder = cache_folder() / "compiled" / f"{platform.node()}-{os.getuid()}"
    if min_seconds < math.inf:
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK | os.X_OK):  # even reading takes a lock file
        return {}
    return _configure(
        {
            "jax_compilation_cache_dir": str(folder),
            "jax_compilation_cache_max_size": _COMPILED_BYTES,
            "jax_persistent_cache_min_compile_time_secs": min_seconds,
            # JAX only warns if it cannot write. XLA's own cache for a GPU is not behind that guard.
            "jax_persistent_cache_enable_xla_caches": "none",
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
