"""Stores that stand behind a printed result: small enough to commit, and changed by no command."""

import shutil
from pathlib import Path

from analysis.store import layout
from analysis.store.files import Store
from analysis.store.results import load
from analysis.store.status import has_ended
from search_spaces.errors import InputError

# The samples are left out because they hold the data's own images.
_LEFT_OUT = (layout.CHECKPOINTS, layout.STARTS, layout.SAMPLES, layout.REPORT, "export", ".*")
_NOTICE = (
    "No command changes a store that holds this file. To grow a copy, delete the file there.\n"
)


def refuse_if_published(store: Store, advice: str = "") -> None:
    if store.read(layout.PUBLISHED) is not None:
        repeat = f"{store.carry_on_command} --out NEW"
        raise InputError(
            f"{store.location}: is published, and stays as it is. "
            + (advice or f"Train it again with `{repeat}`, or delete {layout.PUBLISHED} in a copy.")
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
