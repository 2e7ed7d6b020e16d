"""Recognising a file or a single key that is written for Weights & Biases or Hydra."""

import re
from collections.abc import Mapping
from typing import Any

from search_spaces.errors import InputError
from search_spaces.files.yaml_text import parse_yaml
from search_spaces.settings.run import is_run_setting
from search_spaces.settings.sweep import GRID, SPACE, as_typed

_LONGEST_RANGE = 100

Choice = Any  # a value, a list of them, or a range as `search.space` has it


def refuse_other_syntax(document: Mapping[Any, Any], origin: str) -> None:
    if isinstance(document.get("parameters"), dict):
        tool = "Weights & Biases'"
    elif "hydra" in document or "defaults" in document:
        tool = "Hydra's"
    else:
        return
    raise InputError(
        f"{origin}: is in {tool} syntax; ours has plain settings, lists under `grid` and ranges "
        "under `search.space`, as docs/reference/sweep-files.md shows."
    )


def our_form(key: str, value: object) -> str | None:
    """How to write the one setting `key`, if `value` sweeps it as either tool would."""
    choice = _wandb(value) if isinstance(value, dict) else _hydra(value)
    if choice is None or choice == value or not is_run_setting(key):
        return None
    section = GRID if isinstance(choice, list) else SPACE if isinstance(choice, dict) else ""
    flag = f", or --set '{key}={as_typed(choice)}'" if isinstance(choice, list) else ""
    return f"`{section}{key}: {as_typed(choice)}` in the file{flag}"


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
