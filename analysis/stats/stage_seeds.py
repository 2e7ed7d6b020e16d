"""The seeds that a stage's earlier stages need before it can have more of its own."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from analysis.store.files import Store
from search_spaces.errors import InputError
from search_spaces.settings.sweep import Sweep


class Need(NamedTuple):
    store: str
    counts: dict[str, int]  # by `seeds` or `search.confirm`
    # That the next stage began from. Its parents may have trained on since.
    steps: list[int]
    is_known: bool  # if not, the store could not be read, and is taken to have the same seeds


def needs(sweep: Sweep, location: str, seeds: int) -> list[Need]:
    """For `sweep`, stored at `location`, to have this many. The first stage comes first."""
    return list(_needs(sweep, location, {"seeds": seeds}, ()))


def unread_stages(sweep: Sweep, location: str) -> Iterator[str]:
    for need in needs(sweep, location, sweep.seeds):
        if not need.is_known:
            yield (
                f"The stage in {need.store} was not read. If it has earlier stages, give them the "
                "seeds first, with `keep_checkpoints` for the step that the next began from."
            )


def _needs(
    sweep: Sweep, location: str, counts: dict[str, int], later: Collection[str]
) -> Iterator[Need]:
    start = sweep.start
    if start is None or start.run or start.store in later:
        return
    parent = _sweep_in(start.store, location)
    firsts = _first_seeds(sweep)
    wanted = [first + count - 1 for key, count in counts.items() for first in firsts[key]]
    counts = _counts_for(parent or sweep, wanted)
    if parent:
        yield from _needs(parent, location, counts, [*later, start.store])
    steps = sorted({each.step for each in start.parents.values()})
    yield Need(start.store, counts, steps, parent is not None)


def _sweep_in(store: str, location: str) -> Sweep | None:
    """A report of results on this machine never waits for a bucket."""
    if "://" in store and "://" not in location:
        return None
    try:
        manifest = Store.at(store).read_manifest()
    except (InputError, OSError):
        return None
    return manifest.sweep if manifest else None


def _first_seeds(sweep: Sweep) -> dict[str, list[int]]:
    """By the key that says how many seeds count up from each."""
    fresh = [sweep.confirming_seeds.start] if sweep.search else []
    return {"seeds": sweep.values_of("seed"), "search.confirm": fresh}


def _counts_for(sweep: Sweep, seeds: Collection[int]) -> dict[str, int]:
    firsts = {first: key for key, each in _first_seeds(sweep).items() for first in each}
    counts: dict[str, int] = {}
    for seed in seeds:
        first = max((each for each in firsts if each <= seed), default=min(firsts))
        counts[firsts[first]] = max(counts.get(firsts[first], 1), seed - first + 1)
    return counts
