"""Making again the files that a store has lost, where that takes no training."""

import contextlib
from collections.abc import Sequence

from analysis.store import layout
from analysis.store.files import Store
from analysis.store.layout import RunRow
from analysis.store.lock import Writer
from analysis.store.missing import lacking_baselines, unknown_stretches
from analysis.store.run_tables import read_file, runs_with_files
from analysis.store.status import has_trained
from orchestrator.driver import own_code
from orchestrator.driver.parents import copy_parents
from orchestrator.driver.planning import Plan
from search_spaces.errors import InputError
from trainers.tasks import task_of


class LostFiles:
    """Those of runs that have trained. Workers write the others'."""

    def __init__(self, plan: Plan, store: Store, rows: Sequence[RunRow]) -> None:
        self._plan, run_of, trained = plan, plan.manifest.run_of, list(filter(has_trained, rows))
        self._is_restored = False
        self.runs_table = store.has_lost_runs()  # which the ledger writes
        lacking = lacking_baselines(store, plan.manifest, rows)
        self.baselines = [run_of(each[0]) for each in lacking if any(map(has_trained, each))]
        has_samples = layout.SAMPLES in store.names() or _were_all_copied(store, trained)
        self.samples = [] if has_samples else [run_of(rows[0])]
        self.stretches = unknown_stretches(rows, runs_with_files(store, layout.STRETCHES))
        copied = set(store.names_from_root(layout.STARTS))
        children = (run_of(row) for row in trained if row["start_run"])
        by_start = {layout.start_file(run.parent.digest): run for run in children if run.parent}
        self.starts = {name: run for name, run in by_start.items() if name not in copied}

    def restore(self, writer: Writer) -> None:
        if self._is_restored:
            return
        self._describe_problems(writer)
        for row in self.stretches:
            writer.write_rows(layout.stretches_file(row["run_id"]), [row], layout.STRETCHES_SCHEMA)
        for run in self.starts.values():
            with contextlib.suppress(InputError, OSError):  # only training needs it, and says so
                copy_parents(writer, [run], self._plan.parent_stores)
        self._is_restored = True

    def _describe_problems(self, writer: Writer) -> None:
        if not (self.samples or self.baselines):
            return  # and the driver is spared JAX
        with own_code.running(self._plan.code, self._plan.sweep.file):
            from orchestrator.worker.run_files import store_baselines, store_samples
            from trainers.problem import Problem

            for runs, store in ((self.samples, store_samples), (self.baselines, store_baselines)):
                for run in runs:
                    task = task_of(run.settings, self._plan.data.for_training([run.settings]))
                    store(writer, run, Problem.build(task, self._plan.sweep.schedule))


def _were_all_copied(store: Store, runs: Sequence[RunRow]) -> bool:
    """Then no worker has made samples, and the store that they came from may have had none."""
    records = (read_file(store, layout.stretches_file(run["run_id"])) for run in runs)
    return all(len(each) and not each["copied_from"].null_count for each in records)
