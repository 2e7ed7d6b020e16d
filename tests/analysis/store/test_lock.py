"""The lock in a bucket, and on file systems with and without flock."""

import contextlib
import errno
import fcntl
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pyarrow as pa
import pytest

from analysis.store import lock, outages
from analysis.store.files import Store
from analysis.store.layout import LOCK
from analysis.store.lock import LEASE_SECONDS, live_holder, read_holder
from search_spaces.errors import InputError, SweepError
from tests.buckets import LOST_ANSWER
from tests.commands import PATIENCE


def no_flock(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")


@pytest.fixture(autouse=True)
def short_patience(monkeypatch):
    monkeypatch.setattr(outages, "PATIENCE_SECONDS", 60)


@pytest.fixture(params=["gs", "s3", "no flock"])
def store(request, buckets, tmp_path, monkeypatch):
    if request.param == "no flock":
        monkeypatch.setattr(fcntl, "flock", no_flock)
        return Store.at(tmp_path)
    return Store.at(buckets.uri(request.param, tmp_path.name))


def lease_elsewhere(store, age):
    with lock.hold(store):
        ours = read_holder(store)
    heartbeat = datetime.now(UTC) - timedelta(seconds=age)
    theirs = ours.model_copy(update={"host": "elsewhere", "heartbeat": heartbeat})
    store.write(LOCK, theirs.model_dump_json().encode())
    return theirs


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_another_hosts_lease_blocks_until_it_expires(store):
    expired = lease_elsewhere(store, age=LEASE_SECONDS + 1)
    with lock.hold(store) as token:
        lock.check_token(store, token)
        with pytest.raises(SweepError, match="took over"):
            lock.check_token(store, expired.token)
    assert read_holder(store) is None
    lease_elsewhere(store, age=0)
    with pytest.raises(InputError, match=r"on elsewhere .* within 60 s"), lock.hold(store):
        pass


@pytest.mark.parametrize("expired", [False, True])
def test_of_rivals_that_all_find_the_lease_free_one_takes_it(store, monkeypatch, expired):
    if expired:
        lease_elsewhere(store, age=LEASE_SECONDS + 1)
    together, swap = threading.Barrier(4, timeout=PATIENCE), Store.swap

    def swap_in_turn(*arguments):
        time.sleep(0.1 * together.wait())  # each has read its own write back before the next
        swap(*arguments)

    def take(_):
        with contextlib.suppress(InputError):
            return held.enter_context(lock.hold(store))

    monkeypatch.setattr(Store, "swap", swap_in_turn)
    with contextlib.ExitStack() as held, ThreadPoolExecutor(4) as pool:
        assert list(filter(None, pool.map(take, range(4)))) == [read_holder(store).token]


@pytest.mark.parametrize("scheme", ["gs", "s3"])
def test_the_server_refuses_a_swap_that_was_overtaken(buckets, scheme):
    store = Store.at(buckets.uri(scheme, f"overtaken-{scheme}"))
    store.write("a", b"old")

    def overtake(request):
        if request.data == b"ours":
            store.write("a", b"theirs")

    buckets.fault = overtake
    store.swap("a", b"old", b"ours")
    assert store.read("a") == b"theirs"


def test_a_lease_is_taken_and_renewed_through_errors(buckets, monkeypatch):
    monkeypatch.setattr(lock, "_RENEW_SECONDS", 0.01)
    store = Store.at(buckets.uri("gs", "renewed"))
    buckets.fault = lambda request: LOST_ANSWER if request.method == "PUT" and first() else None
    first = iter([True, *[False] * 10**4]).__next__
    with lock.hold(store):
        monkeypatch.setattr(outages, "PATIENCE_SECONDS", 0)  # so the renewer itself sees errors
        dealt, buckets.fault = buckets.faults_dealt, lambda request: 400
        wait_until(lambda: buckets.faults_dealt > dealt + 2)
        recovered, buckets.fault = datetime.now(UTC), lambda request: None
        wait_until(lambda: live_holder(store).heartbeat > recovered)


@pytest.mark.parametrize("change", ["write", "write_table", "delete"])
def test_a_change_that_had_to_wait_is_dropped_if_the_lease_went_meanwhile(buckets, change):
    store = Store.at(buckets.uri("gs", f"late-{change}"))
    successor = lease_elsewhere(store, age=LEASE_SECONDS + 1)

    def refuse_until_taken_over(request):
        if request.method != "GET":
            buckets.fault = lambda request: None
            store.write(LOCK, successor.model_dump_json().encode())
            store.write("a", b"theirs")
            return 429
        return None

    content = {"write": [b"ours"], "write_table": [pa.table({"x": [1]})], "delete": []}[change]
    with lock.hold(store) as token:
        buckets.fault = refuse_until_taken_over
        with pytest.raises(SweepError, match="took over"):
            getattr(lock.Writer(store, token), change)("a", *content)
    assert store.read("a") == b"theirs"


@pytest.mark.parametrize("in_a_pod", [False, True])
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has such containers")
def test_a_lease_ends_with_its_process_only_where_that_can_be_seen(tmp_path, monkeypatch, in_a_pod):
    """A container on its host's network has the host's name, but processes of its own."""
    monkeypatch.setattr(fcntl, "flock", no_flock)
    if in_a_pod:
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    store = Store.at(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(os, "readlink", lambda _: "pid:[1]")
        with lock.hold(store):
            in_a_container = read_holder(store)
    with lock.hold(store):
        here = read_holder(store)
    unseen = [each.model_copy(update={"process_started": -1}) for each in (in_a_container, here)]
    assert [lock.is_alive(store, each) for each in unseen] == [True, False]


def test_a_lease_is_renewed_several_times_before_it_would_expire(store, monkeypatch):
    pauses = []

    class Hurried(threading.Event):
        def wait(self, timeout):
            pauses.append(timeout)
            return super().wait(0.01)

    monkeypatch.setattr(lock, "threading", SimpleNamespace(Event=Hurried, Thread=threading.Thread))
    with lock.hold(store):
        deadline = time.monotonic() + PATIENCE / 20
        while len(pauses) < 4 and time.monotonic() < deadline:
            time.sleep(0.01)
        last = read_holder(store)
    assert last.heartbeat - last.since >= timedelta(seconds=0.03)
    assert max(pauses) <= LEASE_SECONDS / 3


@pytest.mark.parametrize("fails", [False, True])
def test_a_lease_is_gone_when_its_sweep_ends(store, monkeypatch, fails):
    delete = Store.delete
    monkeypatch.setattr(Store, "delete", lambda *what: (time.sleep(0.1), delete(*what)))
    with contextlib.suppress(SweepError), lock.hold(store):
        assert read_holder(store).leased
        if fails:
            raise SweepError
    assert store.read(LOCK) is None


def test_a_lease_from_a_machine_without_flock_binds_one_with_it(tmp_path, monkeypatch):
    store = Store.at(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(fcntl, "flock", no_flock)
        lease_elsewhere(store, age=0)
    with pytest.raises(InputError, match="on elsewhere"), lock.hold(store):
        pass


def test_a_folder_that_was_moved_is_named_as_the_cause(tmp_path):
    store = Store.at(tmp_path / "here")
    with lock.hold(store) as token:
        (tmp_path / "here").rename(tmp_path / "there")
        with pytest.raises(SweepError, match="moved or deleted"):
            lock.check_token(store, token)
