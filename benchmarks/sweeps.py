"""Whole commands, each from an empty compilation cache.

python -m benchmarks.sweeps [baseline] [scaling] [full] [--draws N]
python -m benchmarks.sweeps --beside CHECKOUT [--draws N]
"""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.commands import Command, sets, write_tiny
from tests.shared_files import ROOT


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the driver's peak
    remarks: str

    def __str__(self) -> str:
        return f"{self.seconds:,.0f} s, driver {self.megabytes:,.0f} MB; {self.remarks}"


def timed(*arguments: object, module: str = "orchestrator.sweep", checkout: Path = ROOT) -> Cost:
    began, peak = time.monotonic(), 0
    with (
        tempfile.TemporaryDirectory() as cache,
        Command(
            *arguments,
            module=module,
            cwd=checkout,
            prefix=["env", f"PYTHONPATH={checkout}", f"ICL_SWEEP_CACHE={cache}"],
        ) as command,
    ):
        while command.process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, psutil.Process(command.process.pid).memory_info().rss)
            time.sleep(0.2)
        if command.wait():
            raise RuntimeError(command.output)
        lines = command.output.splitlines()
    remarks = (" ".join(line.split()) for line in lines if line.startswith(("Workers", "Estimate")))
    return Cost(time.monotonic() - began, peak / 1e6, "; ".join(remarks))


def baseline(folder: Path, draws: int) -> None:
    print(f"Laptop arch_compare with {draws} draws")
    ours = timed("arch_compare", "--out", folder / "ours", *sets(f"search.draws={draws}"))
    print(f"  ours      {ours}")
    theirs = timed(draws, folder / "baseline", module="benchmarks.baseline_sweep")
    print(f"  baseline  {theirs}\n  ratio     {theirs.seconds / ours.seconds:.2f}x")


def beside(folder: Path, draws: int, other: Path) -> None:
    print(f"Laptop arch_compare with {draws} draws")
    for name, checkout in {"ours": ROOT, "theirs": other.resolve()}.items():
        options = ["--out", folder / name, *sets(f"search.draws={draws}")]
        print(f"  {name:<9} {timed('arch_compare', *options, checkout=checkout)}", flush=True)


def scaling(folder: Path, draws: int) -> None:
    print("Short runs")
    costs = []
    for runs in (90, 900):
        options = ["--out", folder / str(runs), *sets(f"search.draws={runs}")]
        costs.append(timed(write_tiny(folder), *options))
        print(f"  {runs:<9} {costs[-1]}")
    few, many = costs
    time_ratio, memory_ratio = many.seconds / few.seconds, many.megabytes / few.megabytes
    print(f"  ratio     {time_ratio:.2f}x the time, {memory_ratio:.2f}x the memory")


def full(folder: Path, draws: int) -> None:
    print("The full laptop arch_compare")
    print(f"  estimate  {timed('arch_compare', '--out', folder / 'full', '--estimate')}")
    print(f"  run       {timed('arch_compare', '--out', folder / 'full')}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (baseline, scaling, full)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts), help="by default, all")
    parser.add_argument("--draws", type=int, default=5, help="for the comparisons")
    parser.add_argument("--beside", type=Path, help="another checkout to compare with")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.beside:
            beside(Path(scratch), options.draws, options.beside)
        for name in options.parts or ([] if options.beside else parts):
            parts[name](Path(scratch), options.draws)
