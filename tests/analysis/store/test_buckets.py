"""A store in a bucket whose server fails."""

import itertools
import json
import pickle
import socket
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import boto3
import pyarrow as pa
import pytest

from analysis.store import bucket, lock, outages, rewrites
from analysis.store.files import Store
from search_spaces.errors import InputError
from tests.buckets import CREDENTIALS, EXCUSE, LOST_ANSWER
from tests.commands import PATIENCE
from tests.shared_files import ROOT


@pytest.fixture(params=["gs", "s3"])
def store(request, buckets, tmp_path):
    return Store.at(buckets.uri(request.param, f"mes résultats/{tmp_path.name}"))


@pytest.fixture
def clock(monkeypatch):
    """Pauses take no time, but count."""
    clock = types.SimpleNamespace(now=0.0, monotonic=lambda: clock.now, is_set=lambda: False)
    clock.sleep = clock.wait = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(outages, "time", clock)
    monkeypatch.setattr(outages, "_stopping", clock)
    return clock


@pytest.fixture
def limited(buckets, clock, tmp_path):
    """A store whose objects take one change a second."""
    buckets.limit_changes(clock.monotonic)
    yield Store.at(buckets.uri("gs", tmp_path.name))
    buckets.limit_changes(None)


def forget_keys(monkeypatch):
    for name in CREDENTIALS:
        monkeypatch.delenv(name)


def test_a_file_says_what_it_is_so_that_a_browser_shows_the_report(store, buckets, tmp_path):
    types = {
        "report.html": "text/html; charset=utf-8",
        "manifest.json": "application/json",
        "metrics/a.parquet": "application/vnd.apache.parquet",
        "checkpoints/a/1.ckpt": "application/octet-stream",
    }
    for name, kind in types.items():
        store.write(name, b"x")
        key = f"mes résultats/{tmp_path.name}/{name}"
        assert buckets.client.head_object(Bucket="bucket", Key=key)["ContentType"] == kind


def test_files_are_written_listed_read_and_deleted(store, buckets, tmp_path):
    path = f"mes résultats/{tmp_path.name}"
    buckets.client.put_object(Bucket="bucket", Key=f"{path}/")  # as a web console marks a folder
    assert (store.names(), store.read("a")) == ([], None)
    for name in ("a", ".hidden", "photos/2020/b"):
        store.write(name, name.encode())
    assert (store.names(), store.names("photos")) == (["a", "photos"], ["2020"])
    stored = buckets.client.get_object(Bucket="bucket", Key=f"{path}/photos/2020/b")
    assert stored["Body"].read() == store.read("photos/2020/b") == b"photos/2020/b"
    store.delete("a")
    store.delete("a")
    assert store.names() == ["photos"]


@pytest.mark.parametrize("fault", [400, 401, 503, LOST_ANSWER])
def test_any_error_passes_once_the_store_has_worked(store, buckets, clock, fault):
    store.write("a", b"1")
    faults = itertools.cycle([fault] * 7 + [None])  # for longer than a first contact is tried
    buckets.fault = lambda request: next(faults)
    assert Store.at(store.location).read("a") == b"1"
    sent = pickle.dumps(store)
    bucket._patiences.clear()
    in_a_worker = pickle.loads(sent)
    in_a_worker.write("b", b"2")
    in_a_worker.delete("a")
    assert (in_a_worker.names(), in_a_worker.read("b")) == (["b"], b"2")


@pytest.mark.parametrize("fault", [403, 429])
@pytest.mark.parametrize("change", ["write", "delete", "swap"])
def test_a_change_gets_through_if_every_second_request_fails(
    limited, buckets, clock, fault, change
):
    """A check of the lock, or a swap's own read, must not take every request that passes."""
    with lock.hold(limited) as token:
        writer, faults = lock.Writer(limited, token), itertools.cycle([None, fault])
        writer.write("a", b"old")
        buckets.fault = lambda request: next(faults) if clock.now < 20 else None
        clock.now += 1
        {
            "write": lambda: writer.write("a", b"new"),
            "delete": lambda: writer.delete("a"),
            "swap": lambda: limited.swap("a", b"old", b"new"),
        }[change]()
        buckets.fault = lambda request: None
        assert clock.now < 20
    assert limited.read("a") == (None if change == "delete" else b"new")


def test_a_request_that_took_long_to_fail_is_not_made_again_without_a_recheck(
    limited, buckets, clock
):
    seconds, seen = iter([0, lock.LEASE_SECONDS]), []

    def fail_twice(request):
        seen.append(request.method)
        if (taken := next(seconds, None)) is not None:
            clock.now += taken
            return 503
        return None

    limited.write("a", b"1")
    buckets.fault = fail_twice
    limited.delete("a", lambda: seen.append("recheck"))
    assert seen == ["DELETE", "recheck", "DELETE", "recheck", "DELETE"]


def test_a_long_outage_is_told_and_ridden_out_but_not_an_endless_one(
    buckets, clock, capsys, monkeypatch
):
    store = Store.at(buckets.uri("gs", "outage"))
    store.write("a", b"1")
    monkeypatch.setattr(outages, "_LONGEST_PAUSE_SECONDS", 100)  # for fewer requests
    buckets.fault = lambda request: 503 if clock.now < 11 * 60 else None
    assert store.read("a") == b"1"
    *notices, last = capsys.readouterr().err.splitlines()
    assert 3 <= len(notices) <= 6
    assert all(f"503 Service Unavailable: {EXCUSE}" in notice for notice in notices)
    assert last.endswith("gs://bucket/outage answers again.")

    buckets.fault = lambda request: 403
    with pytest.raises(OSError, match=EXCUSE):
        store.read("a")
    gave_up = clock.now
    with pytest.raises(OSError, match=EXCUSE):
        store.read("a")
    assert clock.now - gave_up < 10


def test_commands_that_follow_at_once_get_the_lock_and_their_writes(limited, buckets, monkeypatch):
    connections = []
    connect = bucket.connect
    monkeypatch.setattr(bucket, "connect", lambda to: connections.append(to) or connect(to))
    for content in (b"1", b"2"):
        bucket._patiences.clear()
        store = Store.at(limited.location)
        with lock.hold(store) as token:
            lock.Writer(store, token).write("a", content)
        assert (store.read("a"), lock.read_holder(store)) == (content, None)
    assert buckets.refusals
    assert len(connections) == 2  # a refusal is no reason to look for credentials again


@pytest.mark.parametrize(("stopping", "seconds"), [(False, 60), (True, 10)])
def test_a_429_passes_at_a_first_write_and_during_a_stop(store, buckets, clock, stopping, seconds):
    clock.is_set = lambda: stopping
    then = iter([503])  # which must not cut that wait short
    buckets.fault = lambda request: (
        None if request.method == "GET" else 429 if clock.now < seconds else next(then, None)
    )
    store.write("a", b"1")
    assert store.read("a") == b"1"


@pytest.mark.parametrize(("stopping", "limit"), [(False, 80), (True, 30)])
def test_endless_429s_are_waited_for_once(limited, buckets, clock, monkeypatch, stopping, limit):
    monkeypatch.setattr(outages, "PATIENCE_SECONDS", 60)
    clock.is_set, buckets.fault = lambda: stopping, lambda request: 429
    for _ in range(2):
        with pytest.raises(OSError, match="429"):
            limited.delete("a")
    assert clock.now < limit


def test_writes_that_fail_while_the_lock_can_be_read_are_one_outage(
    limited, buckets, clock, capsys
):
    with lock.hold(limited) as token:
        buckets.fault = lambda request: 429 if request.method == "PUT" and clock.now < 40 else None
        lock.Writer(limited, token).write("a", b"1")
        notice, last = capsys.readouterr().err.splitlines()
    assert "429" in notice
    assert last.endswith("answers again.")


def test_workers_that_write_the_same_do_not_queue(limited, buckets, clock):
    for _ in range(3):
        Store.at(limited.location).write("samples", b"1")
    assert (buckets.refusals.total(), clock.now) == (2, 0)


def test_a_growing_table_is_written_only_as_often_as_it_may(limited, buckets, clock, monkeypatch):
    monkeypatch.setattr(rewrites, "time", clock)
    with lock.hold(limited) as token, (held := rewrites.Rewrites(lock.Writer(limited, token))):
        for size in range(1, 23):
            clock.now += 0.25
            held.put("t", pa.table({"x": range(size)}))
            held.store_if_due()
        assert (len(limited.read_table("t")), buckets.refusals.total()) == (16, 0)
    assert len(limited.read_table("t")) == 22


def test_a_bucket_that_never_took_a_write_fails_soon_in_the_servers_words(store, buckets, clock):
    buckets.fault = lambda request: 403 if request.method == "PUT" else None
    assert store.names() == []
    with pytest.raises(OSError, match=rf"^403 Forbidden: {EXCUSE}( \(.*\))?$"):
        store.write("a", b"")
    assert clock.now < 10


@pytest.mark.parametrize("scheme", ["gs", "s3"])
def test_a_wrong_bucket_and_missing_credentials_are_named(buckets, clock, scheme, monkeypatch):
    forget_keys(monkeypatch)
    with pytest.raises(OSError, match="bucket does not exist"):
        Store.at(buckets.uri(scheme, "out", bucket="nowhere")).read("a")
    buckets.fault = lambda request: None if "Authorization" in request.headers else 403
    with pytest.raises(OSError, match=r"credentials were (not )?found"):
        Store.at(f"{scheme}://bucket/out?endpoint_override={buckets.host}&scheme=http").names()


def test_a_public_s3_bucket_reads_without_credentials(buckets, monkeypatch):
    Store.at(buckets.uri("s3", "public")).write("a", b"1")
    forget_keys(monkeypatch)
    assert Store.at(buckets.uri("s3", "public")).read("a") == b"1"


def test_an_s3_bucket_is_asked_for_its_region(buckets, monkeypatch):
    place = {"LocationConstraint": "eu-west-3"}
    buckets.client.create_bucket(Bucket="in-paris", CreateBucketConfiguration=place)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{buckets.host}")
    assert bucket._s3_region(boto3.Session(), "in-paris") == "eu-west-3"


def test_a_server_that_is_silent_or_absent_is_named(clock, monkeypatch):
    monkeypatch.setattr(bucket, "_FIRST_ANSWER_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = (
            f"gs://anonymous@b/c?scheme=http&endpoint_override=127.0.0.1:{silent.getsockname()[1]}"
        )
        with pytest.raises(OSError, match="no answer"):
            Store.at(uri).names()
    monkeypatch.setattr(bucket, "_FIRST_ANSWER_SECONDS", 600)
    with pytest.raises(OSError, match="Connection refused"):
        Store.at(uri).names()


def test_s3_takes_its_server_from_the_environment_and_keys_from_a_profile(
    buckets, tmp_path, monkeypatch
):
    forget_keys(monkeypatch)
    keys = "".join(f"{name.lower()} = from-profile\n" for name in CREDENTIALS)
    (tmp_path / "credentials").write_text(f"[default]\n{keys}")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{buckets.host}")
    signatures = []
    buckets.fault = lambda request: signatures.append(request.headers["Authorization"])
    Store.at("s3://bucket/profile?region=eu-west-3").write("a", b"")
    assert "Credential=from-profile/" in signatures[0]
    assert "/eu-west-3/" in signatures[0]
    with pytest.raises(InputError, match="Did you mean region"):
        Store.at("s3://bucket/profile?regoin=eu-west-3").names()


@pytest.mark.parametrize("option", ["allow_bucket_creation", "location", "retry_limit_seconds"])
def test_an_option_that_would_have_no_effect_is_refused(store, option):
    with pytest.raises(InputError, match=f"the option {option} is unknown. Remove"):
        Store.at(f"{store.location}&{option}=1").names()


def test_a_stored_parent_whose_address_has_such_options_is_still_found(store, tmp_path):
    store.write("a", b"1")
    address = store.location.replace("?", "?project_id=mine&") + "&smart_defaults=standard"
    fields = json.loads((ROOT / "tests/orchestrator/format_2/store/manifest.json").read_bytes())
    fields["sweep"]["start"] = {"store": address, "run": None, "step": None, "parents": {}}
    fields["sweep"]["overrides"]["start.store"] = address
    (tmp_path / "manifest.json").write_text(json.dumps(fields))
    sweep = Store.at(tmp_path).require_manifest().sweep
    assert sweep.start.store == sweep.overrides["start.store"] == store.location
    assert Store.at(sweep.start.store).read("a") == b"1"


def test_a_table_that_is_being_replaced_reads_whole(store):
    tables = [pa.table({"x": range(size)}) for size in (10, 30_000)]
    store.write_table("t", tables[0])
    done = threading.Event()

    def replace():
        for table in itertools.takewhile(lambda _: not done.is_set(), itertools.cycle(tables)):
            store.write_table("t", table)

    with ThreadPoolExecutor() as pool:
        writer, seen, deadline = pool.submit(replace), [], time.monotonic() + PATIENCE
        try:
            while len(list(itertools.groupby(seen))) < 5 and not writer.done():
                assert time.monotonic() < deadline
                seen.append(tables.index(store.read_table("t")))
        finally:
            done.set()
        writer.result()
    assert set(seen) == {0, 1}
