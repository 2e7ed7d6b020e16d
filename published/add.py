"""`python -m published.add OUT NAME` copies a finished store or scorecard to published/NAME.

A published store is small enough to commit, and no command changes it.
"""

import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import typer

from analysis.stats.confirmation import is_complete
from analysis.stats.scorecard import load_scorecard
from analysis.stats.scored_runs import cells_of
from analysis.store import layout
from analysis.store.files import Store
from analysis.store.manifest import Manifest
from analysis.store.results import load
from analysis.store.scorecard import each_test, read_card
from analysis.store.status import has_ended
from published import BASELINES, FOLDER
from search_spaces.errors import InputError
from search_spaces.tasks.scorecard import TESTS

# The samples are left out because they hold the data's own images.
_LEFT_OUT = (layout.CHECKPOINTS, layout.STARTS, layout.SAMPLES, layout.REPORT, "export", ".*")
_NOTICE = (
    "No command changes a store that holds this file. To grow a copy, delete the file there.\n"
)


def publish(store: Store, target: Path) -> None:
    """Copies a local store whose runs have all ended, in the place of any that was published.
    Of a scorecard's folder, that is each test's store."""
    is_scorecard = read_card(store) is not None
    for each in [test.store for test in each_test(store)] if is_scorecard else [store]:
        _check_has_ended(each)
    if is_scorecard:
        _check_scorecard(store, target)
    if target.resolve() == Path(store.location).resolve():
        raise InputError(f"{target}: is the store itself. Give another name.")
    if target.exists():
        if not (target / layout.PUBLISHED).exists():
            raise InputError(f"{target}: exists, and is no published store. Give another name.")
        shutil.rmtree(target)
    shutil.copytree(store.location, target, ignore=shutil.ignore_patterns(*_LEFT_OUT))
    for folder in [target, *(target / name for name in TESTS if is_scorecard)]:
        _forget_local_paths(folder)
        (folder / layout.PUBLISHED).write_text(_NOTICE)


def _forget_local_paths(folder: Path) -> None:
    """Where the user's modules were, and the stores that runs were copied from. The manifest has
    the modules' text, and a copied run keeps its store's name."""
    if (file := folder / layout.MANIFEST).exists():
        manifest = Manifest.from_bytes(file.read_bytes())
        if manifest.sweep.folder:
            sweep = manifest.sweep.model_copy(update={"folder": None})
            file.write_bytes(manifest.model_copy(update={"sweep": sweep}).to_bytes())
    for file in (folder / layout.STRETCHES).glob("*.parquet"):
        table = pq.read_table(file)
        rows = table.to_pylist()
        if copied := [row for row in rows if row.get("copied_from")]:
            for row in copied:
                row["copied_from"] = Path(row["copied_from"]).name
            pq.write_table(pa.Table.from_pylist(rows, table.schema), file)


def _check_has_ended(store: Store) -> None:
    if unfinished := sum(not has_ended(run) for run in load(store.location).runs.to_pylist()):
        raise InputError(
            f"{store.location}: {unfinished:,} of its runs have not ended. "
            f"Carry on with: {store.carry_on_command}"
        )


def _check_scorecard(folder: Store, target: Path) -> None:
    """Every wheel carries the baselines' folder, and every scorecard copies from it by scale."""
    scorecard = load_scorecard(folder.location)
    for results in filter(None, (test.results for test in scorecard.tests)):
        if not is_complete(results.manifest.sweep, cells_of(results)):
            raise InputError(f"{results.location}: lacks its fresh seeds. Run its command again.")
    if target.parent.name == BASELINES.name:
        if newcomer := scorecard.card.newcomer:
            raise InputError(
                f"{target}: is for baselines, and this is the scorecard of {newcomer}."
            )
        if (scale := scorecard.sweeps[0].scale) != target.name:
            raise InputError(f"{target}: these baselines go to {BASELINES.name}/{scale}.")


def add(out: str, name: str) -> None:
    try:
        publish(Store.at(out), FOLDER / name)
    except InputError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    typer.run(add)
