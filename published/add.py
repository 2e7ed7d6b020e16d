"""`python -m published.add OUT NAME` copies a finished store to published/NAME.

A published store is small enough to commit, and no command changes it.
"""

import shutil
import sys
from pathlib import Path

import typer

from analysis.store import layout
from analysis.store.files import Store
from analysis.store.results import load
from analysis.store.status import has_ended
from published import FOLDER
from search_spaces.errors import InputError

# The samples are left out because they hold the data's own images.
_LEFT_OUT = (layout.CHECKPOINTS, layout.STARTS, layout.SAMPLES, layout.REPORT, "export", ".*")
_NOTICE = (
    "No command changes a store that holds this file. To grow a copy, delete the file there.\n"
)


def publish(store: Store, target: Path) -> None:
    """Copies a local store whose runs have all ended, in the place of any that was published."""
    if unfinished := sum(not has_ended(run) for run in load(store.location).runs.to_pylist()):
        raise InputError(
            f"{store.location}: {unfinished:,} of its runs have not ended. "
            f"Carry on with: {store.carry_on_command}"
        )
    if target.resolve() == Path(store.location).resolve():
        raise InputError(f"{target}: is the store itself. Give another name.")
    if target.exists():
        if not (target / layout.PUBLISHED).exists():
            raise InputError(f"{target}: exists, and is no published store. Give another name.")
        shutil.rmtree(target)
    shutil.copytree(store.location, target, ignore=shutil.ignore_patterns(*_LEFT_OUT))
    (target / layout.PUBLISHED).write_text(_NOTICE)


def add(out: str, name: str) -> None:
    try:
        publish(Store.at(out), FOLDER / name)
    except InputError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    typer.run(add)
