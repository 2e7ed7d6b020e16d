"""Finding and reading a sweep: a built-in one, a file, or the one that a store holds."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from search_spaces.errors import InputError, suggest
from search_spaces.files.conditions import check_not_left_out, merged
from search_spaces.files.keys import (
    EVAL_LABELS,
    Entry,
    Layer,
    never_chose_labels,
    read_layer,
)
from search_spaces.files.other_tools import refuse_other_syntax
from search_spaces.files.precedence import SOURCE, Draft
from search_spaces.files.writing import as_document, pins
from search_spaces.files.yaml_text import MAX_BYTES, parse_yaml
from search_spaces.settings.interventions import INTERVENTIONS
from search_spaces.settings.run import WIDTH, is_run_setting
from search_spaces.settings.sweep import (
    GRID,
    SCALES,
    Sweep,
)

_HERE = Path(__file__).parents[1]
_INLINE = "the sweep"  # given as `{key: value}` text, in place of a file in the current folder


def built_in_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted((_HERE / "sweeps").glob("*.yaml"))}


def load_sweep(
    name_or_file: str, scale: str = "laptop", data: str | None = None, sets: Sequence[str] = ()
) -> Sweep:
    """As a new store would have it, if it has no parents."""
    return read_sweep(name_or_file, scale, data, sets).resolve()


def read_sweep(
    name_or_file: str, scale: str = "laptop", data: str | None = None, sets: Sequence[str] = ()
) -> Draft:
    """Imports the user's task and probes, if it names any."""
    scale = scale.lower()
    if scale not in SCALES:
        raise InputError(f"--scale: {scale} is unknown. {suggest(scale, SCALES)}")
    if name_or_file.startswith("{") and not os.path.exists(name_or_file):
        path, origin, document = Path("sweep"), _INLINE, parse_yaml(name_or_file, _INLINE)
    else:
        path, origin = _find(name_or_file), name_or_file
        document = _read_mapping(path, origin)
    refuse_other_syntax(document, origin)
    return Draft(
        document,
        _read_mapping(_HERE / "scales.yaml", "the scales")[scale],
        _with_data(read_assignments(sets), data),
        scale=scale,
        origin=origin,
        path=path,
        is_built_in=origin in built_in_sweeps(),
    )


def steps_in_file(name_or_file: str, scale: str) -> float | None:
    """What the file sets in place of that scale's, if it can be read. It imports nothing."""
    try:
        document = _read_mapping(_find(name_or_file), name_or_file)
        steps = document.get("scales", {}).get(scale, {}).get("steps", document.get("steps"))
    except (InputError, AttributeError):  # it may have been edited since it was run
        return None
    return steps if isinstance(steps, int | float) else None


class Repeat(Draft):
    """A store's sweep, with `--data` and `--set` applied."""

    def __init__(self, stored: Sweep, origin: str, data: str | None, sets: Sequence[str]) -> None:
        given = read_assignments(sets)
        check_not_left_out(stored, given)
        self._stored, self.changed = stored, frozenset(given)  # the keys of --set
        settings = {key.removeprefix(GRID) for key in given}
        kept = {k: v for k, v in stored.overrides.items() if k.removeprefix(GRID) not in settings}
        document = as_document(stored)
        if never_chose_labels(stored):  # so they are as open as they were in its file
            document.pop(EVAL_LABELS, None)
        super().__init__(
            document,
            {},
            _with_data(read_assignments(pins(stored)) | given, data),
            scale=stored.scale,
            origin=origin,
            path=Path(stored.folder or "", "sweep"),
            earlier_overrides=kept,
        )

    def resolve(self, inherited_labels: str | None = None) -> Sweep:
        stored, sweep = self._stored, super().resolve(inherited_labels)
        claims = stored.claims
        if sweep.schedule.eval_labels != stored.schedule.eval_labels:
            claims = [claim.moved(stored.task.icl.probe, sweep.task.icl.probe) for claim in claims]
        kept: dict[str, Any] = {"claims": claims, "file": stored.file, "folder": stored.folder}
        if not sweep.reads_width:  # which is then not written, but is the scale's in the store
            kept["fixed"] = sweep.fixed | {WIDTH: stored.fixed[WIDTH]}
        return sweep.model_copy(update=kept)


def _find(name_or_file: str) -> Path:
    built_in = built_in_sweeps()
    if name_or_file in built_in:
        return built_in[name_or_file]
    path = Path(os.path.expanduser(name_or_file))
    if os.path.exists(path):
        return path
    if path.suffix.lower() in (".yaml", ".yml") or len(path.parts) > 1:
        hint = f", or name the built-in sweep as {path.stem}" if path.stem in built_in else ""
        raise InputError(f"{name_or_file}: no such file. Check the path{hint}.")
    raise InputError(f"{name_or_file}: unknown sweep. {suggest(name_or_file, built_in)}")


def _read_mapping(path: Path, origin: str) -> dict[Any, Any]:
    try:
        with path.open("rb") as file:
            document = parse_yaml(file.read(MAX_BYTES + 1), origin)
    except OSError as error:
        raise InputError(f"{origin}: {error.strerror}. Give a readable sweep file.") from None
    if not isinstance(document, dict):
        raise InputError(f"{origin}: a sweep file holds `key: value` lines, such as `steps: 2500`.")
    return document


def _with_data(overrides: Layer, data: str | None) -> Layer:
    if data is None or SOURCE in overrides:
        return overrides
    return overrides | {SOURCE: Entry(data, "--data")}


def read_assignments(sets: Sequence[str]) -> Layer:
    """Those of `--set`, by their dotted keys."""
    return merged([_read_assignment(each) for each in sets])


def _read_assignment(assignment: str) -> Layer:
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not (key and equals and text):
        raise InputError(f"--set {assignment}: write KEY=VALUE, such as --set model.depth=2.")
    if key == "claims":
        raise InputError("--set claims: claims are stated in the sweep file. Edit a copy of it.")
    value = parse_yaml(text, f"--set {key}", key)
    if is_run_setting(key) and isinstance(value, list) and key != INTERVENTIONS:
        key = GRID + key
    if not (layer := read_layer({key: value}, "--set")):
        raise InputError(
            f"--set {assignment}: sets nothing. To do without `{key}`, remove it from a copy of "
            "the sweep file."
        )
    return layer
