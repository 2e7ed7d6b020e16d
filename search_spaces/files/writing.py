"""From a resolved `Sweep` back to what a sweep file would say."""

import json
import shlex
from collections.abc import Callable
from typing import Any

from search_spaces.files.keys import DATA_KEYS, SEARCH_TYPES
from search_spaces.settings.claims import Claim, Side
from search_spaces.settings.conditions import unread_keys
from search_spaces.settings.coverage import chosen_ranges, chosen_values, imposed_values, left_out
from search_spaces.settings.interventions import INTERVENTIONS
from search_spaces.settings.run import (
    READ_WITH,
    WIDTH,
    is_custom,
    is_model_option,
    is_option,
)
from search_spaces.settings.search import Search
from search_spaces.settings.sweep import CONDITION, CONDITIONS, GRID, SPACE, Sweep, as_typed


def as_document(sweep: Sweep) -> dict[str, Any]:
    """Every setting by its dotted key, so that no scale has a say. Claims are left out."""
    document: dict[str, Any] = {"name": sweep.name, "description": sweep.description}
    document |= {"seeds": sweep.seeds} | sweep.schedule.model_dump(mode="json")
    document |= {"data.source": sweep.source} | sweep.fixed
    if not sweep.reads_width:
        del document[WIDTH]
    if sweep.conditions:
        document[CONDITIONS] = {
            name: {k: v for k, v in settings.items() if k not in unread_keys(sweep, name)}
            for name, settings in sweep.conditions.items()
        }
    document |= {GRID + key: values for key, values in sweep.grid.items()}
    if search := sweep.search:
        unset = Search(space={}, probe=sweep.task.picking.probe).model_dump()
        document["search.draws"] = search.draws
        for name, value in search.model_dump(mode="json").items():
            if f"search.{name}" in SEARCH_TYPES and value != unset[name]:
                document[f"search.{name}"] = value
        for key, span in search.space.items():
            document[SPACE + key] = {span.kind: [span.low, span.high]}
    if start := sweep.start:
        given = start.model_dump(exclude={"parents"}, exclude_none=True)
        document |= {f"start.{name}": value for name, value in given.items()}
    if sweep.task.reads_data:
        return document
    return {key: value for key, value in document.items() if not key.startswith(DATA_KEYS)}


def pins(sweep: Sweep) -> list[str]:
    """What only `--set` can say: that a searched key is drawn, and then fixed."""
    pinned = sweep.search.pinned if sweep.search else {}
    return [f"{k}={_as_yaml(v) if is_option(k) else as_typed(v)}" for k, v in pinned.items()]


def as_file(sweep: Sweep, name: str) -> str:
    document = as_document(sweep)
    if not any(map(is_custom, sweep.values_of("model.arch"))):
        document = {k: v for k, v in document.items() if not is_model_option(k.removeprefix(GRID))}
    for key, (other, value) in READ_WITH.items():  # which --set may have left without a reader
        if value not in sweep.values_of(other):
            document = {k: v for k, v in document.items() if k.removeprefix(GRID) != key}
    architectures = sweep.values_of("model.arch")
    for key, values in sweep.grid.items():  # or without the architecture that reads it
        if GRID + key in document and all(sweep.trains_once(arch, key) for arch in architectures):
            document[GRID + key] = sweep.use_by(architectures[0]).unread.get(key, values)[:1]
    command = ["icl-sweep", "run", name, "--scale", sweep.scale]
    command += [word for pin in pins(sweep) for word in ("--set", pin)]
    lines = [f"# {shlex.join(command)}"]
    lines += [
        f"# For {arch}, null in {key} left the field at its default. Unless that is None, write it."
        for arch in filter(is_custom, architectures)
        for key in filter(is_model_option, sweep.setting_keys())
        if None in sweep.written(key)
        and not (key in sweep.use_by(arch).nulls or sweep.never_reads(arch, key))
    ]
    own = (probe.code for probe in sweep.task.own_probes.values())
    lines += [
        f"# icl-sweep evaluate OUT --probe {_as_yaml(code)[1:-1]}"
        for code in own
        if code not in sweep.schedule.probes
    ]
    conditions = {name: _spelled(each) for name, each in document.pop(CONDITIONS, {}).items()}
    lines += [f"{key}: {_as_yaml(value)}" for key, value in _spelled(document).items()]
    lines += [f"{CONDITIONS}:"] * bool(conditions)
    lines += [f"  {_as_yaml(name)}: {_as_yaml(each)}" for name, each in conditions.items()]
    if claims := list(filter(None, (_claim_as_document(claim, sweep) for claim in sweep.claims))):
        lines += ["claims:", *(f"  - {_as_yaml(claim)}" for claim in claims)]
    return "\n".join(lines) + "\n"


def _spelled(settings: dict[str, Any]) -> dict[str, Any]:
    """With interventions as lists, which are easier to edit than their text."""
    readers: dict[str, Callable[[Any], Any]] = {
        INTERVENTIONS: json.loads,
        GRID + INTERVENTIONS: lambda texts: list(map(json.loads, texts)),
    }
    return {key: readers[key](each) if key in readers else each for key, each in settings.items()}


def _as_yaml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # which is YAML too, and keeps text as text


def _claim_as_document(claim: Claim, sweep: Sweep) -> dict[str, Any] | None:
    """A file may name only cells that it has. None if the claim is about none of them."""

    def allowed(key: str) -> list[Any]:
        if key == CONDITION:
            return list(sweep.conditions)
        return [] if key in sweep.condition_keys else sweep.values_of(key)

    def side(of: Side) -> dict[str, Any]:
        held = {
            key: [each for each in values if each in allowed(key)]
            for key, values in of.where.items()
        }
        by_default = not claim.names_probe and of.probe == claim.of.probe == sweep.task.icl.probe
        return of.model_dump(exclude={"where", "probe"} if by_default else {"where"}) | held

    sides = [side(each) for each in claim.sides]
    if any([] in each.values() for each in sides):
        return None
    if not sweep.has_clamps and any(each.clamped is not None for each in claim.sides):
        return None
    against = sides[1] if claim.against else "chance"
    limits = claim.model_dump(include={"margin", "step"}, exclude_none=True)
    return {"says": _narrowed_words(claim, sweep), "of": sides[0], claim.relation: against} | limits


def _narrowed_words(claim: Claim, sweep: Sweep) -> str:
    """The file will not show what `--set` left out, so the claim has to say it."""
    only = chosen_values(sweep, claim) | imposed_values(sweep)
    parts = [
        f"{word} {key}={as_typed(values)}"
        for word, found in {"only": only, "without": left_out(sweep, claim)}.items()
        for key, values in found.items()
    ]
    if sweep.search:
        searched = {key: sweep.search.space[key] for key in chosen_ranges(sweep)}
        parts += [f"only {key}={as_typed(span)}" for key, span in searched.items()]
    return claim.says + f" ({'; '.join(parts)})" * bool(parts)
