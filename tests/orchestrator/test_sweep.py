"""Whole sweeps through the command line, on a real Ray."""

import http.server
import ipaddress
import json
import os
import re
import shutil
import signal
import threading
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest

import analysis
from analysis.store.files import Store
from analysis.store.live import read_live
from tests import fake_omniglot
from tests.commands import Command, metrics, run, runs, sets, survivors, write_tiny
from tests.conftest import NO_LOOK_UPS

FORMAT_1 = Path(__file__).parent / "format_1"


@pytest.fixture
def proxy():
    """Stands where the network would, and notes each request."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_POST = do_CONNECT = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_the_smoke_sweep_from_a_bare_home_stays_on_loopback(tmp_path, proxy):
    address, asked = proxy
    home = tmp_path / "home"
    home.mkdir()
    env = {k: v for k, v in os.environ.items() if k not in NO_LOOK_UPS and "proxy" not in k.lower()}
    env |= {"HOME": str(home), "http_proxy": address, "https_proxy": address}
    env |= {"no_proxy": "127.0.0.1,localhost", "ICL_SWEEP_NO_DASHBOARD": "0"}
    arguments = ["arch_compare", "--scale", "smoke", "--max-concurrent", 1, *sets("model.depth=2")]
    with Command(*arguments, env=env, cwd=tmp_path) as sweep:
        sweep.until(sweep.workers)
        url, token_file = sweep.until(
            lambda: re.search(r"(http://127.0.0.1:\d+) .* token in (\S+)\)", sweep.output)
        ).groups()
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(f"{url}/api/version")
        login = {"Authorization": f"Bearer {Path(token_file).read_text().strip()}"}
        with urllib.request.urlopen(urllib.request.Request(f"{url}/api/version", None, login)) as r:
            assert "ray_version" in json.load(r)
        processes = sweep.descendants()
        ours = {sweep.process.pid, *(process.pid for process in processes)}
        sockets = [s for s in psutil.net_connections() if s.pid in ours]
        assert sweep.wait() == 0, sweep.output
        output = sweep.output

    assert len(sockets) > 10
    assert all(is_loopback(end.ip) for s in sockets for end in (s.laddr, s.raddr) if end)
    assert asked == []
    assert list(home.iterdir()) == []
    assert survivors(processes) == []
    assert re.search(r"(?s)Report .*starting Ray.*1 compiling.*6/6 runs done", output)
    assert not re.search(r"\x1b|Trial|WARNING|pid=", output)

    out = tmp_path / "results" / "arch_compare-smoke-gaussian"
    table = runs(out)
    assert [row["model.arch"] for row in table[::2]] == ["transformer", "lstm", "rnn"]
    assert {(row["status"], row["last_step"]) for row in table} == {("finished", 30)}
    assert len(metrics(out)) == 6 * 3 * 20
    assert "smoke scale" in (out / "report.html").read_text()


@pytest.mark.slow
def test_a_failure_and_a_divergence_each_end_alone(tmp_path):
    # Attention in the second condition takes 138 GB in training, though a probe fits. Each
    # attempt first scores a batch, which one shot keeps short. The second rate overflows at once.
    file = tmp_path / "trouble.yaml"
    file.write_text(
        "steps: 4\neval_sequences: 16\neval_shots: 1\ndata: {classes: 8, holdout_classes: 2}\n"
        "model: {heads: 4}\noptimizer: {warmup_steps: 1}\n"
        "conditions:\n"
        "  small: {data.context: 4, batch_size: 8}\n"
        "  huge: {data.context: 512, batch_size: 8192}\n"
        "grid: {optimizer.max_lr: [1e-3, 1e38]}\n"
    )
    data = fake_omniglot.archives(tmp_path / "données", fake_omniglot.files())
    out = tmp_path / "mes résultats"

    output = run(file, "--data", data, "--out", out, "--max-concurrent", 1, expect=1)

    table = runs(out)
    assert [row["status"] for row in table] == ["finished", "diverged", "failed", "failed"]
    assert "RESOURCE_EXHAUSTED" in table[2]["error"]
    assert output.count("trying again") == 4
    assert "RESOURCE_EXHAUSTED" in (out / "report.html").read_text()
    assert all(
        png.startswith(b"\x89PNG")
        for png in pq.read_table(out / "samples.parquet")["png"].to_pylist()
    )
    status = run(out, module="orchestrator.status", expect=1)
    assert f"run {table[2]['run_id']}: " in status
    assert "4, of which 2 to train" in run(file, "--data", data, "--out", out, "--dry-run")


@pytest.mark.slow
def test_growth_trains_only_what_is_new_and_equals_starting_large(tmp_path, monkeypatch):
    file, grown, large = write_tiny(tmp_path), tmp_path / "grown", tmp_path / "large"
    larger = sets("steps=70", "search.draws=3", "seeds=2", "data.p_bursty=[0.9, 0]")
    run(file, "--out", grown, "--max-concurrent", 1, *sets("steps=50"))
    kept = {path: path.stat().st_mtime_ns for path in grown.glob("checkpoints/*/*50.ckpt")}
    assert len(kept) == 2

    run(file, "--out", grown, *larger, *sets("checkpoint_every=1000"))
    run(file, "--out", large, *larger, "--max-concurrent", 1)

    assert {path: path.stat().st_mtime_ns for path in kept} == kept
    assert metrics(grown) == metrics(large)
    assert sorted(runs(grown), key=str) == sorted(runs(large), key=str)
    assert len(runs(grown)) == 12

    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    subset = run(file, "--out", grown)
    assert "2, of which 0 to train" in subset
    assert not re.search(r"\| +(ray|jax)$", subset, re.MULTILINE)
    assert re.search(r"\| +pyarrow$", subset, re.MULTILINE)
    assert metrics(grown) == metrics(large)
    assert len(runs(grown)) == 12

    refusal = run(file, "--out", grown, *sets("model.width=16", "eval_every=5"), expect=2)
    for named in ("model.width: stored 8, now 16", "eval_every: stored 20, now 5", "--out"):
        assert named in refusal
    images = fake_omniglot.archives(tmp_path / "images", fake_omniglot.files())
    other_data = ["--data", images, *sets("data.variation=0.1")]
    assert "data.source: stored gaussian" in run(file, "--out", grown, *other_data, expect=2)


@pytest.mark.slow
def test_a_running_sweep_can_be_watched_and_leaves_a_report_when_stopped(tmp_path):
    store = Store.at(tmp_path / "out")

    def scored():
        live = read_live(store)
        return live and any(run.icl is not None for run in live.runs.values()) and live

    options = ["--out", store.location, "--max-concurrent", 1, *sets("steps=1e9", "eval_every=500")]
    with Command(write_tiny(tmp_path), *options) as sweep:
        assert sweep.until(lambda: read_live(store)).phase == "starting"
        [run] = sweep.until(scored).runs.values()
        assert (run.phase, run.step >= 500, run.loss > 0) == ("training", True, True)
        sweep.process.send_signal(signal.SIGINT)
        assert sweep.wait() == 130, sweep.output
    assert "<b>Stopped.</b>" in (tmp_path / "out/report.html").read_text()
    assert read_live(store) is None


def test_a_format_1_store_opens_whole_and_extends(tmp_path):
    """The fixture stands for every released store: migrate it if need be, never regenerate it."""
    out = shutil.copytree(FORMAT_1 / "store", tmp_path / "out")
    before = metrics(out)
    results = analysis.load(out)
    assert (results.runs.num_rows, results.metrics.num_rows) == (2, len(before))

    one_core = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]
    output = run(FORMAT_1 / "sweep.yaml", "--out", out, *sets("steps=60"), prefix=one_core)

    assert "one trial at a time" in output
    assert "Warning" not in output
    assert [(row["status"], row["last_step"]) for row in runs(out)] == [("finished", 60)] * 2
    after = metrics(out)
    assert before.items() <= after.items()
    expected = json.loads((FORMAT_1 / "losses_at_step_60.json").read_text())
    losses = {f"{key[0]} {key[2]}": v for key, v in after.items() if key[1::2] == (60, "loss")}
    assert losses == pytest.approx(expected, rel=1e-3)


@pytest.mark.slow
def test_an_estimate_times_real_steps_and_writes_nothing(tmp_path):
    options = ["--out", tmp_path / "out", "--max-concurrent", 1, *sets("steps=1e9")]
    output = run(write_tiny(tmp_path), "--estimate", *options)
    assert re.search(r"Estimate +[\d.]+ (h|days) with", output)
    assert "cpu hours" in output
    assert not (tmp_path / "out").exists()
