"""One comparison of a claim: two sides, their difference, and what it does and does not show."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from analysis.stats.arms import Arm, Limit, arm_of, caveats_of, runs_without_a_score
from analysis.stats.evidence import (
    Evidence,
    Extreme,
    NoEvidenceError,
    Remedy,
    gather_evidence,
    what_counts_as_chance,
    why_at_chance,
)
from analysis.stats.following import closer_is_not_following
from analysis.stats.intervals import ALPHA, Interval, difference
from analysis.stats.outcomes import (
    BOTH_SOLVE_IT,
    DIRECTIONS,
    Direction,
    Doubt,
    Outcome,
    decisive_sign,
    evidence_by_run,
    harmless_gain,
    may_be_luck,
    needed_range,
    needs_seeds,
    outcome_of,
    seed_by_seed,
    too_wide,
)
from analysis.stats.picking import budget_so_far, equal_budget, most_draws
from analysis.stats.scored_runs import Cell
from analysis.stats.wording import counted
from search_spaces.settings.claims import Claim
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import TaskDescription
from search_spaces.tasks.lookup import sampled_units

BOTH_AT = {
    "chance": "Both scores are near chance.",
    "ceiling": "Both scores are near the best possible.",
}
_LEVEL_SAYS_NOTHING = {
    "chance": Doubt("Neither side has learned this, so comparing them says nothing.", "steps"),
    "ceiling": Doubt(BOTH_SOLVE_IT),
}


def both_near(extreme: Extreme) -> str:
    """As part of a sentence."""
    return BOTH_AT[extreme].lower().removesuffix(".")


@dataclass(frozen=True)
class Comparison:
    """One pair that a claim covers. The numbers are None if it could not be made."""

    label: str
    outcome: Outcome
    notes: tuple[str, ...]
    value: float | None = None
    reference: float | None = None
    effect: float | None = None  # value less reference
    low: float | None = None  # the effect's 95% interval
    high: float | None = None
    both_at: Extreme | None = None
    why_at_chance: str = ""  # if both are, though one is well above a guess
    runs: tuple[str, ...] = ()  # behind `value`, each as RUN_ID@STEP
    reference_runs: tuple[str, ...] = ()
    run_ids: tuple[str, ...] = ()  # of both
    direction: Direction | None = None  # if it is unreplicated
    steps: int | None = None
    seeds: int | None = None  # of the side that has fewer
    draws: int | None = None  # of which a seed is the best, on the side that has more
    confirmed: bool = False  # whether all those seeds are fresh ones, which the pick never saw
    caveats: tuple[str, ...] = ()  # those of the notes that limit any outcome
    limits: tuple[Limit, ...] = ()  # the kinds of those
    by_seed: str = ""  # what single seeds showed, if they decided it and the interval did not
    reason: str = ""  # why it is undecided
    remedy: Remedy | None = None  # what may decide it

    @classmethod
    def not_made(cls, label: str, doubt: Doubt, *notes: str) -> "Comparison":
        return cls(label, "undecided", (*notes, doubt.reason), **doubt._asdict())

    @property
    def basis(self) -> str:
        """Such as `2,500 steps, 3 fresh seeds, best of 15 draws`."""
        if self.steps is None or self.seeds is None:
            return ""
        seeds = counted(self.seeds, "fresh seed" if self.confirmed else "seed")
        draws = "" if self.draws == 1 else f", best of {self.draws:,} draws"
        return f"{counted(self.steps, 'step')}, {seeds}{draws}"


class _Finding(NamedTuple):
    outcome: Outcome
    reference: float
    interval: Interval
    both_at: Extreme | None
    notes: list[str]
    doubt: Doubt | None = None  # if more than the interval's width leaves it undecided
    by_seed: str = ""  # what single seeds showed, if that overruled the interval
    why_at_chance: str = ""


def compare(
    claim: Claim, sweep: Sweep, cells: Sequence[Cell], label: str, comparisons: int
) -> Comparison:
    """`cells` holds a cell for each side. The claim has so many `comparisons` in all."""
    task, budget = (
        sweep.task,
        budget_so_far(sweep, cells, equal_budget(sweep, cells).until(claim.step)),
    )
    if claim.step and claim.step != budget.steps:
        note = (
            f"The claim is about step {claim.step:,}, and the runs have reached {budget.steps:,}."
        )
        return Comparison.not_made(label, Doubt(note, "steps"))
    arms = [arm_of(sweep, *each, budget) for each in zip(claim.sides, cells, strict=True)]

    def assess(arms: Sequence[Arm]) -> tuple[list[Evidence], _Finding]:
        sides = [gather_evidence(task, arm.side, arm.runs, budget.steps, arm.name) for arm in arms]
        sides, limits = _allow_for_missing_errors(claim, sweep, sides)
        paired = cells[0].runs == cells[-1].runs and sides[0].seeds == sides[-1].seeds
        found, first = _weigh_sides(sweep.task, claim, sides, paired, comparisons), arms[0]
        outcome, notes = found.outcome, list[str]()
        if not (claim.against or claim.of.predictor) and found.interval.has_width:
            search = None
            if first.confirmed:
                search = gather_evidence(task, first.side, first.search, budget.steps, first.name)
            others = evidence_by_run(task, first.side, first.others, budget.steps)
            outcome, notes = seed_by_seed(claim, outcome, sides[0], search, others, comparisons)
            if outcome != found.outcome:
                by_seed = " ".join(notes)
                found = found._replace(doubt=Doubt(by_seed, "seeds"), by_seed=by_seed)
        return sides, found._replace(outcome=outcome, notes=found.notes + notes + limits)

    def is_unreplicated(sides: Sequence[Evidence], outcome: Outcome, interval: Interval) -> bool:
        return _seeds(claim, sides) == 1 and needs_seeds(task, claim, outcome, interval)

    try:
        sides, finding = assess(arms)
    except NoEvidenceError as error:
        return Comparison.not_made(label, Doubt(str(error), error.remedy), *budget.notes)
    outcome, interval, doubt = finding.outcome, finding.interval, finding.doubt
    unreplicated = is_unreplicated(sides, outcome, interval)
    notes = [*budget.notes, *finding.notes, *runs_without_a_score(arms, sides, budget.steps)]
    if fresh := len(sweep.confirming_seeds):
        waits = f"the picked draw awaits its fresh seeds, which `--confirm {fresh}` trains."
        notes += [f"{arm.name}: {waits}" for arm in arms if not arm.confirmed]

    undiverged = _without_divergence(claim, sweep, arms, budget.steps, finding)
    if outcome != "undecided" and undiverged != arms:
        holds = False
        with contextlib.suppress(NoEvidenceError):
            fewer, again = assess(undiverged)
            too_few = is_unreplicated(fewer, outcome, again.interval) and not unreplicated
            holds = again.outcome == outcome and not too_few
        if not holds:
            outcome = "undecided"
            doubt = Doubt("The result does not hold without the runs that diverged.", "lower_rate")
            notes.append(doubt.reason)

    harmless = harmless_gain(claim, outcome, interval)
    caveats = caveats_of(claim, sweep, arms, sides, budget.steps, harmless)
    for note in closer_is_not_following(task, claim, sides[0].picks):
        caveats[note] = "not_following"
    if outcome != "undecided" or unreplicated:
        doubt = Doubt("")
    doubt = doubt or too_wide(claim, sides, finding.reference, "improving" in caveats.values())
    picks = [
        [(run.row["run_id"], step) for run, step in each.picks if not side.predictor]
        for side, each in zip(claim.sides, sides, strict=True)
    ]
    named = [tuple(f"{run_id}@{step}" for run_id, step in side) for side in picks]
    return Comparison(
        label,
        "unreplicated" if unreplicated else outcome,
        tuple(dict.fromkeys([*notes, *caveats])),
        value=sides[0].sample.mean,
        reference=finding.reference,
        effect=interval.effect,
        low=interval.low if interval.has_width else None,
        high=interval.high if interval.has_width else None,
        both_at=finding.both_at,
        why_at_chance=finding.why_at_chance,
        runs=named[0],
        reference_runs=named[1] if claim.against else (),
        run_ids=tuple(dict.fromkeys(run_id for side in picks for run_id, _ in side)),
        direction=DIRECTIONS[outcome] if unreplicated else None,
        steps=budget.steps,
        seeds=_seeds(claim, sides),
        draws=max(most_draws(arm.search) for arm in arms),
        confirmed=all(arm.confirmed for arm in arms),
        caveats=tuple(caveats),
        limits=tuple(dict.fromkeys(caveats.values())),
        by_seed="" if outcome == "undecided" or unreplicated else finding.by_seed,
        **doubt._asdict(),
    )


def _seeds(claim: Claim, sides: Sequence[Evidence]) -> int:
    both = zip(claim.sides, sides, strict=True)
    return min([len(each.picks) for side, each in both if not side.predictor] or [1])


def _weigh_sides(
    task: TaskDescription, claim: Claim, sides: Sequence[Evidence], paired: bool, comparisons: int
) -> _Finding:
    ours, theirs = sides[0], sides[1] if claim.against else None
    notes = []
    reference = theirs.sample.mean if theirs else _chance_to_beat(claim, ours)
    if not theirs and reference != ours.levels.chance:
        notes.append(what_counts_as_chance(task, ours.levels))
    second = theirs.sample if theirs else reference
    interval = difference(ours.sample, second, paired, ALPHA)
    # Support needs every comparison to hold, but any one can contradict, so they share that risk.
    corrected = difference(ours.sample, second, paired, ALPHA / comparisons)
    if not interval.has_width:
        note = "Nothing shows how much this score varies, so it has no interval."
        return _Finding(
            "undecided", reference, interval, None, [*notes, note], Doubt(note, "seeds")
        )

    outcome, doubt = outcome_of(claim, interval, corrected), None
    if outcome != outcome_of(claim, interval, interval):
        notes.append(
            f"This goes against the claim, but as one of {comparisons} comparisons it could do so "
            "by luck."
        )
        doubt = Doubt(notes[-1], "seeds")
    if theirs is None:
        return _Finding(outcome, reference, interval, None, notes, doubt)

    if claim.sides[0].metric == claim.sides[1].metric:
        a, b = ours.levels, theirs.levels
        pairs = [(a.constant, b.constant), (a.chance, b.chance)]
        if pairs := [(one, other) for one, other in pairs if abs(one - other) > 1e-6]:
            levels = "{:.3g} against {:.3g}".format(*pairs[0])
            notes.append(f"The two sides have different chance levels: {levels}.")
            gaps = (one - other for one, other in pairs)
            shifted = {outcome_of(claim, interval.less(gap), corrected.less(gap)) for gap in gaps}
            if outcome != "undecided" and shifted != {outcome}:
                outcome = "undecided"
                notes.append("That alone could explain the result.")
                doubt = Doubt(" ".join(notes[-2:]))

    if outcome != "undecided" and not paired and may_be_luck(ours, theirs):
        outcome = "undecided"
        notes.append("With two seeds a side, luck alone can make one side learn and not the other.")
        doubt = Doubt(notes[-1], "seeds")

    both_at = ours.extreme if ours.extreme == theirs.extreme else None
    if both_at == "ceiling" and any(side.predictor for side in claim.sides):
        both_at = None  # to be as good as the best predictor is a finding
    explained = why_at_chance(task, sides) if both_at else ""
    if both_at:
        notes += filter(None, [BOTH_AT[both_at], explained])
        least, most = needed_range(claim)
        ahead = {"above": interval.low > 0, "below": interval.high < 0, "near": False}
        if outcome == "supported" and least < 0 < most and not ahead[claim.relation]:
            outcome = "undecided"
        if outcome == "undecided" and not doubt:
            why, remedy = _LEVEL_SAYS_NOTHING[both_at]
            notes.append(why)
            doubt = Doubt(f"{BOTH_AT[both_at]} {why}", remedy)
    return _Finding(outcome, reference, interval, both_at, notes, doubt, why_at_chance=explained)


def _chance_to_beat(claim: Claim, evidence: Evidence) -> float:
    """Chance runs from a uniform guess to the best constant answer. A claim must clear it all."""
    ends = evidence.levels.chance, evidence.levels.constant
    if math.isnan(ends[0]):
        raise NoEvidenceError(f"The task gives no chance level for {claim.of.score}.")
    if math.isnan(ends[1]):
        raise NoEvidenceError(f"What {claim.of.score} gives without any learning is not known.")
    nearest = evidence.levels.nearest_chance(evidence.sample.mean)
    return {"above": max(ends), "below": min(ends), "near": nearest}[claim.relation]


def _without_divergence(
    claim: Claim, sweep: Sweep, arms: Sequence[Arm], until: int, finding: _Finding
) -> list[Arm]:
    """With the runs on which the outcome has to hold too.

    A peak before a divergence proves that a side can do well, but not that it can do no better.
    """
    direction, kept = decisive_sign(claim, finding.outcome, finding.interval.effect), []
    for arm, sign in zip(arms, (1, -1), strict=False):
        side = arm.side
        has_to_be_good = sweep.task.oriented(side.score, direction * sign) > 0
        keeps_peaks = side.at == "peak" and has_to_be_good
        runs = [
            run
            for run in arm.runs
            if not run.diverged_by(until) or (keeps_peaks and len(run.own_curve(side.score).steps))
        ]
        kept.append(arm._replace(runs=runs))
    return kept


def _allow_for_missing_errors(
    claim: Claim, sweep: Sweep, sides: list[Evidence]
) -> tuple[list[Evidence], list[str]]:
    """What can still be said of rows that were stored without a standard error."""
    drawn = [
        sampled_units(sweep, each.picks[0].run.row, side.probe)
        for side, each in zip(claim.sides, sides, strict=True)
    ]
    adjusted, notes = [], []
    for each, units in zip(sides, drawn, strict=True):
        sample = each.sample
        if math.isnan(sample.error) and not sample.metric.proportion:
            notes.append("No standard error is stored, so the interval covers only the seeds.")
        elif math.isnan(sample.error) and units and len(set(drawn)) == 1:
            notes.append(f"No standard error is stored, so this holds for these {units} only.")
        elif math.isnan(sample.error) and units:
            # The sides differ in what was sampled, which alone can open a gap between them.
            sample = sample._replace(sequences=min(sample.sequences, units.size))
            notes.append(f"No standard error is stored, so each of the {units} counts once.")
        adjusted.append(dataclasses.replace(each, sample=sample))
    return adjusted, list(dict.fromkeys(notes))
