"""Kill a sweep at random moments, then compare it bit for bit with one that ran undisturbed.

python -m benchmarks.chaos --kills 20 --seed 0
"""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.commands import Command, metrics, run, saved_steps, sets, survivors, write_tiny

STEPS = 3000
CHECKPOINT_EVERY = 170
SCHEDULE = sets(f"steps={STEPS}", "eval_every=300", f"checkpoint_every={CHECKPOINT_EVERY}")
BLOWS = ("worker", "worker", "worker", "SIGKILL", "SIGKILL", "SIGINT", "SIGTERM")
SHARE_DURING_START = 0.2


def strike(sweep: Command, blow: str, chance: random.Random) -> None:
    if blow == "worker":
        victim = chance.choice(sweep.workers())
        victim.kill()
        return
    processes = sweep.descendants()
    number = signal.Signals[blow]
    (os.killpg if number == signal.SIGINT else os.kill)(sweep.process.pid, number)
    # A signal that comes before Python has set its handlers ends the process directly.
    assert sweep.wait() in (-number, 128 + number), sweep.output
    left = survivors(processes)
    assert not left, f"left behind: {left}"


def wait_for_a_moment(sweep: Command, out: Path, blow: str, chance: random.Random) -> bool:
    """Sleep until a random moment. False if the sweep ends first."""
    if blow != "worker" and chance.random() < SHARE_DURING_START:
        time.sleep(chance.uniform(0, 15))
    else:
        before = saved_steps(out)
        sweep.until(lambda: saved_steps(out) != before or sweep.process.poll() is not None)
        time.sleep(chance.uniform(0, 1.5))
    return sweep.process.poll() is None and (blow != "worker" or bool(sweep.workers()))


def check_store(out: Path, finished: dict[Path, int]) -> None:
    """`finished` remembers when each run's last checkpoint was written."""
    scored = metrics(out) if (out / "metrics").exists() else {}
    saved = saved_steps(out)  # read second, since workers may still be writing
    for run_id, step, _, _ in scored:
        assert step <= saved.get(run_id, 0) + CHECKPOINT_EVERY, "lost over an interval"
    for path in out.glob(f"checkpoints/*/{STEPS:010d}.ckpt"):
        written = path.stat().st_mtime_ns
        assert finished.setdefault(path, written) == written, "a finished run trained again"


def main(kills: int, seed: int, folder: Path) -> None:
    chance = random.Random(seed)
    file, out, straight = write_tiny(folder), folder / "killed", folder / "straight"
    draws, dealt = kills + 2, 0
    finished: dict[Path, int] = {}

    def command(into: Path) -> list[object]:
        return [file, "--out", into, *SCHEDULE, *sets(f"search.draws={draws}")]

    while dealt < kills:
        with Command(*command(out)) as sweep:
            while dealt < kills and sweep.process.poll() is None:
                blow = chance.choice(BLOWS)
                if wait_for_a_moment(sweep, out, blow, chance):
                    strike(sweep, blow, chance)
                    dealt += 1
                    print(f"{dealt:>3} {blow:<8} {sum(saved_steps(out).values()):>9,} steps stored")
                    check_store(out, finished)
            if sweep.wait() == 0 and dealt < kills:
                draws += 8  # it finished early, so give the remaining kills something to hit
    run(*command(out))
    check_store(out, finished)
    run(*command(straight))

    ours, theirs = metrics(out), metrics(straight)
    same_weights = all(
        path.read_bytes() == (straight / path.relative_to(out)).read_bytes() for path in finished
    )
    if ours != theirs or not same_weights or len(finished) != draws:
        sys.exit("The interrupted sweep differs from the undisturbed one.")
    print(
        f"After {dealt} kills, {len(ours):,} metrics and {draws} final checkpoints are identical."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path, help="keep the results here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.kills, arguments.seed, arguments.folder or Path(scratch))
