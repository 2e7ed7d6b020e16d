"""What is left open, why, and the command that would settle it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from analysis.report.learning import HAD_ICL, fates
from analysis.stats.commands import ENOUGH_SEEDS, LONGER, Commands
from analysis.stats.scored_runs import all_runs, cells_of
from analysis.stats.stage_seeds import unread_stages
from analysis.stats.thresholds import threshold_rows
from analysis.stats.verdicts import Verdict, verdicts
from analysis.stats.wording import listed
from analysis.store.results import Results
from search_spaces.settings.claims import Claim
from search_spaces.settings.coverage import left_out

_ONE_SEED = (
    "One seed cannot show that two settings differ, that they are alike, or that something is "
    "not learned."
)
_MAY_EMERGE = "Where ICL has not emerged, it still may: it often appears suddenly, after a plateau."
_NOT_YET = ("improving", "briefly", "memorised", "partly", "flat")
_SMOKE_STEPS = 100  # a sweep that sets more is no mere check
_SEEDS = "To train more seeds"
_LOWER_RATE = "To train again with a lower learning rate, in a new folder"


class Step(NamedTuple):
    why: str
    action: str = ""  # what `command` does
    command: str | None = None


class _Open(NamedTuple):
    claim: int | None  # its number, if it is about one
    state: str
    step: Step


def next_steps(results: Results) -> list[Step]:
    """Of a finished sweep. Each command stands once, with all the reasons for it."""
    found = list(_open_claims(results))
    advised = {each.step.command for each in found}
    found += [_Open(None, "", each) for each in _other_steps(results, advised)]
    if short := _beyond_smoke(results, [each.step for each in found]):
        found = [_Open(None, "", short)]
    claims: dict[tuple[str, Step], list[str]] = {}
    for number, state, step in found:
        claims.setdefault((state, step), []).extend([str(number)] if number else [])
    steps: dict[str, Step] = {}
    for (state, step), numbers in claims.items():
        are = f"Claims {listed(numbers)} are" if numbers[1:] else f"Claim {listed(numbers)} is"
        why = f"{are} {state}. {step.why}" if numbers else step.why
        earlier = steps.get(key := step.command or why)
        steps[key] = step._replace(why=f"{earlier.why} {why}" if earlier else why)
    for key, step in steps.items():
        if step.action == _SEEDS:
            why = " ".join([step.why, *unread_stages(results)])
            steps[key] = step._replace(why=why)
    return sorted(steps.values(), key=lambda step: step.command is None)


def _beyond_smoke(results: Results, steps: Sequence[Step]) -> Step | None:
    """More seeds or steps of a mere check are not worth having."""
    seen = set(fates(results).values())
    sweep = results.manifest.sweep
    is_a_check = sweep.scale == "smoke" and sweep.schedule.steps <= _SMOKE_STEPS
    if not (is_a_check and (steps or seen & {*_NOT_YET})) or seen & {*HAD_ICL, "diverged"}:
        return None
    why = "Smoke scale only checks that everything runs. It is too short to learn anything."
    command = Commands(results).at_scale("laptop")
    return Step(why, "To train at laptop scale, in a new folder", command) if command else None


def _open_claims(results: Results) -> Iterator[_Open]:
    judged = zip(results.manifest.sweep.claims, verdicts(results), strict=True)
    for number, (claim, verdict) in enumerate(judged, start=1):
        if verdict.outcome == "unreplicated":
            yield _Open(number, verdict.outcome, Step(_ONE_SEED, _SEEDS, verdict.command))
        elif verdict.outcome == "undecided":
            action, command = _remedy(results, claim, verdict)
            step = Step(verdict.weakest.reason, action if command else "", command)
            yield _Open(number, verdict.outcome, step)


def _remedy(results: Results, claim: Claim, verdict: Verdict) -> tuple[str, str | None]:
    sweep, commands, found = results.manifest.sweep, Commands(results), verdict.weakest
    match found.remedy:
        case "seeds":
            return _SEEDS, commands.more_seeds(max(ENOUGH_SEEDS, 2 * (found.seeds or 1)))
        case "steps" if claim.step is None:
            return _longer(results)
        case "steps" if claim.step and found.effect is None:
            return _up_to(results, claim.step, f"To train up to step {claim.step:,}")
        case "sequences":
            action = f"To train again with {LONGER} times the test sequences, in a new folder"
            return action, commands.more_sequences()
        case "runs":
            lacking: dict[str, list[object]] = {}
            for each in sweep.claims:  # so that one command serves them all
                for key, values in left_out(sweep, each).items():
                    lacking[key] = list(dict.fromkeys([*lacking.get(key, ()), *values]))
            return "To train the missing runs", commands.with_values(lacking)
        case "lower_rate":
            return _LOWER_RATE, commands.lower_rate()
        case "scores":
            unscored = set(sweep.task.optional_probes) - set(sweep.schedule.probes)
            if probes := sorted({side.probe for side in claim.sides} & unscored):
                at_the_end = not claim.step and all(side.at == "final" for side in claim.sides)
                return "To get that score", commands.with_probes(probes, at_the_end)
    return "", None


def _longer(results: Results) -> tuple[str, str | None]:
    steps = LONGER * max(run.row["steps"] for run in all_runs(results))
    return _up_to(results, steps, f"To train {LONGER} times as long")


def _up_to(results: Results, steps: int, action: str) -> tuple[str, str | None]:
    commands = Commands(results)
    action += ", with a slower cosine decay, in a new folder" * commands.rate_ends_before(steps)
    command = commands.more_steps(steps)
    return action if command else "", command


def _other_steps(results: Results, advised: set[str | None]) -> Iterator[Step]:
    """`advised` has the commands that the open claims ask for."""
    sweep, commands, seen = results.manifest.sweep, Commands(results), set(fates(results).values())
    if "diverged" in seen:
        why = "Runs usually diverge because the learning rate is too high."
        command = commands.lower_rate()
        yield Step(why, _LOWER_RATE if command else "", command)
    if _waits_for_icl(results):
        action, command = _longer(results)
        if command not in advised:  # else a claim has given its own reason, perhaps about IWL
            yield Step(_MAY_EMERGE, action, command)
    if sweep.search and sweep.threshold_key:
        ends = (row[end] for row in threshold_rows(results) for end in ("low", "high"))
        if any(end is not None and math.isinf(end) for end in ends):
            why = "The interval of a threshold is open at one end."
            yield Step(
                why, "To try twice as many values", commands.more_draws(2 * sweep.search.draws)
            )
    elif not sweep.claims and seen & {*HAD_ICL} and has_one_seed(results):
        yield Step("With one seed, this result may be luck.", _SEEDS, commands.more_seeds())


def _waits_for_icl(results: Results) -> bool:
    """Whether ICL has yet to emerge where that matters: a supported claim needs nothing more."""
    cells = [cell for cell, fate in fates(results).items() if fate in _NOT_YET]
    if not results.manifest.sweep.claims:
        return bool(cells)
    ids = {run.row["run_id"] for cell in cells for run in cell.all_runs}
    return any(
        ids.intersection(each.run_ids)
        for verdict in verdicts(results)
        for each in verdict.comparisons
        if each.outcome != "supported" and each.both_at != "ceiling"
    )


def has_one_seed(results: Results) -> bool:
    return all(len({run.row["seed"] for run in cell.all_runs}) == 1 for cell in cells_of(results))
