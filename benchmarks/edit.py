"""From an edited own model to its first stored score.

python -m benchmarks.edit [--edits N] [--beside CHECKOUT]

Each command has run once before the edit, so all that the edit leaves alone is cached.
"""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import pyarrow.parquet as pq

from tests.commands import survivors
from tests.shared_files import ROOT

MODEL = ROOT / "examples/own_architecture/my_models.py"
SWEEP = """
steps: 4
model: {arch: "my_models:GatedConvolution"}
"""


class Variant(NamedTuple):
    checkout: Path
    options: list[str]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # of all its processes, which a busy machine changes far less


def first_score(variant: Variant, folder: Path, edit: int) -> Cost:
    """Each edit gives other compiled code, and trains into a store of its own."""
    folder.mkdir(exist_ok=True)
    (folder / "sweep.yaml").write_text(SWEEP)
    edited = MODEL.read_text().replace("nn.silu(gate)", f"nn.silu({edit + 2} * gate)")
    assert edited != MODEL.read_text()
    (folder / MODEL.name).write_text(edited)
    out, log = folder / f"out{edit}", folder / "log"
    own = {"PYTHONPATH": str(variant.checkout), "ICL_SWEEP_CACHE": str(folder / "cache")}
    command = [sys.executable, "-m", "orchestrator.sweep", "sweep.yaml", "--out", out.name]
    began = time.monotonic()
    with log.open("wb") as output:
        process = psutil.Popen(
            [*command, *variant.options],
            cwd=folder,
            env=os.environ | own,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    while not any(pq.read_metadata(file).num_rows for file in out.glob("metrics/*.parquet")):
        if process.poll() is not None:
            raise RuntimeError(log.read_text())
        time.sleep(0.05)
    seconds, family = time.monotonic() - began, [process, *process.children(recursive=True)]
    cpu_seconds = 0.0
    for member in family:
        with contextlib.suppress(psutil.Error):
            cpu_seconds += sum(member.cpu_times()[:4])  # with those of its ended children
    process.kill()  # the report is no part of this
    process.wait()
    survivors(family)
    shutil.rmtree(out, ignore_errors=True)
    return Cost(seconds, cpu_seconds)


def main(edits: int, beside: Path | None) -> None:
    other = beside.resolve() if beside else ROOT
    variants = {
        "--local": Variant(ROOT, ["--local"]),
        f"Ray, {other.name}": Variant(other, []),
        f"Ray, {other.name}, --no-dashboard": Variant(other, ["--no-dashboard"]),
    }
    costs: dict[str, list[Cost]] = {name: [] for name in variants}
    with tempfile.TemporaryDirectory() as scratch:
        for edit in range(edits + 1):  # in turns, so that a change of load falls on all alike
            for index, (name, variant) in enumerate(variants.items()):
                costs[name].append(first_score(variant, Path(scratch, str(index)), edit))
    medians = {
        name: Cost(*map(statistics.median, zip(*edited, strict=True)))
        for name, (_, *edited) in costs.items()
    }
    print(f"From an edit to the first score, the median of {edits}")
    for name, (seconds, cpu_seconds) in medians.items():
        local = medians["--local"]
        print(
            f"  {name:<36}{seconds:6.1f} s ({seconds / local.seconds:.1f}x)"
            f"{cpu_seconds:7.1f} CPU-s ({cpu_seconds / local.cpu_seconds:.1f}x)"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edits", type=int, default=3)
    parser.add_argument("--beside", type=Path, help="whose Ray to time; by default this one's")
    options = parser.parse_args()
    main(options.edits, options.beside)
