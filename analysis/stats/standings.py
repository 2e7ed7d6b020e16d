"""Whether one architecture is ahead of, level with or behind another.

Each of these is a claim, which `compare` judges as it does a sweep file's.
"""

from typing import Literal, NamedTuple

from analysis.stats.comparisons import Comparison, compare
from analysis.stats.confirmation import is_complete
from analysis.stats.evidence import NEAR_CHANCE
from analysis.stats.scored_runs import Cell
from search_spaces.settings.claims import Claim, Side
from search_spaces.settings.sweep import Sweep
from search_spaces.tasks.scorecard import TESTS

Rank = Literal["ahead", "level", "behind", "undecided"]
LEVEL_WITHIN = 0.1  # of the way from chance to the best predictor
SIZES_WITHIN = 0.1  # as a share of the smaller

UNFINISHED = "not finished"
NO_SCORE = "one has no score"
BOTH_AT = {"chance": "neither learned it", "ceiling": "both solved it"}
DIVERGED = "runs diverged"
TOO_CLOSE = "could be luck"
SIZES_DIFFER = "sizes differ"


class Standing(NamedTuple):
    rank: Rank
    why: str = ""  # it is undecided
    comparison: Comparison | None = None  # its effect is the newcomer's score less the baseline's


def sizes_differ(one: int | None, other: int | None) -> bool:
    """Two parameter counts can each be near `model.parameters`, and yet be far apart."""
    small, large = sorted([one or 0, other or 0])
    return bool(small) and large > (1 + SIZES_WITHIN) * small


def standing(sweep: Sweep, side: Side, newcomer: Cell, baseline: Cell, margin: float) -> Standing:
    """In the score of `side`. Where sizes differ, only a lead of the smaller model counts."""
    found = _by_score(sweep, side, newcomer, baseline, margin)
    ours, theirs = (cell.runs[0].row.get("n_params") or 0 for cell in (newcomer, baseline))
    holds = ("undecided", "ahead" if ours < theirs else "behind")
    if sizes_differ(ours, theirs) and found.rank not in holds:
        return Standing("undecided", SIZES_DIFFER, found.comparison)
    return found


def _by_score(sweep: Sweep, side: Side, newcomer: Cell, baseline: Cell, margin: float) -> Standing:
    """A difference that is surely within `margin` is never a lead."""
    cells = [newcomer, baseline]
    if not is_complete(sweep, cells):
        return Standing("undecided", UNFINISHED)

    def judged(relation: str, margin: float = 0) -> Comparison:
        claim = Claim.model_validate(
            {"says": relation, "of": side, "relation": relation, "against": side, "margin": margin}
        )
        return compare(claim, sweep, cells, "", comparisons=len(TESTS))

    near = judged("near", margin)
    if near.low is None or near.high is None or not near.confirmed:
        return Standing("undecided", NO_SCORE)
    runs = [run for cell in cells for run in cell.confirming if run.row["run_id"] in near.run_ids]
    # To be less far short of chance than the other is no more of a finding than to be at it.
    shares = map(runs[0].levels(side.score).normalised_score, (near.value, near.reference))
    if both_at := near.both_at or ("chance" if max(shares) <= NEAR_CHANCE else None):
        return Standing("undecided", BOTH_AT[both_at], near)
    if near.outcome == "supported":
        return Standing("level", "", near)
    if near.low <= -margin or margin <= near.high:
        # To be ahead is to contradict being worse, since a contradiction allows for the other
        # tests, on each of which luck has another go.
        higher_is_better = sweep.task.metrics[side.metric].better == "higher"
        worse, better = ("below", "above") if higher_is_better else ("above", "below")
        if judged(worse).outcome == "contradicted":
            return Standing("ahead", "", near)
        if judged(better).outcome == "contradicted":
            return Standing("behind", "", near)
    return Standing("undecided", DIVERGED if any(r.diverged for r in runs) else TOO_CLOSE, near)
