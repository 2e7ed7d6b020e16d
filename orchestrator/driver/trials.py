"""trials.parquet: which runs were handed out together.

How runs are packed depends on how many are left, and a pack decides its runs' rounding. So packs
are stored before they train, and a later job or command hands out what is left of them.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from analysis.store.layout import TRIALS, TRIALS_SCHEMA, RunRow
from analysis.store.lock import Writer
from analysis.store.status import awaits_training
from orchestrator.worker.job import Assignment

Packs = Sequence[Sequence[Assignment]]


class Trials:
    """For one job. `asked` is its `--runs-per-trial`, and `slots` how many trials run at once."""

    def __init__(self, writer: Writer, asked: int | None, slots: int) -> None:
        self._writer, self._asked, self._slots = writer, asked, slots
        self._stored = writer.store.read_rows(TRIALS)
        self._rows = {row["run_id"]: row for row in self._stored}

    def has(self, member: Assignment) -> bool:
        """Whether it was handed out before, with the same steps and option."""
        row = self._rows.get(member.run.run_id, {})
        return (row.get("steps"), row.get("runs_per_trial")) == (member.steps, self._asked)

    def unfinished(
        self, due: Iterable[Assignment], runs: Mapping[str, RunRow], size: int
    ) -> list[list[Assignment]]:
        """What is left of the stored packs that can go on as they were.

        One cannot if some of its runs are now put off, or if more devices than it was made for
        call for packs of a smaller `size`.
        """
        again = {each.run.run_id: each for each in due if self.has(each)}
        waiting: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for run_id, row in self._rows.items():
            if run_id in runs and awaits_training(runs[run_id]):
                waiting[row["trial"]].append(row)
        return [
            [again[row["run_id"]] for row in rows]
            for rows in waiting.values()
            if all(row["run_id"] in again for row in rows)
            and (len(rows) <= size or self._slots <= rows[0]["slots"])
        ]

    def save(self, packs: Packs, unfinished: Packs) -> dict[str, str]:
        """Returns the name of each run's trial. The `unfinished` among the packs keep theirs."""
        going_on = {run.run_id for pack in unfinished for run, _ in pack}
        for run_id in going_on:
            row = self._rows[run_id]
            self._rows[run_id] = row | {"slots": max(row["slots"], self._slots)}
        for pack in (pack for pack in packs if pack[0].run.run_id not in going_on):
            shared = {
                "trial": self._name(pack),
                "runs_per_trial": self._asked,
                "slots": self._slots,
            }
            for run, steps in pack:
                self._rows.pop(run.run_id, None)  # rows are in the order of their pack
                self._rows[run.run_id] = {"run_id": run.run_id, "steps": steps, **shared}
        if (rows := list(self._rows.values())) != self._stored:
            self._writer.write_rows(TRIALS, rows, TRIALS_SCHEMA)
        return {run.run_id: self._rows[run.run_id]["trial"] for pack in packs for run, _ in pack}

    def _name(self, pack: Sequence[Assignment]) -> str:
        content = self._asked, [(run.run_id, steps) for run, steps in pack]
        return hashlib.sha256(repr(content).encode()).hexdigest()[:16]
