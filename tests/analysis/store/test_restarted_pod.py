"""A job that Kubernetes starts again, and the lease of the one before it."""

import socket
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from analysis.store import lock
from analysis.store.files import Store
from analysis.store.layout import LOCK
from search_spaces.errors import InputError


@pytest.fixture
def leased(tmp_path, monkeypatch):
    """Makes a store whose holder renews its lease for so many seconds of a clock that runs fast."""
    store, began, clock = Store.at(tmp_path), datetime.now(UTC), SimpleNamespace(seconds=0)
    with lock.hold(store):
        holder = lock.read_holder(store)

    def now(_=None):
        return began + timedelta(seconds=clock.seconds)

    def lease(host, lives):
        def sleep(seconds):
            clock.seconds += seconds
            if clock.seconds <= lives:
                theirs = {"host": host, "heartbeat": now(), "leased": True}
                theirs |= {"process_space": "another pod", "process_started": -1}
                store.write(LOCK, holder.model_copy(update=theirs).model_dump_json().encode())

        sleep(0)
        fast = SimpleNamespace(sleep=sleep, monotonic=lambda: clock.seconds)
        monkeypatch.setattr(lock, "time", fast)
        return store, clock

    monkeypatch.setattr(lock, "datetime", SimpleNamespace(now=now))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    return lease


@pytest.mark.parametrize("grace", [0, 60])
def test_it_waits_out_its_predecessor_and_takes_the_lock(leased, grace):
    (store, clock), said = leased("old-head", grace), []
    lock.refuse_if_held(store, said.append)
    assert 0 < clock.seconds - grace - lock.LEASE_SECONDS < 5
    assert ["on old-head" in line for line in said] == [True]
    with lock.hold(store) as token:
        lock.check_token(store, token)


@pytest.mark.parametrize("host", ["other-head", socket.gethostname()], ids=["apart", "one name"])
def test_a_second_live_job_is_refused_in_the_end(leased, host):
    store, clock = leased(host, lives=10**4)
    with pytest.raises(InputError, match="in use by"):
        lock.refuse_if_held(store, print)
    assert clock.seconds == 180


def test_outside_kubernetes_the_refusal_comes_at_once(leased, monkeypatch):
    store, clock = leased("elsewhere", lives=0)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST")
    with pytest.raises(InputError, match="in use by"):
        lock.refuse_if_held(store, print)
    assert clock.seconds == 0
