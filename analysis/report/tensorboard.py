"""Results as TensorBoard's event files: each run's scores and hyperparameters."""

import contextlib
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensorboardX import RecordWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.summary import hparams

from analysis.stats.clamps import clamps_behind
from analysis.stats.scored_runs import ScoredRun, cells_of
from analysis.stats.summaries import score_column, sweep_columns
from analysis.stats.wording import cell_name
from analysis.store.results import Results
from search_spaces.settings.sweep import CONDITION

# One name for every export, since TensorBoard would draw a second file's points again.
_FILE = "events.out.tfevents.0.icl-sweep"


def export_tensorboard(results: Results, folder: Path) -> None:
    """A folder for each cell, and in it one for each run."""
    sweep = results.manifest.sweep
    for earlier in list(folder.glob(f"*/*/{_FILE}")):  # a grown grid renames its cells
        earlier.unlink()
        with contextlib.suppress(OSError):  # if they hold anything else, they stay
            earlier.parent.rmdir()
            earlier.parent.parent.rmdir()
    folder.mkdir(parents=True, exist_ok=True)
    taken: set[str] = set()
    for cell in cells_of(results):
        name = re.sub(r"[^\w.+-]+", "_", cell_name(sweep.task, cell.settings))
        # Names that differ only in their punctuation or their case would share a folder.
        name = name.strip("._").encode()[:120].decode(errors="ignore") or "cell"
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        for run in cell.all_runs:
            path = folder / name / f"seed{run.row['seed']}_{run.row['run_id']}"
            path.mkdir(parents=True, exist_ok=True)
            keys = ["run_id", "status", "draw", "confirms", "steps", *sweep.setting_keys()]
            keys += [CONDITION] * bool(sweep.conditions)
            settings = sweep_columns(results) | {key: run.row[key] for key in keys}
            with contextlib.closing(RecordWriter(str(path.absolute() / _FILE))) as writer:
                for event in _events(run, settings):
                    writer.write(event.SerializeToString())


def _events(run: ScoredRun, settings: dict[str, Any]) -> Iterator[Event]:
    now = time.time()
    yield Event(wall_time=now, file_version="brain.Event:2")
    # Without a summary of the experiment, TensorBoard gathers its columns from all runs.
    _, start, _ = hparams(settings, {})
    yield Event(wall_time=now, summary=start)
    by_step = defaultdict(list)
    for score, curve in run.curves.items():
        for step, value in zip(curve.steps.tolist(), curve.values.tolist(), strict=True):
            tag = score_column(score) + " (clamped)" * bool(clamps_behind(run, score, step))
            by_step[step].append(Summary.Value(tag=tag, simple_value=value))
    for step, values in sorted(by_step.items()):
        yield Event(wall_time=now, step=step, summary=Summary(value=values))
