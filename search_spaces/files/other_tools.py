"""Answering a sweep written for Weights & Biases or Hydra with the same sweep in our syntax."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from search_spaces.errors import InputError, nearest
from search_spaces.files.yaml_text import parse_yaml
from search_spaces.settings.run import RUN_DEFAULTS, is_run_setting
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.sweep import as_typed

_GRID, _SPACE = "grid.", "search.space."
_KEYS = (*RUN_DEFAULTS, *Schedule.model_fields)
_USUAL_NAMES = {
    "learning_rate": "optimizer.max_lr",
    "layers": "model.depth",
    "n_layers": "model.depth",
    "num_layers": "model.depth",
    "n_heads": "model.heads",
    "num_heads": "model.heads",
    "d_model": "model.width",
    "hidden_size": "model.width",
}
_SAMPLERS = {"random": "random", "bayes": "tpe"}
_LONGEST_RANGE = 100

Choice = Any  # a value, a list of them, or a range as `search.space` has it


def refuse_other_syntax(document: Mapping[Any, Any], origin: str) -> None:
    sweeper = _within(_within(document, "hydra"), "sweeper")
    if parameters := _within(document, "parameters"):
        tool, choices = "Weights & Biases'", dict(_wandb_parameters(parameters))
        sampler, draws = _SAMPLERS.get(str(document.get("method"))), document.get("run_cap")
    elif "hydra" in document or "defaults" in document:
        given = _within(sweeper, "params").items()
        tool, choices = "Hydra's", {str(key).lstrip("+"): _hydra(value) for key, value in given}
        sampler, draws = None, sweeper.get("n_trials")
    else:
        return
    search = {"sampler": sampler, "draws": draws}
    lines = _ours(choices or {"model.depth": [2, 12]}, {k: v for k, v in search.items() if v})
    raise InputError(
        f"{origin}: is in {tool} syntax. Ours has plain settings, lists under `grid` and ranges "
        f"under `search.space`, as in:\n\n{lines}"
    )


def our_form(key: str, value: object) -> str | None:
    """How to write the one setting `key`, if `value` sweeps it as either tool would."""
    choice = _wandb(value) if isinstance(value, dict) else _hydra(value)
    if choice is None or choice == value or not is_run_setting(key):
        return None
    section = _section(choice)
    flag = f", or --set '{key}={as_typed(choice)}'" if isinstance(choice, list) else ""
    return f"`{section}{key}: {as_typed(choice)}` in the file{flag}"


def _section(choice: Choice) -> str:
    return _GRID if isinstance(choice, list) else _SPACE if isinstance(choice, dict) else ""


def _within(mapping: Mapping[Any, Any], key: str) -> Mapping[Any, Any]:
    inner = mapping.get(key)
    return inner if isinstance(inner, dict) else {}


def _wandb_parameters(given: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Choice]]:
    for name, spec in given.items():
        if isinstance(spec, dict) and (inner := _within(spec, "parameters")):
            yield from _wandb_parameters(inner, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", _wandb(spec)


def _wandb(spec: object) -> Choice:
    match spec:
        case {"value": value} | {"values": value}:
            return value
        # Without `_values`, the bounds of its log distributions are exponents.
        case {"min": low, "max": high, "distribution": "log_uniform_values"}:
            return {"log_uniform": [low, high]}
        case {"min": low, "max": high, **rest} if "log" not in str(rest.get("distribution")):
            return {"uniform": [low, high]}
    return None


def _hydra(value: object) -> Choice:
    text = re.sub(r"\s", "", value) if isinstance(value, str) else ""
    call = re.fullmatch(r"(?:int\()?(tag\(log,)?(choice|range|interval)\(([^()]*)\)+", text)
    if not call and ("," not in text or "(" in text):
        return None if "(" in text else value
    try:
        listed = parse_yaml(f"[{(call[3] if call else text).replace(',', ', ')}]", "")
        if call and call[2] == "range":
            values = range(*listed)
            return list(values) if len(values) <= _LONGEST_RANGE else None
    except (InputError, TypeError, ValueError, OverflowError):
        return None
    if call and call[2] == "interval":
        return {"log_uniform" if call[1] else "uniform": listed}
    return listed


def _ours(choices: Mapping[str, Choice], search: Mapping[str, Any]) -> str:
    plain, grid, space = list[str](), list[str](), list[str]()
    for theirs, choice in choices.items():
        key = _our_key(theirs)
        if key is None or choice is None:
            lacking = "distribution" if key else "setting"
            plain.append(f"# {theirs}: we have no such {lacking}; see docs/sweeps.md")
        else:
            section = {"": plain, _GRID: grid, _SPACE: space}[_section(choice)]
            section.append(f"{key}: {as_typed(choice)}")
    if grid:
        plain += ["grid:", *(f"  {line}" for line in grid)]
    if space:
        plain += ["search:", *(f"  {key}: {value}" for key, value in search.items()), "  space:"]
        plain += [f"    {line}" for line in space]
    return "\n".join(plain)


def _our_key(theirs: str) -> str | None:
    """Never a guess at spelling, which could turn one setting into another."""
    name = theirs.rpartition(".")[2]
    if theirs in _KEYS or is_run_setting(theirs):
        return theirs
    near = [key for key in nearest(theirs, _KEYS) if key.endswith((f".{name}", f"_{name}"))]
    return near[0] if len(near) == 1 else _USUAL_NAMES.get(name)
