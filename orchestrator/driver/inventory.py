"""Finding the stores in a folder, and what `status` says of each. No store's code is run."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from analysis.stats.verdicts import Verdict, verdicts
from analysis.store.files import Store
from analysis.store.layout import MANIFEST, PUBLISHED, RUNS
from analysis.store.results import load
from orchestrator.driver.snapshots import Snapshot
from search_spaces.addresses import within
from search_spaces.errors import InputError, describe_error

_DEPTH = 3  # enough for results/PROJECT/SCORECARD/TEST, and no walk through a whole disk


class Entry(NamedTuple):
    """What could not be read is None, and `problem` says why."""

    store: Store
    size: int | None = None
    now: Snapshot | None = None
    is_published: bool = False
    verdicts: Sequence[Verdict] | None = None
    problem: str | None = None

    @classmethod
    def read(cls, store: Store) -> "Entry":
        entry = cls(store)
        try:
            if not _is_store(store.names()):
                return entry._replace(problem="holds no sweep's results")
            sizes = store.sizes()
            entry = entry._replace(size=sum(sizes.values()), is_published=PUBLISHED in sizes)
            entry = entry._replace(now=(now := Snapshot.read(store)))
            claims = now.manifest.sweep.claims
            return entry._replace(verdicts=verdicts(load(store.location)) if claims else [])
        except InputError as error:
            return entry._replace(problem=str(error).removeprefix(store.describe("")))
        except Exception as error:  # whatever is wrong with one store, the others are shown
            return entry._replace(problem=describe_error(error))


def _is_store(names: Sequence[str]) -> bool:
    """Also if it has lost one of the two, which is then worth telling."""
    return not {MANIFEST, RUNS}.isdisjoint(names)


def stores_in(folder: Store, depth: int = _DEPTH) -> Iterator[Store]:
    """The folder itself, or those below it. One that cannot be listed may be a store."""
    try:
        names = folder.names()
    except OSError:
        yield folder
        return
    if _is_store(names):
        yield folder
    elif depth:
        for name in names:
            yield from stores_in(Store(within(folder.location, name)), depth - 1)


def stages_beside(store: Store) -> Iterator[tuple[Store, set[tuple[str, int]]]]:
    """The stages in the same folder that began from this store, each with its parents' ids and
    steps. A store does not record its stages, so those elsewhere cannot be found."""
    if not store.is_local:
        return
    for other in stores_in(Store(store.location.rpartition("/")[0] or "/"), depth=1):
        with contextlib.suppress(InputError, OSError):
            manifest = other.read_manifest()
            if (start := manifest and manifest.sweep.start) and Store.at(start.store) == store:
                yield other, {(each.run_id, each.step) for each in start.parents.values()}
