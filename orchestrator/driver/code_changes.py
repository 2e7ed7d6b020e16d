"""A user's modules against the text that trained a store's runs."""

import difflib
import shlex
from collections.abc import Mapping
from pathlib import Path

from analysis.store.files import Store
from analysis.store.manifest import Manifest
from search_spaces.errors import InputError

_SHOWN_LINES = 80


def replaced_files(stored: Mapping[str, str], now: Mapping[str, str]) -> dict[str, str]:
    """The stored text of each file that has changed."""
    return {name: text for name, text in stored.items() if now.get(name, text) != text}


def refusal(store: Store, replaced: Mapping[str, str], now: Mapping[str, str]) -> InputError:
    lines = [
        line
        for name, text in replaced.items()
        for line in difflib.unified_diff(
            text.split("\n"),
            now[name].split("\n"),
            f"{name}, as stored",
            f"{name}, now",
            lineterm="",
        )
    ]
    if len(lines) > _SHOWN_LINES:
        lines[_SHOWN_LINES:] = [f"... and {len(lines) - _SHOWN_LINES:,} more lines"]
    diff = "".join(f"\n  {line}" for line in lines)
    return InputError(
        f"{', '.join(replaced)} has changed since it trained the runs in {store.location}:{diff}\n"
        "If that changes no result, add --accept-code. If it does, give a new folder with --out. "
        f"For the old text, run with --from {shlex.quote(store.location)} --write-files FOLDER."
    )


def edit_warnings(manifest: Manifest, edits: Mapping[str, Path], accepted: bool) -> list[str]:
    """For `--from`, which has the store's copy to run as well as the user's."""
    if accepted and not edits and not manifest.installed_sources:
        folders = " or ".join(filter(None, [manifest.sweep.folder, "the current folder"]))
        return [f"--accept-code: no module of the sweep is edited in {folders}, so none is taken."]
    fate = (
        "and is run and stored in its place."
        if accepted
        else "which is what runs. If the edit changes no result, add --accept-code to take it."
    )
    return [f"{file} differs from the store's copy, {fate}" for file in edits.values()]
