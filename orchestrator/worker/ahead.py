"""Compiling a worker's next pack while its accelerator trains the present one."""

import bdb
import contextlib
import threading
from collections.abc import Iterator

from jax.stages import Lowered

from orchestrator.signals import in_background
from trainers import numerics

Preparation = Iterator[Lowered | None]  # None after a piece of work that leaves nothing to compile


def can_compile_ahead() -> bool:
    """A CPU has no time to spare. Nor has a GPU on which the user lets XLA pick kernels by timing
    them: that takes memory, and beside a training pack would pick others."""
    return numerics.platform() != "cpu" and not numerics.times_kernels()


class Ahead:
    """Users' code need not be thread-safe, so it is traced on the caller's thread, a piece at a
    time between slices. Another thread runs only XLA, whose result JAX keeps in its caches.

    Errors are dropped, since the pack raises them itself when its turn comes.
    """

    def __init__(self) -> None:
        self._left: Preparation = iter(())
        self._thread: threading.Thread | None = None

    def prepare(self, preparation: Preparation) -> None:
        """In the place of what is left of the last."""
        self._left = preparation

    def wait(self) -> None:
        """For the program that is being compiled, which JAX would otherwise compile again."""
        if self._thread:
            self._thread.join()

    def advance(self) -> None:
        """Never waits for the compiler."""
        if self._thread and self._thread.is_alive():
            return
        try:
            lowered = next(self._left, None)
        except bdb.BdbQuit:
            raise
        except Exception:
            return
        if lowered:
            self._thread = in_background(lambda: _compile(lowered))


def _compile(lowered: Lowered) -> None:
    with contextlib.suppress(Exception):
        lowered.compile()
