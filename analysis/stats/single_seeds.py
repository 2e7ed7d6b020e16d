"""What a mean over seeds would hide, since ICL can be all or nothing."""

from collections.abc import Sequence

from analysis.stats.evidence import NEAR_CHANCE, Evidence
from analysis.stats.intervals import ALPHA, Interval, difference
from analysis.stats.outcomes import Outcome, needed_range, rests_on
from analysis.stats.wording import counted
from search_spaces.claims import Claim


def seed_by_seed(
    claim: Claim, outcome: Outcome, evidence: Evidence, search: Evidence | None, among: int
) -> tuple[Outcome, list[str]]:
    """`outcome` is that of the mean. `search` has the seeds that picked, if others confirm."""
    metric = evidence.sample.metric
    if metric.oriented(rests_on(claim, "supported", 0)) > 0:
        return _beats_chance(claim, outcome, evidence.by_seed)
    seeds = [*evidence.by_seed, *(search.by_seed if search else ())]
    return _stays_at_chance(claim, outcome, seeds, among)


def may_be_luck(one: Evidence, other: Evidence) -> bool:
    """Whether two seeds learned and two did not, as equal conditions give up to one time in 16.

    Seeds that began from the same checkpoints have had the same luck.
    """
    parents = [[pick.run.row.get("start_run") for pick in each.picks] for each in (one, other)]
    shared = parents[0] == parents[1] and all(parents[0])
    split = (one.extreme == "chance") != (other.extreme == "chance")
    return split and len(one.picks) == len(other.picks) == 2 and not shared


def _lead(seed: Evidence, alpha: float = ALPHA) -> Interval:
    """Over the best constant answer, with better as higher."""
    effect, *ends = difference(seed.sample, seed.levels.constant, False, alpha)
    oriented = seed.sample.metric.oriented
    return Interval(oriented(effect), *sorted(map(oriented, ends)))


def _beats_chance(
    claim: Claim, outcome: Outcome, seeds: Sequence[Evidence]
) -> tuple[Outcome, list[str]]:
    if outcome != "undecided" or claim.margin < 0:
        return outcome, []
    leads = list(map(_lead, seeds))
    if ahead := sum(lead.low > claim.margin for lead in leads):
        return outcome, [f"{ahead} of {counted(len(seeds), 'seed')} beat chance on their own."]
    # An interval around chance always has room for a small gain, so it alone would never say no.
    room = 2 * NEAR_CHANCE * abs(seeds[0].levels.goal - seeds[0].levels.constant)
    if all(lead.low <= 0 and lead.high < room for lead in leads):
        return "contradicted", ["No seed is above chance within these steps."]
    return outcome, []


def _stays_at_chance(
    claim: Claim, outcome: Outcome, seeds: Sequence[Evidence], among: int
) -> tuple[Outcome, list[str]]:
    allowed = max(map(seeds[0].sample.metric.oriented, needed_range(claim)))
    left = [
        seed
        for seed in seeds
        if _lead(seed).effect > max(allowed, 0)
        or (_lead(seed).effect > 0 and seed.extreme != "chance")
    ]
    if not left:
        missed = 1 - ALPHA ** (1 / len(seeds))
        note = f"No seed of {len(seeds)} left chance, though up to {missed:.0%} of seeds might."
        return outcome, [note] * (outcome == "supported" and len(seeds) > 1)
    if any(_lead(seed, ALPHA / among / len(seeds)).low > allowed for seed in left):
        outcome = "contradicted"
    elif outcome == "supported":
        outcome = "undecided"
    return outcome, [f"{len(left)} of {counted(len(seeds), 'seed')} left chance."]
