"""What the layers of a sweep make of its `conditions`, and which of them it trains."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from search_spaces.errors import InputError, suggest
from search_spaces.files.keys import Entry, Layer
from search_spaces.settings.sweep import CONDITION, CONDITIONS, GRID, SPACE, Conditions, Sweep


def merged(layers: Sequence[Layer]) -> Layer:
    """A later layer's value wins. Conditions merge by name, and then by key."""
    found = {key: entry for layer in layers for key, entry in layer.items()}
    conditions = Conditions()
    for name, settings in (each for layer in layers for each in _written(layer).items()):
        conditions[name] = conditions.get(name, {}) | settings
    if CONDITIONS in found:
        found[CONDITIONS] = Entry(conditions, found[CONDITIONS].origin)
    return found


def as_layers(layers: Sequence[Layer]) -> list[Layer]:
    """Each condition of these layers as one of its own, for the checks that all settings get."""
    return [
        {
            key: Entry(value, f"{layer[CONDITIONS].origin}, {CONDITIONS}.{name}")
            for key, value in settings.items()
        }
        for layer in layers
        for name, settings in _written(layer).items()
    ]


def names_in(layers: Sequence[Layer]) -> list[str]:
    return [name for layer in layers for name in _written(layer)]


def chosen_conditions(layer: Layer, overrides: Layer) -> Conditions:
    """Of the merged `layer`. A setting that `--set` gives holds in all of them."""
    written, pinned = _written(layer), {key.removeprefix(GRID) for key in overrides}
    names = layer[CONDITION].value if CONDITION in layer else list(written)
    for name in (name for name in names if name not in written):
        hint = suggest(name, written) if written else "The sweep has no conditions."
        raise InputError(f"{layer[CONDITION].origin}: {CONDITION}: {name} is unknown. {hint}")
    conditions = {
        name: {key: value for key, value in written[name].items() if key not in pinned}
        for name in names
    }
    for name, settings in conditions.items():
        _check_unswept(f"{layer[CONDITIONS].origin}: {CONDITIONS}.{name}", settings, layer)
    return conditions


def check_only_adds(earlier: Layer, overrides: Layer) -> None:
    """Claims and figures go by a condition's name, which has to stand for the file's settings."""
    for name, given in _written(overrides).items():
        settings = _written(earlier).get(name)
        if settings is not None and (settings | given != settings or (settings and not given)):
            raise InputError(
                f"--set {CONDITIONS}.{name}: the sweep has this condition, and its name stands for "
                "its settings. Add the new settings under another name, or edit a copy of the file."
            )


def check_not_left_out(stored: Sweep, overrides: Layer) -> None:
    """A store does not know the settings of a condition that it has no run of."""
    named = (side.where.get(CONDITION, ()) for claim in stored.claims for side in claim.sides)
    left_out = {name for names in named for name in names} - stored.conditions.keys()
    for name in sorted(left_out.intersection(_written(overrides))):
        raise InputError(
            f"--set {CONDITIONS}.{name}: a claim names this condition, whose settings are in "
            f"{stored.file}. Run that file to add it, or give these settings another name."
        )


def _check_unswept(place: str, settings: Mapping[str, Any], keys: Collection[str]) -> None:
    for key in settings:
        for prefix in (prefix for prefix in (GRID, SPACE) if prefix + key in keys):
            raise InputError(f"{place}: {key} is in {prefix.rstrip('.')} too. Keep it in one.")


def _written(layer: Layer) -> Conditions:
    return dict(layer[CONDITIONS].value) if CONDITIONS in layer else {}
