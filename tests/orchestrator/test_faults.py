"""Real signals to real processes."""

import contextlib
import os
import pty
import shutil
import signal
import subprocess

import psutil
import pytest

from analysis.store.layout import LOCK
from tests.commands import (
    ENDLESS,
    ONE_WORKER,
    Command,
    metrics,
    run,
    runs,
    saved_steps,
    sets,
    survivors,
    write_tiny,
)

NEVER_SAVING = [*ENDLESS, *sets("checkpoint_every=1e9")]


def both_runs_pass(out, marks):
    def passed():
        saved = saved_steps(out)
        return len(saved) == 2 and all(saved[run] > marks.get(run, 0) for run in saved) and saved

    return passed


@pytest.mark.slow
def test_a_sweep_survives_every_kind_of_kill_bit_for_bit(tmp_path):
    file, out = write_tiny(tmp_path), tmp_path / "out"
    command = [file, "--out", out, *ENDLESS]

    with Command(*command) as sweep:
        sweep.until(both_runs_pass(out, {}))
        assert f"(process {sweep.process.pid}," in run(*command, expect=2)
        assert "running, by" in run(out, module="orchestrator.status")
        workers = sweep.workers()
        workers[0].kill()
        assert survivors(workers[:1]) == []
        sweep.until(lambda: "Lost the worker" in sweep.output)
        sweep.until(both_runs_pass(out, saved_steps(out)))
        processes = sweep.descendants()
        sweep.process.kill()

    saved = saved_steps(out)
    assert all(step <= saved[run] + 700 for run, step, _, _ in metrics(out))
    for number, status in [(signal.SIGINT, 130), (signal.SIGTERM, 143)]:
        with Command(*command) as sweep:
            sweep.until(both_runs_pass(out, {run: step + 700 for run, step in saved.items()}))
            processes += sweep.descendants()
            # A terminal signals the whole group, and a scheduler just the command.
            (os.killpg if number == signal.SIGINT else os.kill)(sweep.process.pid, number)
            assert sweep.wait() == status, sweep.output
            assert "Traceback" not in sweep.output
        saved = saved_steps(out)
        assert {row["run_id"]: row["last_step"] for row in runs(out)} == saved
    assert survivors(processes) == []
    assert "interrupted" in run(out, module="orchestrator.status")

    end = sets(f"steps={max(saved.values()) + 1}")
    run(*command, *end)
    run(file, "--out", tmp_path / "straight", *ENDLESS, *end)
    assert metrics(out) == metrics(tmp_path / "straight")


@pytest.mark.slow
def test_the_chaos_script_with_a_few_faults(tmp_path):
    output = run("--faults", 3, "--seed", 0, "--folder", tmp_path, module="benchmarks.chaos")
    assert "identical" in output


def can_mount():
    return shutil.which("unshare") and not subprocess.call(["unshare", "--mount", "true"])


@pytest.mark.slow
@pytest.mark.skipif(not can_mount(), reason="needs the right to mount a small file system")
def test_a_full_disk_stops_the_sweep_and_leaves_it_readable(tmp_path):
    disk, copy = tmp_path / "disk", tmp_path / "copy"
    disk.mkdir()
    script = (
        'mount -t tmpfs -o size=128k none "$DISK" && "$@"; status=$?; '
        'cp -r "$DISK" "$COPY"; exit $status'
    )
    output = run(
        write_tiny(tmp_path),
        *["--out", disk, "--max-concurrent", 1, *sets("search.draws=20")],
        prefix=["unshare", "--mount", "sh", "-c", script, "sh"],
        env=os.environ | {"DISK": str(disk), "COPY": str(copy)},
        expect=1,
    )
    assert "No space left on device" in output
    assert "Traceback" not in output
    assert len(metrics(copy)) > 0
    assert {row["status"] for row in runs(copy)} <= {"pending", "running", "finished"}
    assert "interrupted" in run(copy, module="orchestrator.status")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace to make flock fail")
def test_a_folder_without_flock_is_locked_and_one_that_moves_is_named(tmp_path):
    file, out, moved = write_tiny(tmp_path), tmp_path / "out", tmp_path / "moved"
    no_flock = ["strace", "-f", "--seccomp-bpf", "-o", os.devnull, "-P", out / LOCK]
    no_flock += ["-e", "trace=flock", "-e", "inject=flock:error=ENOSYS"]
    with Command(file, "--out", out, *ONE_WORKER, *ENDLESS, prefix=no_flock) as sweep:
        sweep.until(lambda: saved_steps(out))
        assert "the folder is free again within" in run(file, "--out", out, *ENDLESS, expect=2)
        out.rename(moved)
        assert sweep.wait() == 1
        assert "was moved or deleted" in sweep.output.splitlines()[-1]
    assert not out.exists()
    steps = max(saved_steps(moved).values()) + 1
    run(file, "--out", moved, *ONE_WORKER, *ENDLESS, *sets(f"steps={steps}"))
    assert set(saved_steps(moved).values()) == {steps}


@pytest.mark.slow
def test_a_closed_terminal_saves(tmp_path, request):
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, before))
    out = tmp_path / "out"
    ours, theirs = pty.openpty()
    # The sweep's session takes the terminal, as a login shell's does.
    attach = ["sh", "-c", f'exec "$@" <>{os.ttyname(theirs)} >&0 2>&0', "sh"]
    command = [write_tiny(tmp_path), "--out", out, *ONE_WORKER, *NEVER_SAVING]
    with Command(*command, prefix=attach) as sweep:
        os.set_blocking(ours, False)

        def has_trained():
            with contextlib.suppress(BlockingIOError):
                os.read(ours, 2**16)
            return (out / "metrics").exists() and metrics(out)

        sweep.until(has_trained)
        processes = sweep.descendants()
        os.close(theirs)
        os.close(ours)
        assert sweep.wait() == 129
    assert_saved_where_it_was(out)
    assert survivors(processes) == []


@pytest.mark.parametrize(
    "number", [signal.SIGTERM, pytest.param(signal.SIGUSR1, marks=pytest.mark.slow)]
)
def test_a_schedulers_signal_to_every_process_saves(tmp_path, number):
    out = tmp_path / "out"
    with Command(write_tiny(tmp_path), "--out", out, *ONE_WORKER, *NEVER_SAVING) as sweep:
        sweep.until(lambda: (out / "metrics").exists() and metrics(out))
        processes = sweep.descendants()
        for process in [*processes, sweep.process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        assert sweep.wait() == 128 + number, sweep.output
        assert sweep.output.endswith("Stopped. Run the same command to carry on.\n")
        assert "Traceback" not in sweep.output
    assert_saved_where_it_was(out)
    assert survivors(processes) == []


def assert_saved_where_it_was(out):
    [(run_id, step)] = saved_steps(out).items()
    assert step >= max(scored for _, scored, _, _ in metrics(out))
    assert {row["run_id"]: row["last_step"] for row in runs(out)}[run_id] == step
