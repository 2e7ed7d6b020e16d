"""Whether one architecture is ahead of, level with or behind another.

Each of these is a claim, which `compare` judges as it does a sweep file's.
"""

from typing import Literal, NamedTuple

from analysis.stats.comparisons import Comparison, compare
from analysis.stats.confirmation import is_complete
from analysis.stats.scored_runs import Cell
from analysis.store.scorecard import TESTS
from search_spaces.settings.claims import Claim, Side
from search_spaces.settings.sweep import Sweep

Rank = Literal["ahead", "level", "behind", "undecided"]
LEVEL_WITHIN = 0.1  # of the way from chance to the best predictor

UNFINISHED = "not finished"
NO_SCORE = "one has no score"
BOTH_AT = {"chance": "both at chance", "ceiling": "both solved it"}
DIVERGED = "runs diverged"
TOO_CLOSE = "could be luck"


class Standing(NamedTuple):
    rank: Rank
    why: str = ""  # it is undecided, or what limits another rank
    comparison: Comparison | None = None  # its effect is the newcomer's score less the baseline's


def standing(sweep: Sweep, side: Side, newcomer: Cell, baseline: Cell, margin: float) -> Standing:
    """In the score of `side`. A difference that is surely within `margin` is never a lead."""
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
    both_at = BOTH_AT[near.both_at] if near.both_at else ""
    if near.outcome == "supported":
        return Standing("level", "", near)
    if near.low <= -margin or margin <= near.high:
        # To be ahead is to contradict being worse, since a contradiction allows for the other
        # tests, on each of which luck has another go.
        higher_is_better = sweep.task.metrics[side.metric].better == "higher"
        worse, better = ("below", "above") if higher_is_better else ("above", "below")
        if judged(worse).outcome == "contradicted":
            return Standing("ahead", both_at, near)
        if judged(better).outcome == "contradicted":
            return Standing("behind", both_at, near)
    behind_it = {each.partition("@")[0] for each in near.runs + near.reference_runs}
    runs = (run for cell in cells for run in cell.confirming if run.row["run_id"] in behind_it)
    diverged = any(run.diverged for run in runs)
    return Standing("undecided", DIVERGED if diverged else both_at or TOO_CLOSE, near)
