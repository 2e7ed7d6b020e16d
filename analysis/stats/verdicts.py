"""Whether the runs support each claim of their sweep file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from analysis.stats.commands import Commands
from analysis.stats.comparisons import Comparison, compare
from analysis.stats.confirmation import is_complete
from analysis.stats.outcomes import Direction, Doubt, Outcome, needed_range
from analysis.stats.pairs import pairs, scope_note
from analysis.stats.scored_runs import Cell, cells_of, once_per_results
from analysis.stats.wording import decimals
from analysis.store.results import Results
from search_spaces.printing import one_line
from search_spaces.settings.claims import Claim
from search_spaces.settings.sweep import Sweep

POINTS = {"for": "points for it", "against": "points against it", "neither": "points neither way"}


@dataclass(frozen=True)
class Verdict:
    says: str
    outcome: Outcome
    provisional: bool
    comparisons: tuple[Comparison, ...]
    weakest: Comparison = field(repr=False)
    # If it is unreplicated: where its one seed points, and the command that would decide it.
    direction: Direction | None = None
    command: str | None = None
    scope: str = ""  # if `--set` narrowed or overruled the sweep that the claim was written for

    @property
    def notes(self) -> list[str]:
        """The weakest comparison's, and what limits any of the others."""
        notes = list(self.weakest.notes)
        empty = sum(each.both_at is not None for each in self.comparisons)
        if empty and not self.weakest.both_at:
            notes.append(f"(In {empty} of them, both scores are near chance or the best.)")
        elsewhere = (note for each in self.comparisons for note in each.caveats)
        return list(dict.fromkeys(filter(None, [*notes, *elsewhere, self.scope])))

    def __str__(self) -> str:
        state = self.outcome + (" (provisional)" if self.provisional else "")
        shown, total, notes = self.weakest, len(self.comparisons), self.notes
        if shown.effect is not None:
            places = decimals(shown.effect, shown.low, shown.high)
            parts = [f"{shown.label}: {shown.effect:+.{places}f}"]
            if shown.low is not None:
                parts[0] += f", 95% interval {shown.low:+.{places}f} to {shown.high:+.{places}f}"
            if total > 1:
                parts.append(f"weakest of {total} comparisons")
            notes.insert(0, "; ".join([*parts, shown.basis]) + ".")
        if self.direction:
            notes.append(f"One seed {POINTS[self.direction]}. To decide it, run: {self.command}")
        return one_line(f"{state}: {self.says.strip()} [{' '.join(notes)}]")


def verdicts(results: Results) -> list[Verdict]:
    """A verdict for each claim of the sweep, in the file's order."""
    return list(_verdicts(results))


@once_per_results
def _verdicts(results: Results) -> list[Verdict]:
    sweep, commands = results.manifest.sweep, Commands(results)
    return [judge(claim, sweep, cells_of(results), commands) for claim in sweep.claims]


def judge(
    claim: Claim, sweep: Sweep, cells: Sequence[Cell], commands: Commands | None = None
) -> Verdict:
    covered = pairs(claim, sweep, cells)
    comparisons = tuple(
        Comparison.not_made(pair.label, Doubt(pair.obstacle, "runs" if pair.absent else None))
        if pair.obstacle
        else compare(claim, sweep, pair.cells, pair.label, len(covered))
        for pair in covered
    )
    outcome, direction = _combined_outcome(comparisons)
    deciding = (e for e in comparisons if (e.outcome, e.direction) == (outcome, direction))
    weakest = min(deciding, key=lambda each: _room_to_spare(claim, each))
    provisional = not is_complete(sweep, cells)
    command = commands.more_seeds() if direction and commands else None
    scope = scope_note(sweep, claim)
    return Verdict(
        claim.says, outcome, provisional, comparisons, weakest, direction, command, scope
    )


def _combined_outcome(comparisons: Sequence[Comparison]) -> tuple[Outcome, Direction | None]:
    """A claim is as strong as its weakest comparison."""
    weakest_first: list[tuple[Outcome, Direction | None]] = [
        ("contradicted", None),
        ("unreplicated", "against"),
        ("undecided", None),
        ("unreplicated", "neither"),
        ("unreplicated", "for"),
        ("supported", None),
    ]
    return min(((each.outcome, each.direction) for each in comparisons), key=weakest_first.index)


def _room_to_spare(claim: Claim, comparison: Comparison) -> float:
    if comparison.low is None or comparison.high is None:
        return -math.inf
    least, most = needed_range(claim)
    return min(comparison.low - least, most - comparison.high)
