"""The seeds that a stage's earlier stages need before it can have more of its own."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from analysis.stats.scored_runs import once_per_results
from analysis.store.files import Store
from analysis.store.results import Results
from search_spaces.errors import InputError
from search_spaces.settings.start import Start
from search_spaces.settings.sweep import Sweep


class Need(NamedTuple):
    store: str
    counts: dict[str, int]  # by `seeds` or `search.confirm`
    # That the next stage began from. Its parents may have trained on since.
    steps: list[int]


class _StageStart(NamedTuple):
    sweep: Sweep
    start: Start
    parent: Sweep | None  # None if its store could not be read. It is taken to have the same seeds


def needs(results: Results, seeds: int) -> list[Need]:
    """For these results to have this many. The first stage comes first."""
    counts, found = {"seeds": seeds}, list[Need]()
    for sweep, start, parent in _starts(results):
        firsts = _first_seeds(sweep)
        wanted = [first + count - 1 for key, count in counts.items() for first in firsts[key]]
        counts = _counts_for(parent or sweep, wanted)
        steps = sorted({each.step for each in start.parents.values()})
        found.insert(0, Need(start.store, counts, steps))
    return found


def unread_stages(results: Results) -> Iterator[str]:
    for _, start, parent in _starts(results):
        if parent is None:
            yield (
                f"The stage in {start.store} was not read. If it has earlier stages, give them the "
                "seeds first, with `keep_checkpoints` for the step that the next began from."
            )


@once_per_results
def _starts(results: Results) -> list[_StageStart]:
    """From the last stage back, as far as the stores can be read."""
    found: dict[str, _StageStart] = {}
    sweep: Sweep | None = results.manifest.sweep
    while sweep and (start := sweep.start) and not start.run and start.store not in found:
        parent = _sweep_in(start.store, results.location)
        found[start.store], sweep = _StageStart(sweep, start, parent), parent
    return list(found.values())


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
