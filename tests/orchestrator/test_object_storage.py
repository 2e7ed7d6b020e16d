"""Sweeps in a bucket on loopback."""

import itertools
import re
import signal
import socket

import pytest

from analysis.store.files import Store
from analysis.store.layout import LOCK
from search_spaces.errors import InputError
from tests.buckets import EXCUSE, LOST_ANSWER
from tests.commands import ENDLESS, ONE_WORKER, Command, differences, run, sets, write_tiny
from tests.orchestrator.in_process import agenda_for


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["gs", "s3"])
def test_a_sweep_outlasts_errors_an_outage_and_a_kill(buckets, tmp_path, scheme):
    path, file = f"mes résultats/{scheme}", write_tiny(tmp_path)
    store = Store.at(buckets.uri(scheme, path))
    command = [file, "--out", store.location, *ONE_WORKER, *ENDLESS]

    def saved():
        names = [name for name in buckets.keys(path) if name.endswith(".ckpt")]
        return max((int(name[-15:-5]) for name in names), default=0)

    def goes_on():
        before = saved()
        sweep.until(lambda: saved() > before + 700)

    with Command(*command) as sweep:
        goes_on()
        assert f"(process {sweep.process.pid}," in run(*command, expect=2)
        faults = itertools.cycle([401, None, LOST_ANSWER, None, 400, None, 403, None, 429, None])
        buckets.fault = lambda request: next(faults)
        goes_on()
        buckets.fault = lambda request: 503
        sweep.until(lambda: f"503 Service Unavailable: {EXCUSE}" in sweep.output)
        buckets.fault = lambda request: None
        sweep.until(lambda: "answers again" in sweep.output)
        goes_on()
        buckets.fault = lambda request: 403 if request.path.endswith(".ckpt") else None
        sweep.until(lambda: re.search(r"on \S+: .* 403 Forbidden", sweep.output))  # only a worker
        buckets.fault = lambda request: None
        goes_on()
        assert "Lost the worker" not in sweep.output
        sweep.process.kill()

    assert "interrupted" in run(store.location, module="orchestrator.status")
    end = sets(f"steps={saved() + 1000}")
    run(*command, *end)
    assert store.read(LOCK) is None
    run(file, "--out", tmp_path / "straight", *ONE_WORKER, *ENDLESS, *end)
    assert differences(buckets.download(path, tmp_path / "copy"), tmp_path / "straight") == []

    store.delete("report.html")
    run(store.location, module="analysis")
    assert b"tiny" in store.read("report.html")


def test_a_missing_bucket_names_the_cause(buckets, tmp_path):
    output = run(write_tiny(tmp_path), "--out", buckets.uri("s3", "out", "nowhere"), expect=1)
    assert "bucket does not exist" in output
    assert "Traceback" not in output


@pytest.mark.slow
def test_ctrl_c_ends_the_wait_for_a_silent_server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        host = "{}:{}".format(*silent.getsockname())
        out = f"gs://anonymous@bucket/out?scheme=http&endpoint_override={host}"
        silent.settimeout(600)
        with Command(write_tiny(tmp_path), "--out", out) as sweep, silent.accept()[0]:
            sweep.process.send_signal(signal.SIGINT)
            assert sweep.wait() == 130, sweep.output


def test_a_prefix_that_holds_only_folders_of_others_is_refused(buckets, tmp_path):
    buckets.client.put_object(Bucket="bucket", Key="foreign/photos/2020/a.jpg", Body=b"1")
    with pytest.raises(InputError, match=r"not a sweep's \(photos\)"):
        agenda_for(write_tiny(tmp_path), buckets.uri("gs", "foreign"))
