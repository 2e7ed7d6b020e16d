"""Sweeps in a bucket on loopback."""

import itertools
import re
import signal
import socket
import time

import pyarrow.parquet as pq
import pytest

from analysis.store.files import Store
from analysis.store.layout import LOCK
from analysis.store.live import read_live
from orchestrator import run_sweep
from orchestrator.reopen.added_scores import Variations, add_probes, add_variations
from search_spaces.errors import InputError
from tests.buckets import EXCUSE, LOST_ANSWER
from tests.commands import ENDLESS, ONE_WORKER, Command, differences, run, sets, write_tiny
from tests.orchestrator.in_process import agenda_for


@pytest.fixture
def limited(buckets):
    buckets.limit_changes()
    yield buckets
    buckets.limit_changes(None)


@pytest.mark.slow
def test_short_runs_and_quick_commands_keep_to_one_write_a_second(limited, tmp_path):
    file = write_tiny(tmp_path, "probes: [heads]\n")
    text = file.read_text().replace("arch: rnn", "arch: transformer")
    text = text.replace("eval_every: 20", "eval_every: 1")
    for out in (tmp_path / "straight", limited.uri("gs", "limited")):
        for steps in (20, 40):
            file.write_text(text.replace("steps: 40", f"steps: {steps}"))
            run_sweep(file, out=out, local=True)
        add_probes(Store.at(out), ["ablations"], None, pytest.fail)
        add_variations(Store.at(out), Variations(shots=[1, 2], ways=[2]), None, pytest.fail)
    copy = limited.download("limited", tmp_path / "copy")
    assert differences(copy, tmp_path / "straight") == []
    for folder in ("heads", "shots"):
        assert pq.read_table(copy / folder) == pq.read_table(tmp_path / "straight" / folder)
    assert len(pq.read_table(copy / "stretches")) == 2 * 2
    assert not (copy / LOCK).exists()
    assert limited.refusals
    assert max(n for key, n in limited.changes.items() if re.search("metrics|heads", key)) < 20


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["gs", "s3"])
def test_a_sweep_outlasts_errors_an_outage_and_a_kill(buckets, tmp_path, scheme, request):
    if scheme == "gs":
        request.getfixturevalue("limited")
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


@pytest.mark.slow
def test_a_pack_has_time_to_save_in_a_slow_bucket(buckets, tmp_path):
    """For longer than the 10 s after which Tune would kill its worker."""
    store = Store.at(buckets.uri("gs", "slow"))
    command = [write_tiny(tmp_path), "--out", store.location, "--runs-per-trial", 2]
    delays = iter([12])

    def hold_up_the_first_checkpoint(request):
        if request.path.endswith(".ckpt"):
            time.sleep(next(delays, 0))

    with Command(*command, *sets("steps=1e9", "eval_every=500", "checkpoint_every=1e9")) as sweep:
        sweep.until(lambda: (live := read_live(store)) and any(r.step for r in live.runs.values()))
        buckets.fault = hold_up_the_first_checkpoint
        sweep.process.terminate()
        assert sweep.wait() == 143, sweep.output
    assert len(store.names("checkpoints")) == 2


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
