"""A script that ends its parent's other processes when the parent dies, and with it our stdin.

After a SIGKILL the kernel ends Ray's daemons, but their agents would linger for a minute.
"""

import contextlib
import select
import sys

import psutil

_LOOK_SECONDS = 1


def _was_born_unseen(process: psutil.Process, home: str) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.environ().get("HOME") == home
    return False


def watch(parent: int, rays_home: str) -> None:
    """`rays_home` is private to this one Ray, so it marks the processes since the last look."""
    family: set[psutil.Process] = set()
    while not select.select([sys.stdin], [], [], _LOOK_SECONDS)[0]:
        with contextlib.suppress(psutil.Error):
            family = {each for each in family if each.is_running()}
            family.update(psutil.Process(parent).children(recursive=True))
    family.update(each for each in psutil.process_iter() if _was_born_unseen(each, rays_home))
    for process in family - {psutil.Process()}:
        with contextlib.suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    watch(int(sys.argv[1]), sys.argv[2])
