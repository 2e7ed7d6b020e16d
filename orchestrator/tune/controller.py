"""The driver's child process that starts or joins Ray, and runs Tune."""

import contextlib
import os
import pickle
import queue
import signal
import socket
import sys
import threading
import time
import traceback

import psutil

from orchestrator.errors import RayLost
from orchestrator.hosts.node_checks import installed_code
from orchestrator.hosts.placement import Placement, place, scout
from orchestrator.signals import STOPPING_SIGNALS
from orchestrator.supervision.restarts import Finished, Start, received
from orchestrator.tune.ray_runtime import ray_session
from orchestrator.worker.job import Job
from search_spaces.errors import InputError, SweepError, describe_error

_LOOK_SECONDS = 0.5
_VITAL = {"gcs_server": "GCS server", "raylet": "raylet"}


class _Daemons:
    """Those that an embedded Ray cannot do without. `ray.init` waits minutes for a dead one."""

    def __init__(self, *, embedded: bool) -> None:
        self._wanted = _VITAL if embedded else {}
        self._found: dict[str, psutil.Process] = {}

    def forget(self) -> None:
        self._wanted = {}

    def dead(self) -> str | None:
        if self._wanted.keys() - self._found.keys():
            for child in psutil.Process().children():
                with contextlib.suppress(psutil.Error):
                    self._found[child.name()] = child
        for name, title in self._wanted.items():
            try:
                if name in self._found and self._found[name].status() == psutil.STATUS_ZOMBIE:
                    return title
            except psutil.NoSuchProcess:
                return title
        return None


class _Driver:
    """This process's end of the connection. It does not outlive the driver or Ray's daemons."""

    def __init__(self, connection: socket.socket) -> None:
        self.stop = threading.Event()
        self._connection = connection
        self._sending = threading.Lock()
        self._pid = os.getppid()
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._messages = received(connection)
        self.start: Start = next(self._messages)
        self.daemons = _Daemons(embedded=not self.start.execution.address)
        for task in (self._listen, self._watch):
            threading.Thread(target=task, daemon=True).start()

    def next_job(self, placement: Placement) -> Job | None:
        self.send(placement)  # behind the last job's reports, which decide the next
        return self._jobs.get()

    def send(self, message: object) -> None:
        self._end_if_alone()  # or Ray's death would first be told as that of each worker
        self._write(message)

    def _write(self, message: object) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._connection.sendall(pickle.dumps(message))

    def _listen(self) -> None:
        for job in self._messages:
            self._jobs.put(job)
        self.stop.set()
        self._jobs.put(None)

    def _watch(self) -> None:
        while True:
            self._end_if_alone()
            time.sleep(_LOOK_SECONDS)

    def _end_if_alone(self) -> None:
        if daemon := self.daemons.dead():
            self._write(RayLost(f"Ray's {daemon} died"))
        if daemon or os.getppid() != self._pid:
            os._exit(1)  # the watchdog ends the rest


def main(connection: socket.socket) -> None:
    # A terminal or a scheduler signals every process, but the driver alone must act: workers can
    # save only while Ray lives. Its daemons inherit the mask, whatever handlers they then set.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOPPING_SIGNALS)
    driver = _Driver(connection)
    try:
        _run(driver)
        driver.send(Finished())
    except (InputError, SweepError) as error:
        driver.send(error)
    except Exception as error:
        traceback.print_exc()
        driver.send(RayLost(f"Tune raised {describe_error(error)}"))


def _run(driver: _Driver) -> None:
    start, send = driver.start, driver.send
    execution = start.execution
    with ray_session(execution, start.name, start.payload_bytes) as dashboard:
        from orchestrator.tune.compat import disown_daemons
        from orchestrator.tune.inventory import check_cluster, live_hosts, take_inventory
        from orchestrator.tune.tuning import run_trials
        from orchestrator.tune.waiting import WaitingNotice

        def notice(placement: Placement) -> WaitingNotice:
            return WaitingNotice(placement, lambda why: send(("Waiting", why)))

        disown_daemons()  # the watchdog ends them
        try:
            inventory = take_inventory(may_grow=execution.address is not None)
            while first := scout(execution, inventory):
                notice(first).await_a_host(driver.stop)
                if driver.stop.is_set():
                    return
                inventory = take_inventory(may_grow=True)
            placement = place(execution, inventory)
            job, code, notices = driver.next_job(placement), None, []
            if job and execution.address:
                code = installed_code()
                check_cluster(job, code, placement, inventory)
                notices.append(notice(placement))
            send(("Dashboard", dashboard))
            send(("Device", placement))
            while job and not driver.stop.is_set():
                run_trials(job, placement, start.hang_seconds, send, driver.stop, code, notices)
                placement = placement.sized_for(live_hosts())
                job = driver.next_job(placement)
        finally:
            driver.daemons.forget()


if __name__ == "__main__":
    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)
    main(socket.socket(fileno=descriptor))
