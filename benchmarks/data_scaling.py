"""Time and memory of reading each kind of data set, at a usual size and at ten times that.

From the checkout: python -m benchmarks.data_scaling [--rows N] [--images N]

Each reading has a process of its own and an empty cache. Memory is its peak, less what the
process held after reading a tiny data set of the same kind.
"""

import argparse
import multiprocessing
import os
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from PIL import Image

from trainers.tasks.few_shot.sources.loading import open_source

EACH, FEATURES, SIDE = 20, 64, 28


def labelled(count: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    random, labels = np.random.default_rng(0), np.arange(count) % (count // EACH)
    centres = random.standard_normal((count // EACH, width), np.float32)
    return centres[labels] + 0.3 * random.standard_normal((count, width), np.float32), labels


def write_rows(folder: Path, count: int) -> list[Path]:
    x, y = labelled(count, FEATURES)
    cut = count * 4 // 5
    np.savez(folder / "rows.npz", X_train=x[:cut], y_train=y[:cut], X_test=x[cut:], y_test=y[cut:])
    columns = {"id": np.arange(count), "label": y}
    features = {f"f{index}": column for index, column in enumerate(x.T)}
    pyarrow.csv.write_csv(pa.table(columns | features), folder / "rows.csv")
    lists = pa.FixedSizeListArray.from_arrays(x.ravel(), FEATURES)
    pq.write_table(pa.table(columns | {"embedding": lists}), folder / "rows.parquet")
    return [folder / f"rows.{suffix}" for suffix in ("npz", "csv", "parquet")]


def write_images(folder: Path, count: int) -> list[Path]:
    x, y = labelled(count, 49)
    pictures = np.uint8(np.clip(128 + 40 * x, 0, 255)).reshape(count, 7, 7)
    pictures = pictures.repeat(SIDE // 7, axis=1).repeat(SIDE // 7, axis=2)
    for index, (picture, label) in enumerate(zip(pictures, y, strict=True)):
        place = folder / f"images/group{label // 5}/class{label}"
        place.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(place / f"{index}.png", compress_level=1)
    shutil.make_archive(str(folder / "images"), "zip", folder / "images")
    np.savez(folder / "images.npz", X=pictures, y=y)
    return [folder / name for name in ("images", "images.zip", "images.npz")]


def peak_megabytes() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # Linux's ru_maxrss starts at the parent's size.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def measure(tiny: Path, path: Path) -> tuple[float, float]:
    """CPU seconds and megabytes."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["ICL_SWEEP_CACHE"] = cache
        open_source(str(tiny))
        seconds, megabytes = time.process_time(), peak_megabytes()
        open_source(str(path))
        return time.process_time() - seconds, peak_megabytes() - megabytes


def main(scratch: Path, rows: int, images: int) -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads would count as CPU time
    spawn = multiprocessing.get_context("spawn")
    for write, usual in (write_rows, rows), (write_images, images):
        sizes = [write(Path(tempfile.mkdtemp(dir=scratch)), n) for n in (100, usual, 10 * usual)]
        for tiny, *paths in zip(*sizes, strict=True):
            with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
                (short, small), (long, large) = pool.map(measure, [tiny] * 2, paths)
            print(
                f"{tiny.name:<13} {usual:>7,}: {short:5.2f} s {small:4.0f} MB   "
                f"{10 * usual:>9,}: {long:5.2f} s {large:5.0f} MB   "
                f"{long / short:4.1f}× the time, {large / small:4.1f}× the memory",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=40_000)
    parser.add_argument("--images", type=int, default=2_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), options.rows, options.images)
