"""Which source each run is copied from, and the account of it that the user gets."""

import functools
from collections import Counter
from collections.abc import Sequence

from analysis.stats.wording import counted
from analysis.store.files import Store
from analysis.store.layout import RunRow, cell_values
from analysis.store.run_tables import later_files
from analysis.store.status import StoredRun, has_ended, has_trained
from orchestrator.driver.reuse.copying import has_same_scores
from orchestrator.driver.reuse.offers import Offer, offer_of
from orchestrator.driver.reuse.sources import NotReusable, NotThere, Source
from orchestrator.errors import storage_errors
from orchestrator.worker.job import Assignment
from search_spaces.errors import InputError
from search_spaces.search.adaptive import PruningThresholds
from search_spaces.search.plan import Run
from search_spaces.settings.sweep import Sweep

Line = tuple[str, str]  # a heading and a fact


class Reuse:
    def __init__(self, sources: Sequence[Source], sweep: Sweep, store: Store) -> None:
        self._sources, self._sweep, self._store = sources, sweep, store
        self._seen: set[str] = set()
        self._whole: dict[Source, list[str]] = {source: [] for source in sources}
        self._in_part, self._without_weights = Counter[Source](), Counter[Source]()
        self._refused = Counter[str]()

    def parameters(self, run: Run) -> int | None:
        """A count that a source has spares building the model."""
        for source in self._sources:
            if source.has_trained(run, run.first_step):
                return source.rows[run.run_id]["n_params"]  # type: ignore[no-any-return]
        return None

    def has(self, asked: Assignment) -> bool:
        return any(source.has_trained(*asked) for source in self._sources)

    def confirming(self, search: Sequence[Assignment]) -> set[str]:
        """The ids of the runs on fresh seeds that sources have of one cell. Only the very same
        search can be expected to have made the same picks."""
        found, asked = set[str](), {run.run_id: steps for run, steps in search}
        for source in self._sources:
            if not all(source.has_trained(run, run.first_step) for run, _ in search):
                continue
            cell_of = functools.partial(cell_values, source.manifest.sweep)
            cell = cell_of(source.rows[min(asked)])
            rows = [row for row in source.rows.values() if cell_of(row) == cell and has_ended(row)]
            if asked == {row["run_id"]: row["steps"] for row in rows if not row["confirms"]}:
                seeds = self._sweep.confirming_seeds
                found |= {row["run_id"] for row in rows if row["confirms"] and row["seed"] in seeds}
        return found

    def choose(self, run: Run, row: RunRow, thresholds: PruningThresholds) -> Offer | None:
        """The offer that leaves least to train, with weights if it can. Each run gets one look."""
        if not self._sources or run.run_id in self._seen:
            return None
        self._seen.add(run.run_id)
        offers, reasons = [], []
        for source in self._sources:
            try:
                with storage_errors(source.store):
                    offer = offer_of(source, self._sweep, run, row, thresholds)
            except NotThere:
                continue
            except NotReusable as reason:
                reasons.append(f"of {source.store.location}: {reason}")
            except InputError:
                reasons.append(f"of {source.store.location}: a file of theirs is damaged")
            else:
                if loss := self._loss_by(offer, row):
                    reasons.append(f"of {source.store.location}: {loss}")
                else:
                    offers.append(offer)
        if not offers:
            places = " or ".join(source.store.location for source in self._sources)
            self._refused.update(reasons or [f"not found in {places}"])
            return None
        best = max(offers, key=lambda each: (each.is_whole, bool(each.checkpoints), each.last_step))
        if best.is_whole:
            self._whole[best.source].append(run.run_id)
            self._without_weights[best.source] += best.lacks_weights
        else:
            self._in_part[best.source] += 1
        return best

    def news(self, *, dry_run: bool = False) -> list[Line]:
        """What was chosen since the last call."""
        lines, copied = [], "would be copied" if dry_run else "copied"
        for source, ids in self._whole.items():
            place = source.store.location
            if ids:
                fact = f"{counted(len(ids), 'run')} {copied} from {place}"
                if bare := self._without_weights.pop(source, 0):
                    fact += (
                        f"; {bare:,} without weights, so raising `steps` would train those again "
                        "from the start"
                    )
                with storage_errors(source.store):
                    if later_files(source.store, source.manifest.sweep.schedule, ids):
                        fact += (
                            ". Scores that `evaluate` added are not copied, so run `evaluate` again"
                        )
                lines.append(("Reused", fact))
                ids.clear()
            if count := self._in_part.pop(source, 0):
                fact = f"{counted(count, 'run')} {copied} in part from {place}"
                lines.append(("Reused", f"{fact}; training goes on from a checkpoint"))
        for reason, count in self._refused.most_common():
            lines.append(("Not reused", f"{counted(count, 'run')} {reason}"))
        self._refused.clear()
        return lines

    def _loss_by(self, offer: Offer, row: RunRow) -> str | None:
        """A run that has weights here is only ever carried further along the same curve."""
        if not has_trained(row):
            return None
        if offer.last_step < row["last_step"] + (not offer.is_whole):
            return "training has come at least as far here"
        if offer.lacks_weights:
            return "it has no weights, and training has begun here"
        ours = StoredRun.read(self._store, row["run_id"]).metrics
        until = self._sweep.schedule.last_due(row["last_step"], offer.run.first_step)
        if not (len(ours) and has_same_scores(ours, offer.scores.metrics, until)):
            return "training has begun here, and its scores so far are not exactly the same"
        return None
