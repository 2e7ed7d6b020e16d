"""A scorecard as a table: for the terminal, as CSV and as LaTeX."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from analysis.report import latex
from analysis.report import scorecard_words as words
from analysis.report.tables import write_csv
from analysis.stats.scorecard import Entry, Scorecard, TestScores
from search_spaces.printing import one_line

_HEADINGS = ["Architecture", "Score", "95% interval", "Emerged at step", "Parameters"]
_OF_AN_ENTRY = (
    *("score", "low", "high", "beats_chance", "emerged", "onset_step", "parameters", "width"),
    *("learning_rate", "steps", "draws", "seeds", "diverged", "cause"),
)


def terminal_lines(scorecard: Scorecard) -> list[str]:
    """Every test's rows in the same columns, and then the answers, which so stay on the screen."""
    headings = _HEADINGS + ["The newcomer is"] * bool(scorecard.card.newcomer)
    rows = {test.name: [_row(scorecard, each) for each in test.entries] for test in scorecard.tests}
    full = [row for each in rows.values() for row in each if len(row) > 2]
    widths = [max(len(row[at]) for row in [headings, *full]) for at in range(len(headings))]

    def aligned(row: list[str]) -> str:
        numbers = range(1, len(_HEADINGS)) if len(row) > 2 else ()
        parts = (
            text.rjust(width) if at in numbers else text.ljust(width)
            for at, (text, width) in enumerate(zip(row, widths, strict=False))
        )
        return f"  {'  '.join(parts)}".rstrip()

    lines = [words.title(scorecard), words.caption(scorecard), "", aligned(headings)]
    for test in scorecard.tests:
        lines += ["", f"{test.title} ({words.basis(test)})".removesuffix(" ()")]
        lines += [words.levels(test)] if test.results else []
        lines += map(aligned, rows[test.name])
        lines += [f"  Warning: {each}" for each in test.warnings]
        lines += [f"  {each}" for each in words.notes(scorecard, test)[len(test.warnings) :]]
    lines += ["", words.timing(scorecard)]
    if times := scorecard.card.times:
        timed = ([scorecard.name_of(a), words.step_time(scorecard, a)] for a in times.seconds)
        lines += map(aligned, timed)
    if scorecard.card.newcomer:
        lines += ["", *(f"{t.title}: {words.answer(scorecard, t)}" for t in scorecard.tests)]
    return list(map(one_line, lines + words.notices(scorecard)))


def _row(scorecard: Scorecard, entry: Entry) -> list[str]:
    name = scorecard.name_of(entry.arch)
    if entry.score is None:
        return [name, "Failed: " * entry.failed + entry.cause]
    rank, why, _ = entry.standing or ("", "", None)
    return [
        name,
        words.number(entry.score),
        words.interval(entry.low, entry.high),
        words.onset(entry),
        words.parameters(entry),
        f"{rank}: {why}" if why else rank,
    ]


def export_csv(scorecard: Scorecard, folder: Path) -> list[Path]:
    """A row for each test and architecture."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = (_csv_row(scorecard, test, each) for test in scorecard.tests for each in test.entries)
    return [path] if write_csv(path := folder / "scorecard.csv", rows) else []


def _csv_row(scorecard: Scorecard, test: TestScores, entry: Entry) -> dict[str, Any]:
    rank, why, compared = entry.standing or (None, None, None)
    times, sweep = scorecard.card.times, test.results and test.results.manifest.sweep
    seconds = times.seconds if times and times.test == test.name else {}
    about = ("metric", "higher_is_better", "chance", "best", "margin")
    return {
        "test": test.name,
        "scale": sweep and sweep.scale,
        "model.arch": entry.arch,
        "is_newcomer": entry is test.newcomer,
        **{key: getattr(entry, key) for key in _OF_AN_ENTRY},
        **{key: getattr(test, key) if sweep else None for key in about},
        "newcomer_is": rank,
        "why": why,
        "difference": compared and compared.effect,
        "difference_low": compared and compared.low,
        "difference_high": compared and compared.high,
        "seconds_per_step": seconds.get(entry.arch),
        "notes": " ".join([*test.warnings, *words.limits(test, entry), *entry.notes]),
        "runs": " ".join(entry.runs),
    }


def export_latex(scorecard: Scorecard, folder: Path) -> list[Path]:
    """One table that fits a paper's page, and one with every number."""
    folder.mkdir(parents=True, exist_ok=True)
    tables = {"scorecard": _overview(scorecard), "scorecard_tests": _details(scorecard)}
    for name, table in tables.items():
        (folder / f"{name}.tex").write_text(latex.render(table), encoding="utf-8")
    return [folder / f"{name}.tex" for name in tables]


def _overview(scorecard: Scorecard) -> latex.Table:
    tests, sizes = scorecard.tests, words.sizes(scorecard)
    rows: list[latex.Row] = []
    for arch, size in sizes.items():
        entries = (next((e for e in test.entries if e.arch == arch), None) for test in tests)
        name = latex.Entry(scorecard.name_of(arch), size, bold=arch == scorecard.card.newcomer)
        rows.append([name, *map(_score_entry, tests, entries), words.step_time(scorecard, arch)])
    rows.append(["Chance", *(words.number(test.chance) for test in tests), ""])
    rows.append(["Best predictor", *(words.number(test.best) for test in tests), ""])
    headings = [
        latex.Entry(first, f"{rest} {'↑' if test.higher_is_better else '↓'}".strip())
        for test in tests
        for first, _, rest in [test.title.partition(" ")]
    ]
    marks = " or ".join(f"{mark} {rank}" for rank, mark in _MARKS.items() if mark)
    caption = f"{_caption(scorecard)} Means over fresh seeds, above their 95% intervals."
    if newcomer := scorecard.card.newcomer:
        caption += f" A baseline's mark says that {scorecard.name_of(newcomer)} is {marks}."
        caption += " Without one, it is undecided."
    notes = [f"{test.title}: {each}" for test in tests for each in test.warnings]
    return latex.Table(
        "scorecard",
        caption,
        [latex.Entry("Architecture", "parameters"), *headings, latex.Entry("Time", "a step")],
        rows,
        [*words.notices(scorecard), *notes, words.timing(scorecard)],
    )


_MARKS = {"ahead": "(+)", "level": "(=)", "behind": "(−)", "undecided": ""}


def _score_entry(test: TestScores, entry: Entry | None) -> latex.Entry:
    if entry is None or entry.score is None:
        return latex.Entry("failed" if entry and entry.failed else "no score")
    mark = _MARKS[entry.standing.rank] if entry.standing else ""
    ends = f"[{words.number(entry.low)}, {words.number(entry.high)}]"
    return latex.Entry(
        f"{mark} {words.number(entry.score)}".strip(), ends, words.limits(test, entry)
    )


def _details(scorecard: Scorecard) -> latex.Table:
    headings = _HEADINGS + ["The newcomer is"] * bool(scorecard.card.newcomer)

    def rows(test: TestScores) -> Iterator[latex.Row]:
        heading = f"{test.title} ({words.basis(test)})".removesuffix(" ()")
        below = words.levels(test) if test.results else ""
        yield [latex.Entry(heading, below, test.warnings, bold=True)]
        for entry in test.entries:
            name, *rest = _row(scorecard, entry)
            if entry.score is None:
                rest = [words.learning(entry), *[""] * len(headings)]
            notes = [*words.limits(test, entry), *entry.notes, *filter(None, [entry.cause])]
            yield [latex.Entry(name, notes=notes), *rest[: len(headings) - 1]]

    body = [row for test in scorecard.tests for row in rows(test)]
    notes = words.notices(scorecard)
    return latex.Table("scorecard-tests", _caption(scorecard), headings, body, notes)


def _caption(scorecard: Scorecard) -> str:
    return f"{words.title(scorecard)} ({words.caption(scorecard)})."
