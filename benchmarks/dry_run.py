"""The dry run of the example task and architecture: from an empty cache, again, and after an edit.

python -m benchmarks.dry_run [SOURCE ...] [--repeats N]

Each SOURCE is a checkout to measure, by default this one. They take turns, on the same examples.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
EDITS = {
    "own_task": ("my_tasks.py", "nn.Dense(self.symbols)", "2 * nn.Dense(self.symbols)"),
    "own_architecture": ("my_models.py", "nn.silu", "nn.gelu"),
}


def dry_run(source: Path, folder: Path) -> tuple[float, float]:
    """Its CPU seconds, and those on the clock."""
    command = [sys.executable, "-P", "-m", "orchestrator.sweep", "sweep.yaml", "--dry-run"]
    path = os.pathsep.join(filter(None, [str(source), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "ICL_SWEEP_CACHE": str(folder / "cache")}
    before = os.times()
    subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=True)
    _, _, user, system, elapsed = (b - a for a, b in zip(before, os.times(), strict=True))
    return user + system, elapsed


def cases(source: Path, example: str) -> Iterator[tuple[str, tuple[float, float]]]:
    name, old, new = EDITS[example]
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(ROOT / "examples" / example, Path(scratch, example))
        yield "empty cache", dry_run(source, folder)
        yield "nothing changed", dry_run(source, folder)
        text = (folder / name).read_text()
        assert old in text
        (folder / name).write_text(text.replace(old, new))
        yield "after an edit", dry_run(source, folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, default=[ROOT], metavar="SOURCE")
    parser.add_argument("--repeats", type=int, default=1, help="the median is printed")
    options = parser.parse_args()
    for example in EDITS:
        times = defaultdict(list)
        for source in options.sources * options.repeats:
            for case, seconds in cases(source.absolute(), example):
                times[source, case].append(seconds)
        print(example)
        for (source, case), each in times.items():
            cpu, clock = map(statistics.median, zip(*each, strict=True))
            print(f"  {case:<16} {cpu:5.1f} CPU s {clock:6.1f} s  {source}", flush=True)
