"""What a sweep asked, what it found and how sure that is: for the report and for the terminal."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from analysis.report.learning import final_range, where_icl_emerged
from analysis.report.next_steps import Step, has_one_seed, next_steps
from analysis.report.state import Unfinished, unfinished
from analysis.stats.arms import Limit
from analysis.stats.comparisons import BOTH_AT
from analysis.stats.confirmation import picked_draws
from analysis.stats.outcomes import needed_in_words
from analysis.stats.scored_runs import all_runs, cells_of, finite, once_per_results
from analysis.stats.thresholds import threshold_line, threshold_rows
from analysis.stats.verdicts import POINTS, Verdict, verdicts
from analysis.stats.wording import counted, decimals, listed, metric_name, setting_name
from analysis.store.results import Results
from search_spaces.printing import one_line
from search_spaces.settings.claims import Claim
from search_spaces.settings.sweep import CONDITION

_MOST_THRESHOLDS = 6
_HEADING = 10  # letters, as the terminal's other lines have
_OUTCOMES = {
    "supported": "As a rule, a claim is supported if the whole interval agrees with it",
    "contradicted": "contradicted if none of it does",
    "undecided": "undecided otherwise",
}
_LIMITS: dict[Limit, str] = {
    "improving": "A score was still improving at its last evaluation ({}).",
    "edge": "The best hyperparameters are at the edge of the range searched ({}).",
    "clamped": "A score is of a model with clamped activations, and so not the model's own ({}).",
    "inherited": "A best score may only show what the run had when it began ({}).",
    "origin": "The runs' devices or starting weights limit the result ({}).",
    "not_following": "The model is not clearly like any one reference predictor ({}).",
}


class Answer(NamedTuple):
    """Lists of sentences. The terminal leaves out the question and the terms."""

    unfinished: Unfinished | None
    question: str
    design: list[str]
    found: list[str]
    claims: list[tuple[Verdict, str]]  # each with its numbers
    sure: list[str]
    terms: list[str]  # those of `sure`
    steps: list[Step]


@once_per_results
def answer(results: Results) -> Answer:
    claims, judged, state = results.manifest.sweep.claims, verdicts(results), unfinished(results)
    parts = [where_icl_emerged(results), _thresholds(results)]
    if results.manifest.sweep.threshold_key:  # which is what such a sweep asks for
        parts.reverse()
    found = [*_tally(judged), *parts[0], *parts[1]]
    found += [] if judged else final_range(results)
    if state:
        found[0] = f"So far: {found[0]}"
    return Answer(
        state,
        _question(results),
        [*_design(results), *_measure(results)],
        found,
        [(each, _numbers(claim, each)) for claim, each in zip(claims, judged, strict=True)],
        list(_how_sure(results, judged)),
        list(_terms(judged)),
        [] if state else next_steps(results),
    )


def findings(results: Results) -> list[str]:
    """The answer as lines for a terminal. A command has a line to itself, for copying."""
    said = answer(results)
    lines = [("" if index else "Answer", text) for index, text in enumerate(said.found)]
    for number, (verdict, numbers) in enumerate(said.claims, start=1):
        state = verdict.outcome + " (provisional)" * verdict.provisional
        lines += [(f"Claim {number}", f"{state}: {verdict.says.strip()}"), ("", f"  {numbers}")]
    lines.append(("How sure", " ".join(said.sure)))
    steps = said.steps
    if now := said.unfinished:
        wait = Step("Wait for the sweep to end. Until then, any number can change.")
        steps = [wait if now.kind == "running" else Step(now.text, now.action, now.command)]
    for why, action, command in steps:
        lines.append(("Next", f"{why} {action}, run:" if command else why))
        lines += [("", f"  {command}")] if command else []
    return [f"{heading:<{_HEADING}} {one_line(text)}" for heading, text in lines if text.strip()]


def _question(results: Results) -> str:
    sweep = results.manifest.sweep
    if text := sweep.description.strip():
        return text if text[-1] in ".?!" else f"{text}."
    if names := _varied(results):
        return f"How does in-context learning depend on {listed(names)}?"
    return "Does the model learn in context?"


def _varied(results: Results) -> list[str]:
    sweep = results.manifest.sweep
    keys = [*sweep.varied_keys, *filter(None, [sweep.threshold_key])]
    return ["the condition" if key == CONDITION else setting_name(sweep.task, key) for key in keys]


def _design(results: Results) -> Iterator[str]:
    sweep, rows = results.manifest.sweep, [run.row for run in all_runs(results)]
    cells = cells_of(results)
    steps = {row["steps"] for row in rows} or {sweep.schedule.steps}
    length = "up to " * (len(steps) > 1 or bool(sweep.start)) + counted(max(steps), "step")
    varying = f", varying {listed(names)}" if (names := _varied(results)) else ""
    yield f"This sweep has {counted(len(rows), 'training run')} of {length}{varying}."
    if sweep.start:
        yield "Each begins from the weights of an earlier sweep's run."
    if sweep.search and sweep.threshold_key:
        name = setting_name(sweep.task, sweep.threshold_key)
        yield f"It chooses each value of {name} from the results so far, to find a threshold."
    elif sweep.search and sweep.picks_draws:
        drawn = [setting_name(sweep.task, key) for key in sweep.searched_keys]
        given = [count for cell in cells for count in cell.draws.values()]
        draws = [sweep.search.draws] if sweep.search.adaptive or not given else given
        yield (
            f"{'For each setting it' if names else 'It'} tries "
            f"{_from_to(draws, 'draw')} (sampled values of "
            f"{listed(drawn)}){' and picks the best' * (not sweep.confirming_seeds)}."
        )
    if fresh := len(sweep.confirming_seeds):
        given = [len(each.confirming) for each in picked_draws(sweep, cells) if each.confirming]
        yield (
            "The best draw for each score then trains on "
            f"{_from_to(given or [fresh], 'fresh seed')} (new "
            "random initialisations and batches), so that a lucky pick does not decide."
        )
    elif not sweep.threshold_key:
        seeds = [len({run.row["seed"] for run in cell.runs}) for cell in cells] or [sweep.seeds]
        what = (
            "random initialisations and batches" if max(seeds) > 1 else "one random initialisation"
        )
        yield f"{'Each setting' if names else 'It'} has {_from_to(seeds, 'seed')} ({what})."


def _from_to(counts: Collection[int], noun: str) -> str:
    return f"{min(counts):,} to " * (min(counts) < max(counts)) + counted(max(counts), noun)


def _measure(results: Results) -> Iterator[str]:
    task = results.manifest.sweep.task
    levels = finite(run.levels(task.icl).constant for run in all_runs(results))
    chance = ""
    if levels and math.isclose(min(levels), max(levels), rel_tol=0.01):
        chance = f", and chance is {levels[0]:.3g}"
    yield (
        f"The score of in-context learning (ICL) is “{task.probes[task.icl.probe].title}” "
        f"({metric_name(task, task.icl.metric)}): {task.metrics[task.icl.metric].better} is "
        f"better{chance}. ICL has “emerged” once it is halfway from chance to the best possible "
        "score."
    )
    if task.iwl:
        yield "In-weights learning (IWL) is memorising the training data."
    if results.manifest.sweep.claims:
        yield "A claim is a prediction from the sweep's file, which the results test."


def _tally(judged: Sequence[Verdict]) -> Iterator[str]:
    counts = Counter[str](each.outcome for each in judged)
    if len(counts) == 1:
        whole = {1: "The claim is", 2: "Both claims are"}.get(len(judged))
        yield f"{whole or f'All {len(judged)} claims are'} {judged[0].outcome}."
    elif counts:
        order = [each for each in (*_OUTCOMES, "unreplicated") if each in counts]
        parts = [f"{counts[each]} {'is' if counts[each] == 1 else 'are'} {each}" for each in order]
        yield f"Of the {len(judged)} claims, {listed(parts)}."


def _thresholds(results: Results) -> Iterator[str]:
    """First those with a number. A grid without any has nothing to add."""
    sweep = results.manifest.sweep
    rows = sorted(threshold_rows(results), key=lambda row: row["estimate"] is None)
    if not sweep.threshold_key and all(row["estimate"] is None for row in rows):
        return
    yield from (threshold_line(sweep, row) for row in rows[:_MOST_THRESHOLDS])
    if rest := rows[_MOST_THRESHOLDS:]:
        yield f"The report's table has {counted(len(rest), 'more row')} on thresholds."


def _numbers(claim: Claim, verdict: Verdict) -> str:
    """Of its weakest comparison."""
    shown, total = verdict.weakest, len(verdict.comparisons)
    if shown.effect is None:
        return shown.reason
    places = decimals(shown.value, shown.reference)
    text = f"{shown.label}: {shown.value:.{places}f} against {shown.reference:.{places}f}"
    if shown.low is not None:
        ends = f"{shown.low:+.{places}f} to {shown.high:+.{places}f}"
        text += f", a difference of {shown.effect:+.{places}f} (95% interval {ends})"
    text += f", in the weakest of {total} comparisons." if total > 1 else "."
    if claim.margin or shown.outcome == "undecided":  # its own words may not say
        text += f" It needs a difference {needed_in_words(claim)}."
    if shown.both_at == "chance":
        text += f" {BOTH_AT['chance']} {shown.why_at_chance}".rstrip()
    text = " ".join(filter(None, [text, shown.by_seed, verdict.scope]))
    return text + (f" Its one seed {POINTS[verdict.direction]}." if verdict.direction else "")


def _how_sure(results: Results, judged: Sequence[Verdict]) -> Iterator[str]:
    sweep = results.manifest.sweep
    if counts := {each.weakest.seeds for each in judged if each.weakest.seeds}:
        whose = "The verdicts rest" if len(judged) > 1 else "The verdict rests"
        yield f"{whose} on {_from_to(counts, 'seed')}{' a setting' * bool(sweep.axes)}."
    elif not judged and not sweep.threshold_key:
        yield "The sweep's file states no `claims`, so no difference has been tested."
        if has_one_seed(results):
            yield "One seed shows what one model did, and not that settings differ."
    for limit, sentence in _LIMITS.items():
        numbers = [
            str(number)
            for number, verdict in enumerate(judged, start=1)
            if any(limit in each.limits for each in verdict.comparisons)
        ]
        if numbers:
            yield sentence.format(f"claim{'s' * (len(numbers) > 1)} {listed(numbers)}")
    runs = all_runs(results)
    if 0 < (count := sum(run.diverged for run in runs)) < len(runs):
        yield f"{count:,} of {len(runs):,} runs diverged, and count as chance from there on."
    if sweep.threshold_key:
        yield "A threshold holds for these steps only, since longer training moves it."
    if sweep.scale == "smoke":
        yield "Smoke scale is only a check that everything runs."
    elif sweep.scale != "paper":
        yield f"This is {sweep.scale} scale, and a larger experiment may turn out otherwise."


def _terms(judged: Sequence[Verdict]) -> Iterator[str]:
    if any(each.weakest.low is not None for each in judged):
        yield "A 95% interval allows for luck in the seeds and in the test sequences."
        yield "{}, {}, and {}.".format(*_OUTCOMES.values())
    if any(each.outcome == "unreplicated" for each in judged):
        yield "A claim is unreplicated if it rests on one seed, and needs more to be decided."
