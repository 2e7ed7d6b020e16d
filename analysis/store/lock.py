"""One driver per store: the lock, and the writer that checks it before each change.

The lock is `flock` where there is one, and else a renewed lease.
"""

import contextlib
import errno
import fcntl
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

import psutil
import pyarrow as pa
from pydantic import BaseModel, ValidationError

from analysis.store.files import Store
from analysis.store.layout import LOCK, PUBLISHED, TEMPORARY_SUFFIX
from search_spaces.errors import InputError, SweepError

LEASE_SECONDS = 60
_RENEW_SECONDS = LEASE_SECONDS / 6
_RELEASE_SECONDS = 15
# A pod that is being deleted may renew its lease through a grace period, before that runs out.
_PREDECESSOR_SECONDS = 3 * LEASE_SECONDS
_LOOK_SECONDS = 2
_FLOCK_ATTEMPTS = 10
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


class Holder(BaseModel):
    token: str
    user: str
    host: str
    pid: int
    process_started: float  # tells this process from a later one with the same id
    process_space: str | None = None  # within which `pid` names it
    since: datetime
    heartbeat: datetime
    leased: bool = False  # whether the heartbeat is renewed, in place of a flock

    def __str__(self) -> str:
        since = f"{self.since:%Y-%m-%d %H:%M:%S} UTC"
        return f"{self.user} on {self.host} (process {self.pid}, since {since})"


def parse_holder(lock_file: bytes | None) -> Holder | None:
    try:
        return Holder.model_validate_json(lock_file or b"")
    except ValidationError:
        return None


def read_holder(store: Store) -> Holder | None:
    """Whoever last took the lock, alive or not."""
    return parse_holder(store.read(LOCK))


def live_holder(store: Store) -> Holder | None:
    holder = read_holder(store)
    return holder if holder and is_alive(store, holder) else None


def is_alive(store: Store, holder: Holder) -> bool:
    if store.is_local and not holder.leased:
        with contextlib.suppress(OSError):  # this machine may mount the folder without flock
            return _flock_is_held(store.path(LOCK))
    if (holder.host, holder.process_space) == (socket.gethostname(), _process_space()):
        return process_start(holder.pid) == holder.process_started
    return (datetime.now(UTC) - holder.heartbeat).total_seconds() <= LEASE_SECONDS


def _process_space() -> str | None:
    """Machines and containers can share a name without seeing each other's processes."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')}"
    except OSError:  # macOS
        return None


def _flock_is_held(path: str) -> bool:
    with open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def process_start(pid: int | None = None) -> float | None:
    """Seconds from boot to the start of a live process, which no clock change moves."""
    try:
        process = psutil.Process(os.getpid() if pid is None else pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return round(process.create_time() - psutil.boot_time(), 2)
    except psutil.NoSuchProcess:
        return None


def refuse_if_published(store: Store, advice: str = "") -> None:
    if store.read(PUBLISHED) is not None:
        repeat = f"{store.carry_on_command} --out NEW"
        raise InputError(
            f"{store.location}: is published, so its results are read-only. "
            + (advice or f"Train it again with `{repeat}`, or delete {PUBLISHED} in a copy.")
        )


def refuse_if_held(store: Store, say: Callable[[str], None]) -> None:
    """By another command or, if it is published, for good.

    Kubernetes starts a job again without knowing of its lock. So a pod first waits for as long as
    its predecessor's could last, and tells `say`.
    """
    refuse_if_published(store)
    holder, deadline = live_holder(store), time.monotonic() + _PREDECESSOR_SECONDS
    if holder and "KUBERNETES_SERVICE_HOST" in os.environ:
        say(
            f"{holder} holds the lock on the results folder. If that was this job before a "
            f"restart, the lock ends within {_PREDECESSOR_SECONDS} s."
        )
        while holder and time.monotonic() < deadline:
            time.sleep(_LOOK_SECONDS)
            holder = live_holder(store)
    if holder:
        raise _in_use(store, holder)


def check_token(store: Store, token: str) -> None:
    """Called before writing, so that what outlives its driver cannot disturb the next one."""
    holder = read_holder(store)
    if holder and holder.token == token:
        return
    if holder:
        raise SweepError(
            f"{store.location}: {holder} took over the lock on this results folder, so this sweep "
            "stopped writing."
        )
    if not store.names():
        raise SweepError(
            f"{store.location}: the results folder was moved or deleted while the sweep ran. "
            "Put it back, or give its new place as --out, and run the command again."
        )
    raise SweepError(
        f"{store.location}: the lock was removed, so this sweep stopped writing. The lock keeps "
        "two sweeps from writing to one folder. Run the same command to carry on."
    )


@contextlib.contextmanager
def hold(store: Store) -> Iterator[str]:
    """Take the lock and yield its token."""
    refuse_if_published(store)
    now = datetime.now(UTC)
    holder = Holder(
        token=uuid.uuid4().hex,
        user=psutil.Process().username(),
        host=socket.gethostname(),
        pid=os.getpid(),
        process_started=process_start() or 0,
        process_space=_process_space(),
        since=now,
        heartbeat=now,
    )
    with contextlib.ExitStack() as held:
        if not (store.is_local and held.enter_context(_flock(store, holder))):
            held.close()
            held.enter_context(_lease(store, holder))
        yield holder.token


def _in_use(store: Store, holder: Holder | None) -> InputError:
    leased = holder.leased if holder else False
    expiry = (
        f" If that process has died, the folder is free again within {LEASE_SECONDS} s."
        if leased
        else ""
    )
    return InputError(
        f"{store.location}: in use by {holder or 'a sweep that is just starting'}. "
        f"Wait for it, stop it, or choose another --out.{expiry}"
    )


@contextlib.contextmanager
def _flock(store: Store, holder: Holder) -> Iterator[bool]:
    """Yields whether the file system has flock."""
    os.makedirs(store.location, exist_ok=True)
    with open(store.path(LOCK), "ab", buffering=0) as file:
        if not _take_flock(store, file):
            yield False
            return
        if (other := live_holder(store)) and other.leased:  # from a machine that has no flock
            raise _in_use(store, other)
        file.truncate(0)
        file.write(holder.model_dump_json().encode())
        try:
            yield True
        finally:
            file.truncate(0)


def _take_flock(store: Store, file: BinaryIO) -> bool:
    for _ in range(_FLOCK_ATTEMPTS):  # a reader's test of the lock holds it for a moment
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            time.sleep(0.02)
        except OSError as error:
            if error.errno in _NO_FLOCK:
                return False
            raise
    raise _in_use(store, read_holder(store))


@contextlib.contextmanager
def _lease(store: Store, holder: Holder) -> Iterator[None]:
    def write_over(found: bytes | None) -> None:
        renewed = holder.model_copy(update={"heartbeat": datetime.now(UTC), "leased": True})
        store.swap(LOCK, found, renewed.model_dump_json().encode())

    def is_ours(found: bytes | None) -> bool:
        return (named := parse_holder(found)) is not None and named.token == holder.token

    def renew_until_released() -> None:
        # A lost lease or a failing store is reported by the next write of results.
        while not released.wait(_RENEW_SECONDS):
            with contextlib.suppress(OSError):
                if is_ours(found := store.read(LOCK)):
                    write_over(found)
        with contextlib.suppress(OSError):
            if is_ours(store.read(LOCK)):
                store.delete(LOCK)

    found = store.read(LOCK)
    if (other := parse_holder(found)) and is_alive(store, other):
        raise _in_use(store, other)
    write_over(found)
    # Read back, since a write whose answer was lost looks like one that was refused.
    if not is_ours(found := store.read(LOCK)):
        raise _in_use(store, parse_holder(found))
    released = threading.Event()
    renewer = threading.Thread(target=renew_until_released, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join(_RELEASE_SECONDS)  # in an outage the lease is left to expire


@dataclass(frozen=True)
class Writer:
    """The one way to change a store. `token` is what `hold` yields.

    The lock is checked before every attempt, since a bucket's outage may outlast the lease.
    """

    store: Store
    token: str

    def write(self, name: str, data: bytes) -> None:
        self._check()
        self.store.write(name, data, self._check)

    def write_table(self, name: str, table: pa.Table) -> None:
        self._check()
        self.store.write_table(name, table, self._check)

    def write_rows(self, name: str, rows: Iterable[Mapping[str, Any]], schema: pa.Schema) -> None:
        self.write_table(name, pa.Table.from_pylist(list(rows), schema))

    def delete(self, name: str) -> None:
        self._check()
        self.store.delete(name, self._check)

    def delete_if_empty(self, folder: str) -> None:
        """Object storage has no empty folders."""
        self._check()
        if self.store.is_local:
            with contextlib.suppress(OSError):
                os.rmdir(self.store.path(folder))

    def delete_leftovers(self) -> None:
        """Of a kill in the middle of a write. Object storage keeps none."""
        self._check()
        if self.store.is_local:
            for leftover in Path(self.store.location).rglob(f".*{TEMPORARY_SUFFIX}"):
                leftover.unlink(missing_ok=True)

    def _check(self) -> None:
        check_token(self.store, self.token)
