"""A script that kills its parent once that has written nothing to our stdin for too long.

A process that is suspended, or stuck with Python's lock held, cannot notice so itself.
"""

import os
import select
import signal
import sys

TICK_SECONDS = 0.5


def guard(parent: int, seconds: float) -> None:
    silent_ticks = 0  # not the clock, which runs on while the whole machine sleeps
    while silent_ticks * TICK_SECONDS < seconds:
        if not select.select([sys.stdin], [], [], TICK_SECONDS)[0]:
            silent_ticks += 1
        elif os.read(sys.stdin.fileno(), 4096):
            silent_ticks = 0
        else:
            return
    if os.getppid() == parent:
        os.kill(parent, signal.SIGKILL)


if __name__ == "__main__":
    guard(int(sys.argv[1]), float(sys.argv[2]))
