"""A scorecard in words, which its page, the terminal and the exported tables share."""

import math
from collections.abc import Sequence

from analysis.stats.scorecard import Entry, Scorecard, TestScores
from analysis.stats.standings import (
    BOTH_AT,
    DIVERGED,
    NO_SCORE,
    SIZES_DIFFER,
    SIZES_WITHIN,
    TOO_CLOSE,
    UNFINISHED,
)
from analysis.stats.wording import counted
from search_spaces.printing import flag_in_words
from search_spaces.tasks.scorecard import TESTS

NOT_KNOWN = "not known"
_AGAINST = {
    "ahead": "ahead of",
    "level": "level with",
    "behind": "behind",
    "undecided": "undecided against",
}
_REMEDIES = {
    UNFINISHED: "Run the same command again to finish it.",
    NO_SCORE: "The test's table gives the cause.",
    BOTH_AT["chance"]: "Both are at chance or worse, which says nothing about which is the better. "
    "More steps may tell them apart.",
    BOTH_AT[
        "ceiling"
    ]: "Both are at the best predictor's score, so this test cannot tell them apart. "
    "See which learned it sooner.",
    DIVERGED: "A run whose loss became infinite or NaN is never taken as evidence.",
    TOO_CLOSE: "The seeds differ too much to say. More of them may decide it, as with "
    "`--confirm 8`.",
    SIZES_DIFFER: f"Their parameter counts are more than {SIZES_WITHIN:.0%} apart, which could "
    "explain the result. Another count for all may suit both, as with `--set model.parameters=N`.",
}


def title(scorecard: Scorecard) -> str:
    newcomer = scorecard.card.newcomer
    return f"Scorecard of {scorecard.name_of(newcomer) if newcomer else 'the baselines'}"


def caption(scorecard: Scorecard) -> str:
    """The module in full, the scale and each `--set`, so that no miniature passes for more."""
    scales = [f"{sweep.scale} scale" for sweep in scorecard.sweeps]
    having: dict[str, list[str]] = {}
    for test in scorecard.tests:
        for flag in _flags(test):
            having.setdefault(flag, []).append(test.title)
    # A command that was stopped, or a test that has grown by itself, leaves the tests unlike.
    flags = [
        flag + f" (only in {listed(titles)})" * (len(titles) < len(scorecard.sweeps))
        for flag, titles in having.items()
        if not flag.startswith(("model.arch=", "grid.model.arch="))
    ]
    return " · ".join(dict.fromkeys(filter(None, [scorecard.card.newcomer, *scales, *flags])))


def _flags(test: TestScores) -> list[str]:
    """A store keeps the most that any command asked for, but its scores may rest on less."""
    given = dict(test.results.manifest.sweep.overrides) if test.results else {}
    for entry in _scored(test)[-1:]:
        used = {"steps": entry.steps, "search.draws": entry.draws, "search.confirm": entry.seeds}
        given |= {key: str(value) for key, value in used.items() if key in given}
    return [flag_in_words(f"{key}={value}") for key, value in given.items()]


def notices(scorecard: Scorecard) -> list[str]:
    """What a reader has to know before any number."""
    found = list(scorecard.warnings)
    if any(sweep.scale == "smoke" for sweep in scorecard.sweeps):
        found.append(
            "Smoke scale only shows that a model runs. Nothing is learned in so few steps."
        )
    return found


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def learning(entry: Entry) -> str:
    """How far it got, in a few words."""
    if entry.score is None:
        return "failed" if entry.failed else "no score"
    if entry.emerged:
        return "learned" if entry.emerged == entry.seeds else f"learned in {_share(entry)}"
    return "partly learned" if entry.beats_chance else "not seen to beat chance"


def answer(scorecard: Scorecard, test: TestScores) -> str:
    """Such as `Learned. Ahead of LSTM. Behind Transformer.`"""
    assert test.newcomer is not None
    if test.newcomer.score is None:
        return "Failed: " * test.newcomer.failed + test.newcomer.cause
    groups: dict[tuple[str, str], list[str]] = {}
    for rank in _AGAINST:
        for each in test.baselines:
            if each.standing and each.standing.rank == rank:
                key = rank, each.standing.why
                groups.setdefault(key, []).append(scorecard.name_of(each.arch))
    parts = [
        f"{_AGAINST[rank]} "
        + ("every baseline" if len(names) == len(test.baselines) else listed(names))
        + (f" ({why})" if why else "")
        for (rank, why), names in groups.items()
    ]
    return " ".join(f"{each[0].upper()}{each[1:]}." for each in [learning(test.newcomer), *parts])


def remedies(scorecard: Scorecard) -> dict[str, str]:
    """What each reason that stands beside a verdict means."""
    standings = (each.standing for test in scorecard.tests for each in test.baselines)
    given = {each.why for each in standings if each}
    return {why: text for why, text in _REMEDIES.items() if why in given}


def number(value: float | None, signed: bool = False) -> str:
    if value is None or math.isnan(value):
        return NOT_KNOWN
    return format(value, f"{'+' * signed}{'.3f' if abs(value) < 1e4 else '.2e'}").replace("-", "−")


def interval(low: float | None, high: float | None, signed: bool = False) -> str:
    return NOT_KNOWN if low is None else f"{number(low, signed)} to {number(high, signed)}"


def levels(test: TestScores) -> str:
    """The score, and what it is read against."""
    best = f"the best predictor ({test.best_is})" if test.best_is else "a perfect model"
    chance = f"Chance ({test.chance_is})" if test.chance_is else "Chance"
    return (
        f"Score: {test.metric}; {'higher' if test.higher_is_better else 'lower'} is better. "
        f"{chance} is {number(test.chance)}, and {best} scores {number(test.best)}. "
        f"Two scores are “level” if they differ by less than {number(test.margin)}."
    )


def basis(test: TestScores) -> str:
    """What the scores rest on. Where they differ in it, the notes say."""
    return _basis(scored[-1]) if (scored := _scored(test)) else ""


def onset(entry: Entry) -> str:
    if entry.onset_step is None:
        return "never"
    return f"{entry.onset_step:,.0f}" + (f" ({_share(entry)})" * (entry.emerged != entry.seeds))


def parameters(entry: Entry) -> str:
    return f"{entry.parameters:,}" if entry.parameters else ""


def limits(test: TestScores, entry: Entry) -> list[str]:
    """What sets this score apart from the test's others. No table shows it without them."""
    found = [f"its score rests on {_basis(entry)}."] * (_basis(entry) != basis(test))
    lost = f"{entry.diverged} of {entry.seeds} fresh seeds diverged, which counts as chance."
    return [] if entry.score is None else found + [lost] * bool(entry.diverged)


def notes(scorecard: Scorecard, test: TestScores) -> list[str]:
    """Each once, with the architectures that it is about."""
    about: dict[str, list[str]] = {}
    for entry in _scored(test):
        for note in (*limits(test, entry), *entry.notes):
            about.setdefault(note, []).append(scorecard.name_of(entry.arch))
    named = (
        f"{'All' if len(names) == len(test.entries) else listed(names)}: {note}"
        for note, names in about.items()
    )
    return [*test.warnings, *named]


def step_time(scorecard: Scorecard, arch: str) -> str:
    times = scorecard.card.times
    if times is None or arch not in times.seconds:
        return NOT_KNOWN
    milliseconds = 1000 * times.seconds[arch]
    return f"{milliseconds:,.{0 if milliseconds >= 100 else 1 if milliseconds >= 1 else 2}f} ms"


def timing(scorecard: Scorecard) -> str:
    """How the time a step was measured, or why it was not."""
    if (times := scorecard.card.times) is None:
        why = scorecard.card.why_untimed or "It is measured once the newcomer has trained."
        return f"The time a step is {NOT_KNOWN}. {why}"
    return (
        f"The time is that of a training step in the test “{TESTS[times.test]}”. All were timed by "
        f"turns on one {times.device}{', without tuned kernels' * times.plain_kernels}. "
        "It depends on how each is written, and on the device."
    )


def sizes(scorecard: Scorecard) -> dict[str, str]:
    """Each architecture's parameters, which differ a little from test to test."""
    counts: dict[str, list[int]] = {}
    for entry in (entry for test in scorecard.tests for entry in test.entries):
        counts.setdefault(entry.arch, []).extend(filter(None, [entry.parameters]))
    ends = {arch: sorted({min(each), max(each)}) if each else [] for arch, each in counts.items()}
    return {arch: " to ".join(map("{:,}".format, each)) or NOT_KNOWN for arch, each in ends.items()}


def _scored(test: TestScores) -> list[Entry]:
    return [each for each in test.entries if each.score is not None]


def _basis(entry: Entry) -> str:
    steps, draws = counted(entry.steps or 0, "step"), counted(entry.draws or 0, "learning rate")
    return f"{steps}, the best of {draws}, {counted(entry.seeds or 0, 'fresh seed')}"


def _share(entry: Entry) -> str:
    return f"{entry.emerged} of {entry.seeds} seeds"
