"""`python -m` this with PLACE SWEEP OUT: a worker or an estimate whose device hangs at that place.

The limits are the real ones. Once the device hangs, the watch's time passes at once.
"""

import os
import sys
import threading
import time
from types import SimpleNamespace

import jax

from analysis.store import lock
from analysis.store.lock import Writer
from orchestrator.driver.estimate import estimate
from orchestrator.hosts.placement import Execution, Placement
from orchestrator.supervision import hangs
from orchestrator.worker import devices, run_files
from tests.orchestrator.in_process import agenda_for
from trainers import memory, problem
from trainers.pack import Pack

hung, ticks = threading.Event(), []


def hang(*_):
    """As a device does: the call waits in XLA, without Python's lock."""

    def for_ever():
        hung.set()
        threading.Event().wait()

    jax.jit(lambda: jax.pure_callback(for_ever, jax.ShapeDtypeStruct((), "int32")))().item()


def sleep(seconds):
    if not hung.is_set():
        time.sleep(seconds)
        return
    ticks.append(seconds)
    if seconds * len(ticks) > 10**4:
        os._exit(3)  # it would never have been noticed


def raise_and_hang(*_):
    jax.device_put = hang
    raise RuntimeError("the chip has halted")


def work(agenda):
    from orchestrator.tune.trainable import PackTrainable

    placement = Placement("cpu", {}, 1)
    with lock.hold(agenda.store) as token:
        agenda.update(writer := Writer(agenda.store, token))
        job = agenda.next_job(writer, placement, Execution())
        worker = object.__new__(PackTrainable)  # Tune's own constructor wants a running Ray
        worker.setup({"pack": 0, "placement": placement}, job, None, hangs.hang_seconds())
        while not worker.step()["done"]:
            pass


# Also in the processes that an estimate starts, which import this module.
hangs.time = SimpleNamespace(sleep=sleep, monotonic=time.monotonic)
hangs.faulthandler = SimpleNamespace(
    dump_traceback=lambda _: os.write(2, f"Ended after {sum(ticks):.0f} s\n".encode())
)
place, sweep, out = sys.argv[1:]
command, _, place = place.partition(":")
setattr(
    *{
        "opening": (devices, "_prepare", hang),
        "probes": (problem, "build_probe", hang),
        "samples": (run_files, "first_training_batch", hang),
        "baselines": (problem.Problem, "baselines", hang),
        "memory": (memory, "largest_pack", hang),
        "health": (Pack, "compile", raise_and_hang),
    }[place]
)

if __name__ == "__main__":
    agenda = agenda_for(sweep, out)
    work(agenda) if command == "worker" else estimate(agenda, Execution(max_concurrent=1))
