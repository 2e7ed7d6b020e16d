"""Where the command line leaves a claim with less evidence than its words speak of."""

from typing import Any

from search_spaces.settings.claims import Claim
from search_spaces.settings.run import is_run_setting
from search_spaces.settings.sweep import CONDITION, SPACE, Sweep

Values = dict[str, list[Any]]


def left_out(sweep: Sweep, claim: Claim) -> Values:
    """The values that the claim names and the sweep does not train, by key."""
    found = Values()
    for key, values in (each for side in claim.sides for each in side.where.items()):
        held = sweep.conditions if key == CONDITION else sweep.values_of(key)
        if lacking := [each for each in values if each not in (*held, *found.get(key, ()))]:
            found[key] = [*found.get(key, ()), *lacking]
    return found


def chosen_values(sweep: Sweep, claim: Claim) -> Values:
    """What `--set` chose of the conditions and the grid, where the claim ranges over them."""
    varied = {CONDITION: list(sweep.conditions), **sweep.grid}
    given = _given(sweep) - claim.of.where.keys()
    return {key: values for key, values in varied.items() if key in given}


def pinned_values(sweep: Sweep) -> Values:
    """What `--set` fixed in place of a search."""
    return {key: [value] for key, value in sweep.search.pinned.items()} if sweep.search else {}


def chosen_ranges(sweep: Sweep) -> list[str]:
    """The settings that are searched where `--set` said."""
    return [key for key in sweep.searched_keys if SPACE + key in sweep.overrides]


def imposed_values(sweep: Sweep) -> Values:
    """What `--set` gave every condition, in place of any value that its name may stand for."""
    given = _given(sweep) - sweep.grid.keys() - pinned_values(sweep).keys()
    keys = sorted(filter(is_run_setting, given)) if sweep.conditions else []
    return {key: sweep.values_of(key) for key in keys}


def _given(sweep: Sweep) -> set[str]:
    return sweep.overridden_keys - {"seed"}
