"""The exact commands that add to a store's evidence."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from analysis.stats.scored_runs import all_runs, in_order
from analysis.stats.stage_seeds import Need, needs
from analysis.store.files import SWEEP_COMMAND, from_command
from analysis.store.results import Results
from search_spaces.addresses import without_options
from search_spaces.files.loading import steps_in_file
from search_spaces.settings.constraints import DECAY
from search_spaces.settings.schedule import MAX_STEPS
from search_spaces.settings.sweep import CONDITION, GRID, as_typed

ENOUGH_SEEDS = 3
LONGER = 4  # times as many steps, or sequences, as there were
_RATE = "optimizer.max_lr"
_MOST_SEQUENCES = 250_000


class Commands:
    """Each is for a shell. One that a store would refuse goes to a new folder."""

    def __init__(self, results: Results) -> None:
        self._results, self._sweep = results, results.manifest.sweep
        self._store = results.location or "STORE"

    def status(self) -> str:
        return shlex.join(["icl-sweep", "status", self._store])

    def carry_on(self) -> str:
        return self._extend("finished")

    def confirm(self) -> str:
        return self._extend("confirmed", "--confirm", str(len(self._sweep.confirming_seeds)))

    def repeat(self) -> str:
        return from_command(self._store, "--out", "NEW")

    def more_seeds(self, count: int = ENOUGH_SEEDS) -> str:
        sweep = self._sweep
        if sweep.search and sweep.sampler.seed_per_draw:
            return self.more_draws(max(count, sweep.search.draws))
        if sweep.search and (not sweep.start or sweep.start.run):
            return self._extend("confirmed", "--confirm", str(max(count, sweep.search.confirm)))
        count = max(count, sweep.seeds)
        earlier = map(_adding_seeds, needs(self._results, count))
        return " && ".join([*earlier, self._extend("more-seeds", *_set("seeds", count))])

    def more_draws(self, count: int) -> str:
        return self._extend("more-draws", *_set("search.draws", count))

    def more_steps(self, steps: int) -> str | None:
        steps, sweep = min(steps, MAX_STEPS), self._sweep
        if not self.rate_ends_before(steps):
            return self._extend("longer", *_set("steps", steps))
        if DECAY in (*sweep.varied_keys, *sweep.condition_keys, *sweep.searched_keys):
            return None
        return self._afresh("longer", *_set("steps", steps), *_set(DECAY, steps))

    def rate_ends_before(self, step: int) -> bool:
        """Whether a cosine schedule would leave some run's last steps with a rate of zero."""
        rows = (run.row for run in all_runs(self._results))
        return any(row["optimizer.schedule"] == "cosine" and row[DECAY] < step for row in rows)

    def more_sequences(self) -> str | None:
        now = self._sweep.schedule.eval_sequences
        more = _set("eval_sequences", LONGER * now)
        return self._afresh("more-sequences", *more) if now <= _MOST_SEQUENCES else None

    def lower_rate(self) -> str | None:
        """A tenth of the lowest that diverged. None if one rate would take the place of the
        several that the sweep is about."""
        sweep = self._sweep
        rates = [run.row[_RATE] for run in all_runs(self._results) if run.diverged]
        if not rates or _RATE in (*sweep.varied_keys, *sweep.condition_keys, sweep.threshold_key):
            return None
        return self._afresh("lower-rate", *_set(_RATE, float(f"{min(rates) / 10:.2g}")))

    def with_values(self, lacking: Mapping[str, Sequence[Any]]) -> str | None:
        """With these values too, and every combination of those that it has."""
        sweep = self._sweep
        if not {CONDITION, *sweep.condition_keys}.isdisjoint(lacking):
            # Only the sweep's file knows the conditions that the store does not hold.
            out = self._beside("whole") if self._results.published else self._store
            whole = self._from_file(sweep.scale, out, without=[CONDITION, *lacking])
            return whole if CONDITION in sweep.overrides else None
        if not lacking and not sweep.grid:
            return None
        lacking = lacking or {next(iter(sweep.grid)): []}
        grid = {key: in_order([*sweep.values_of(key), *lacking[key]]) for key in lacking}
        return self._extend(
            "whole", *(word for key in grid for word in _set(GRID + key, grid[key]))
        )

    def with_probes(self, probes: Sequence[str], at_the_end: bool) -> str:
        """Only the last weights are sure to be kept, and a published store has none."""
        if at_the_end and not self._results.published:
            options = (word for probe in probes for word in ("--probe", probe))
            return shlex.join(["icl-sweep", "evaluate", self._store, *options])
        return self._afresh("probed", *_set("probes", [*self._sweep.schedule.probes, *probes]))

    def at_scale(self, scale: str) -> str | None:
        """None if the file's own `steps` would hold there too, and train no further."""
        if self._sweep.start:  # whose parents are of the old scale
            return None
        steps = steps_in_file(self._file, scale)
        if steps is not None and steps <= self._sweep.schedule.steps:
            return None
        short = ["steps", "eval_every", "eval_sequences", "checkpoint_every"]
        return self._from_file(scale, self._beside(f"at-{scale}-scale"), without=short)

    def _extend(self, purpose: str, *options: str) -> str:
        if self._results.published:
            return self._afresh(purpose, *options, "--reuse", self._store)
        return from_command(self._store, *options)

    def _afresh(self, purpose: str, *options: str) -> str:
        return from_command(self._store, *options, "--out", self._beside(purpose))

    def _beside(self, purpose: str) -> str:
        """A published store's folder, or a bucket, may not be the reader's to write in."""
        if os.path.isabs(self._store) and not self._results.published:
            return f"{self._store}-{purpose}"
        return f"results/{os.path.basename(without_options(self._store))}-{purpose}"

    @property
    def _file(self) -> str:
        file, folder = self._sweep.file, self._sweep.folder
        return os.path.join(folder, os.path.basename(file)) if folder else file

    def _from_file(self, scale: str, out: str, without: Sequence[str]) -> str | None:
        """None if the file has gone, or was not all that the sweep was made of."""
        sweep, file = self._sweep, self._file
        names_code = (re.search(r"\w:\w", typed) for typed in sweep.overrides.values())
        if (sweep.folder and not os.path.isfile(file)) or any(names_code):
            return None
        kept = {k: v for k, v in sweep.overrides.items() if k.removeprefix(GRID) not in without}
        data = ["--data", sweep.source] * sweep.task.reads_data
        sets = (word for key in kept for word in ("--set", f"{key}={kept[key]}"))
        return shlex.join([*SWEEP_COMMAND, file, "--scale", scale, *data, *sets, "--out", out])


def _adding_seeds(need: Need) -> str:
    counts = (word for key, count in need.counts.items() for word in _set(key, count))
    return from_command(need.store, *counts, *_set("keep_checkpoints", need.steps))


def _set(key: str, value: object) -> tuple[str, str]:
    return "--set", f"{key}={as_typed(value)}"
