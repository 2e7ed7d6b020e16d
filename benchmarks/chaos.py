"""Disturb a sweep at random moments, then compare it bit for bit with one that ran in peace.

python -m benchmarks.chaos --faults 20 --seed 0
"""

import argparse
import collections
import contextlib
import itertools
import os
import random
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from analysis.store.files import Store
from orchestrator.supervision.hangs import HANG_SECONDS
from tests.buckets import CREDENTIALS, LOST_ANSWER, BucketServer
from tests.commands import ONE_WORKER, Command, differences, runs, sets, survivors, write_tiny

STEPS = 6000
CHECKPOINT_EVERY = 340
SCHEDULE = sets(f"steps={STEPS}", "eval_every=1000", f"checkpoint_every={CHECKPOINT_EVERY}")

OF_WORKERS = ["worker killed"] * 3 + ["worker frozen"] * 4 + ["worker terminated"]
OF_RAY = ["raylet killed", "gcs_server killed", "controller killed"]
OF_THE_COMMAND = ["SIGKILL", "SIGINT to the group", "SIGUSR1", "SIGTERM to every process"]
OF_THE_BUCKET = ["bucket down", "bucket erring"] * 6
SHARE_DURING_START = 0.2


class Chaos:
    def __init__(self, server: BucketServer, kind: str, folder: Path, seed: int) -> None:
        self._server, self._chance = server, random.Random(seed)
        self._folder = folder / "disturbed"
        self.store = Store.at(self._folder if kind == "folder" else server.uri(kind, "out"))
        self._finished: dict[str, int] = {}  # the version of each run's last checkpoint

    def faults(self) -> Iterator[str]:
        """Deck after shuffled deck, so that every kind comes up."""
        others = OF_WORKERS + OF_RAY + ([] if self.store.is_local else OF_THE_BUCKET)
        stops = itertools.cycle(OF_THE_COMMAND)  # two to a deck, since they cost the most time
        while True:
            deck = [*others, next(stops), next(stops)]
            yield from self._chance.sample(deck, len(deck))

    def strike(self, sweep: Command, fault: str) -> None:
        """Returns once the fault has had its effect."""
        if fault in OF_THE_COMMAND and self._chance.random() < SHARE_DURING_START:
            time.sleep(self._chance.uniform(0, 15))
        else:
            before = self._checkpoints()
            sweep.until(lambda: self._checkpoints().keys() - before.keys())
            time.sleep(self._chance.uniform(0, 1))
        if fault in OF_THE_BUCKET:
            self._disturb_bucket(sweep, fault)
            return
        victims = sweep.descendants()
        if fault in OF_WORKERS:
            victims = [self._chance.choice(sweep.until(sweep.workers))]
            blows = {"killed": "SIGKILL", "frozen": "SIGSTOP", "terminated": "SIGTERM"}
            victims[0].send_signal(signal.Signals[blows[fault.split()[1]]])
        elif fault in OF_RAY:
            sweep.daemon(fault.split()[0]).kill()
        else:
            _stop_command(sweep, fault)
        left = survivors(victims, seconds=300)
        assert not left, f"left behind: {left}\n{sweep.output}"

    def check_store(self) -> None:
        scored = [
            (run_id, row["step"])
            for run_id in self.saved_steps()
            if _last_checkpoint(run_id) not in self._finished
            for row in self.store.read_rows(f"metrics/{run_id}.parquet")
        ]
        saved = self.saved_steps()  # read second, since workers may still be writing
        for run_id, step in scored:
            assert step <= saved[run_id] + CHECKPOINT_EVERY, "lost over an interval"
        for name, version in self._checkpoints().items():
            if name == _last_checkpoint(Path(name).parent.name):
                first = self._finished.setdefault(name, version)
                assert first == version, "a finished run trained again"

    def saved_steps(self) -> dict[str, int]:
        paths = map(Path, sorted(self._checkpoints()))
        return {path.parent.name: int(path.stem) for path in paths}

    def as_folder(self) -> Path:
        return self._folder if self.store.is_local else self._server.download("out", self._folder)

    def _checkpoints(self) -> dict[str, int]:
        found = self._server.keys("out")
        for path in self._folder.glob("checkpoints/*/*.ckpt") if self.store.is_local else ():
            with contextlib.suppress(FileNotFoundError):
                found[str(path.relative_to(self._folder))] = path.stat().st_mtime_ns
        return {name: version for name, version in found.items() if name.endswith(".ckpt")}

    def _disturb_bucket(self, sweep: Command, fault: str) -> None:
        errors = [400, 401, 403, 429, 500, 503]
        erring = [*errors, *[LOST_ANSWER] * 4, *[None] * 10]
        answers = erring if fault == "bucket erring" else [self._chance.choice(errors)]
        chance, dealt = random.Random(self._chance.random()), self._server.faults_dealt
        self._server.fault = lambda request: chance.choice(answers)
        sweep.until(lambda: self._server.faults_dealt >= dealt + 12)
        self._server.fault = lambda request: None


def _last_checkpoint(run_id: str) -> str:
    return f"checkpoints/{run_id}/{STEPS:010d}.ckpt"


def _stop_command(sweep: Command, fault: str) -> None:
    number = signal.Signals[fault.split()[0]]
    others = sweep.descendants() if fault.endswith("every process") else []
    (os.killpg if fault.endswith("group") else os.kill)(sweep.process.pid, number)
    for process in others:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
    # A signal that comes before Python has set its handlers ends the process directly.
    assert sweep.wait() in (-number, 128 + number), sweep.output


def disturb(chaos: Chaos, command: list[object], count: int) -> None:
    faults = collections.deque(itertools.islice(chaos.faults(), count))
    while faults:
        with Command(*command, env=os.environ | {HANG_SECONDS: "15"}) as sweep:
            while faults and sweep.process.returncode is None:
                chaos.strike(sweep, fault := faults.popleft())
                chaos.check_store()
                steps = sum(chaos.saved_steps().values())
                print(f"{count - len(faults):>3} {fault:<25}{steps:>9,} steps stored", flush=True)
            sweep.process.terminate()
            sweep.wait()
            assert "\nFailed " not in sweep.output, sweep.output


def finish(command: list[object]) -> None:
    with Command(*command) as sweep:
        assert sweep.process.wait() == 0, sweep.output


def main(count: int, seed: int, kind: str, folder: Path) -> None:
    file, straight = write_tiny(folder), folder / "straight"

    def command(out: object, draws: int) -> list[object]:
        return [file, "--out", out, *ONE_WORKER, *SCHEDULE, *sets(f"search.draws={draws}")]

    os.environ.update(CREDENTIALS)
    with BucketServer() as server:
        chaos = Chaos(server, kind, folder, seed)
        # More runs than the faults will last for. Only those that were begun are finished.
        disturb(chaos, command(chaos.store.location, 10 + count), count)
        begun, rows = chaos.saved_steps(), chaos.store.read_runs().to_pylist()
        draws = 2 + max((row["draw"] for row in rows if row["run_id"] in begun), default=0)
        finish(command(chaos.store.location, draws))
        chaos.check_store()
        disturbed = chaos.as_folder()
    finish(command(straight, draws))

    if found := differences(disturbed, straight):
        sys.exit(f"The disturbed sweep differs from the other in {', '.join(found)}.")
    print(
        f"After {count} faults and {server.faults_dealt} failed requests, the tables and final "
        f"checkpoints of {len(runs(straight))} runs are identical."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", "--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--store", choices=["gs", "s3", "folder"], default="gs")
    parser.add_argument("--folder", type=Path, help="keep the results here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.faults, arguments.seed, arguments.store, arguments.folder or Path(scratch))
