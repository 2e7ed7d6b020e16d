"""The Markdown tables that the docs print of published stores."""

import functools
from collections.abc import Callable, Iterable, Sequence

import analysis
from analysis.report import scorecard_words as words
from analysis.report.overview import cell_rows, threshold_table
from analysis.stats.comparisons import both_near
from analysis.stats.thresholds import rounded
from analysis.stats.verdicts import POINTS, Verdict
from analysis.stats.wording import counted, decimals, summary_scores
from analysis.store.results import Results
from published import FOLDER


@functools.cache
def results_of(name: str) -> Results:
    return analysis.load(FOLDER / name)


def verdicts(name: str) -> str:
    """Each claim with its weakest comparison."""
    judged = analysis.verdicts(results_of(name))
    bases = {each.weakest.basis for each in judged if each.weakest.basis}
    shared = bases.pop() if len(bases) == 1 else None
    rows = []
    for verdict in judged:
        shown = verdict.weakest
        places = decimals(shown.effect, shown.low, shown.high)
        effect, low, high = (
            _signed(each, places) for each in (shown.effect, shown.low, shown.high)
        )
        notes = [
            *[f"Weakest: {shown.label}."] * (len(verdict.comparisons) > 1),
            *[f"{shown.basis}."] * bool(shown.basis and not shared),
            *verdict.notes,
        ]
        interval = low and f"{low} to {high}"
        rows.append([verdict.says, _outcome(verdict), effect, interval, " ".join(notes)])
    table = markdown_table(["Claim", "Verdict", "Effect", "95% interval", "Notes"], rows)
    return f"{table}\n\nEach verdict rests on {shared}." if shared else table


def scores(name: str) -> str:
    """Each cell's scores, as the mean ± one standard deviation over its seeds."""
    results, rows = results_of(name), []
    sweep = results.manifest.sweep
    shown = summary_scores(sweep.task, picks_draws=sweep.picks_draws)
    for row in cell_rows(results):
        emerged = f"Not within {counted(row['final_step'], 'step')}"
        if row["emerged"]:
            emerged = f"In {row['emerged']} of {counted(row['counted'], 'run')}"
            emerged += f", at a median step of {row['median_onset_step']:,.0f}"
        means = (
            f"{row[score]:.3f}" + ("" if (sd := row[f"{score}_sd"]) is None else f" ± {sd:.3f}")
            for score in shown
        )
        rows.append([row["name"], *means, emerged])
    return markdown_table(["Settings", *shown.values(), "ICL emerged"], rows)


def thresholds(name: str) -> str:
    rows = []
    for row in threshold_table(results_of(name)):
        found = row["estimate"] is not None
        numbers = [rounded(row["estimate"]) if found else "", row["interval"]]
        rows.append([row["name"], *numbers, str(row["runs"]), row["notes"]])
    return markdown_table(["Settings", "Threshold", "95% interval", "Runs", "Notes"], rows)


def headline(*names: str) -> str:
    """A row for each store, which spells out every claim that is not plainly supported."""
    rows = []
    for name in names:
        sweep, judged = results_of(name).manifest.sweep, analysis.verdicts(results_of(name))
        others = [each for each in judged if each.outcome != "supported" or each.provisional]
        remarks = [f"{each.says}: {_outcome(each)}" for each in others]
        remarks += [
            f"{each.says}: supported, but {both_near('chance')}"
            for each in judged
            if each not in others and each.weakest.both_at == "chance"
        ]
        rows.append(
            [
                f"[`{sweep.name}`](published/{name})",
                f"{sweep.scale}, {counted(sweep.schedule.steps, 'step')}",
                f"{len(judged) - len(others)} of {len(judged)}",
                "<br>".join(remarks),
            ]
        )
    return markdown_table(["Sweep", "Scale", "Claims supported", "Exceptions"], rows)


def scorecard(name: str) -> str:
    """Each architecture's score on each test. Beside a baseline's, how the newcomer stands."""
    card = analysis.load_scorecard(FOLDER / name)
    rows = {arch: [card.name_of(arch), size] for arch, size in words.sizes(card).items()}
    for test in card.tests:
        for each in test.entries:
            text = words.learning(each)
            if each.score is not None:
                text = f"{words.number(each.score)} ({words.interval(each.low, each.high)})"
            rows[each.arch].append(
                text + (f"<br>newcomer: {each.standing.rank}" if each.standing else "")
            )
    levels = [
        ["Chance", "", *(words.number(test.chance) for test in card.tests)],
        ["Best predictor", "", *(words.number(test.best) for test in card.tests)],
    ]
    headings = (f"{test.title} {'↑' if test.higher_is_better else '↓'}" for test in card.tests)
    return markdown_table(["Architecture", "Parameters", *headings], [*rows.values(), *levels])


TABLES: dict[str, Callable[..., str]] = {
    table.__name__: table for table in (verdicts, scores, thresholds, headline, scorecard)
}


def _outcome(verdict: Verdict) -> str:
    text = f"**{verdict.outcome}**" if verdict.outcome == "contradicted" else verdict.outcome
    text += f", {POINTS[verdict.direction]}" if verdict.direction else ""
    return text + " (provisional)" * verdict.provisional


def _signed(value: float | None, places: int) -> str:
    return "" if value is None else f"{value:+.{places}f}".replace("-", "−")


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cell.replace('|', r'&#124;') for cell in row)} |" for row in rows]
    return "\n".join([f"| {' | '.join(headings)} |", "|---" * len(headings) + "|", *lines])
