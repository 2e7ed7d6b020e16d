"""The value of a setting at which ICL emerges in half of the runs."""

import contextlib
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import scipy  # which imports each of its modules on first use

from analysis.stats.clamps import clamp_notes, ever_clamped
from analysis.stats.emergence import IN_A_ROW, THRESHOLD, emergence
from analysis.stats.picking import Budget, equal_budget, last_scored
from analysis.stats.scored_runs import Cell, ScoredRun, all_runs, cells_of, once_per_results
from analysis.stats.summaries import as_table
from analysis.stats.wording import cell_name, counted, require_varied, setting_name
from analysis.store.results import Results
from analysis.store.status import has_ended
from search_spaces.errors import InputError
from search_spaces.printing import one_line
from search_spaces.search.boundary import INTERVAL, Crossing, Tally
from search_spaces.search.draws import Axis
from search_spaces.settings.sweep import CONDITION, Sweep

_COLUMNS = {
    "key": pa.string(),
    **dict.fromkeys(["estimate", "low", "high"], pa.float64()),
    "emerges": pa.string(),  # above or below the estimate
    **dict.fromkeys(["steps", "runs", "emerged"], pa.int64()),
    "notes": pa.string(),
}

# How much better than none or one that 2, 3 or 4 crossings have to explain the runs. Luck within
# one gradual crossing often looks like three.
_ODDS_FOR_SEVERAL = 3, 50, 50
# A seed with a sharp threshold of its own shows, over any number of runs, only that threshold. This
# is its Fisher information about a logistic's centre, where a run has p (1 - p).
_INFORMATION_OF_A_SEED = 1 / 3


class Estimate(NamedTuple):
    crossings: Literal["none", "one", "several"]
    estimate: float | None = None
    low: float | None = None  # infinite where the interval leaves the range
    high: float | None = None
    rises: bool | None = None


def estimate(
    axis: Axis, values: Sequence[float], succeeded: Sequence[bool], seeds: Sequence[Hashable]
) -> Estimate:
    """`axis` spans the `values`. Runs with equal `seeds` may not be independent."""
    places = axis.place(values)
    tally = Tally.of(places, succeeded)
    if not (tally.successes.any() and tally.failures.any()):
        return Estimate("none")
    crossing = Crossing(tally)
    flat, sharp, *more = _log_evidence_by_crossings(tally)
    once = max(sharp, crossing.log_evidence)
    needed = max(flat, once) + np.log(_ODDS_FOR_SEVERAL)
    if (more > needed[: len(more)]).any():
        return Estimate("several")

    if 1 < len(set(seeds)) < len(seeds):
        chances = crossing.chances(places)
        _, seed = np.unique([repr(each) for each in seeds], return_inverse=True)
        information = np.bincount(seed, crossing.weights @ (chances * (1 - chances)))
        most = _INFORMATION_OF_A_SEED * (1 - 1 / len(information))  # their spread is unknown too
        weights = np.minimum(1, most / information)[seed]
        crossing = Crossing(Tally.of(places, succeeded, weights))
    low, high, middle = crossing.quantiles([*INTERVAL, 0.5])
    if flat >= once or not 0 <= middle <= 1:
        return Estimate("none")

    # Where the two sides do not overlap, the crossing could be anywhere in the gap.
    before = np.asarray(succeeded) != crossing.rises
    if (last := places[before].max()) < (first := places[~before].min()):
        low, high = min(low, last), max(high, first)
    return Estimate(
        "one",
        axis.value(middle),
        axis.value(low) if low >= 0 else -math.inf,
        axis.value(high) if high <= 1 else math.inf,
        crossing.rises,
    )


def _log_evidence_by_crossings(tally: Tally) -> list[float]:
    """For 0, 1, 2, ... crossings: of stretches that each have a rate of their own, in turn above
    and below a half, averaged over where they could end. Rates have Jeffreys' prior."""
    size = len(tally.places)
    sums = (np.concatenate([[0], np.cumsum(each)]) for each in (tally.successes, tally.failures))
    yes, no = (np.maximum(each - each[:, None], 0) + 0.5 for each in sums)  # by start and end
    with np.errstate(divide="ignore"):
        halves = np.log([scipy.special.betainc(yes, no, 0.5), scipy.special.betainc(no, yes, 0.5)])
    stretch = halves + scipy.special.betaln(yes, no) - math.log(math.pi / 2)
    stretch[:, np.tri(size + 1, dtype=bool)] = -math.inf

    found, ending = [], stretch[:, 0]  # by the last stretch's side and end
    for crossings in range(min(2 + len(_ODDS_FOR_SEVERAL), size)):
        placements = 2 * math.comb(size - 1, crossings)
        found.append(float(scipy.special.logsumexp(ending[:, -1]) - math.log(placements)))
        ending = scipy.special.logsumexp(ending[::-1, :, None] + stretch, axis=1)
    return found


def thresholds(
    results: Results, key: str, *, threshold: float = THRESHOLD, in_a_row: int = IN_A_ROW
) -> pa.Table:
    """For each other cell, where along `key` ICL emerges in half of the runs within `steps`.

    `low` and `high` are a 95% interval, and infinite where that leaves the range that was tried.
    Unless the range holds exactly one crossing the numbers are null, and `notes` says why.
    """
    sweep, cells = results.manifest.sweep, cells_of(results)
    require_varied("key", key, [*sweep.varied_keys, *sweep.searched_keys])
    if key in sweep.varied_keys and not _numbers(all_runs(results), key):
        raise InputError(f"key: {key} takes no numbers, so it has no threshold.")
    others = [each for each in sweep.varied_keys if each != key]
    groups: dict[tuple[Any, ...], list[Cell]] = {}
    for cell in cells:
        groups.setdefault(tuple(cell.settings[each] for each in others), []).append(cell)
    budget = equal_budget(sweep, cells)
    if key in sweep.searched_keys:  # then further draws only sharpen the estimate
        budget = Budget(sweep.run_count, budget.steps)
    rows = [
        dict(zip(others, settings, strict=True))
        | _row(sweep, key, members, budget, threshold, in_a_row)
        for settings, members in groups.items()
    ]
    return as_table(results, rows, others, _COLUMNS)


def threshold_keys(results: Results) -> list[str]:
    """Those that a report shows: a boundary search's, or each with three numbers in the grid."""
    sweep = results.manifest.sweep
    if sweep.threshold_key:
        return [sweep.threshold_key]
    keys = (key for key in sweep.varied_keys if not key.endswith(".seed"))
    return [key for key in keys if len(_numbers(all_runs(results), key)) > 2]


@once_per_results
def threshold_rows(results: Results) -> list[dict[str, Any]]:
    """Along each setting that deserves one."""
    return [row for key in threshold_keys(results) for row in thresholds(results, key).to_pylist()]


def threshold_line(sweep: Sweep, row: Mapping[str, Any]) -> str:
    """A row of `thresholds` in a sentence or two."""
    name = setting_name(sweep.task, row["key"])
    others = {key: value for key, value in row.items() if key not in _COLUMNS}
    finding = f"ICL has no threshold of {name}"
    if row["estimate"] is not None:
        middle, interval = rounded(row["estimate"]), interval_in_words(row)
        finding = f"ICL emerges with {name} {row['emerges']} {middle} (95% interval {interval})"
    place = f"For {cell_name(sweep.task, others)}, " if others else ""
    basis = f"within {row['steps']:,} steps, from {counted(row['runs'], 'run')}"
    line = f"{place}{finding} {basis}. {row['notes']}".strip()
    return one_line(line)


def interval_in_words(row: Mapping[str, Any]) -> str:
    """Of a row of `thresholds` that has an estimate."""
    low, high = row["low"], row["high"]
    if math.isinf(low) and math.isinf(high):
        return "wider than the range tried"
    if math.isinf(low):
        return f"{rounded(high)} or less"
    return f"{rounded(low)} or more" if math.isinf(high) else f"{rounded(low)} to {rounded(high)}"


def _row(
    sweep: Sweep,
    key: str,
    cells: Sequence[Cell],
    budget: Budget,
    threshold: float,
    in_a_row: int,
) -> dict[str, Any]:
    task, until = sweep.task, budget.steps
    planned = [run for cell in cells for run in budget.runs(cell) if _numbers([run], key)]
    # Counting a run as soon as it has emerged would favour those that do.
    runs = [run for run in planned if has_ended(run.row) or last_scored(task, run) >= until]
    states = [emergence(task, run, threshold, in_a_row, until) for run in runs]
    succeeded = [each.succeeded for each in states]
    values = [float(run.row[key]) for run in runs]
    found = Estimate("none")
    if len(set(values)) > 1:
        # Along a grid, runs that share a seed and a draw differ in nothing else.
        in_grid = key in sweep.varied_keys
        seeds = [(run.row["seed"], run.row["draw"] if in_grid else None) for run in runs]
        found = estimate(_axis(sweep, key, values), values, succeeded, seeds)

    notes = [_range_note(found, values, succeeded), *budget.notes]
    notes += clamp_notes(entry for run in runs for entry in ever_clamped(run, task.icl))
    if found.estimate is not None and len({run.row["seed"] for run in runs}) == 1:
        notes.append("One seed: another could cross elsewhere.")
    if also := [setting_name(task, each) for each in sweep.searched_keys if each != key]:
        notes.append(f"The runs also differ in {' and '.join(also)}.")
    failed = [run for run, yes in zip(runs, succeeded, strict=True) if not yes]
    undrawn = sum(cell.draws_to_come for cell in cells)
    counts = {
        "Counted as emerged, though only at the last evaluations": sum(
            each.state == "late" for each in states
        ),
        "Began with ICL, and counted as emerged only if it lasted to the end": sum(
            each.inherited for each in states
        ),
        "Counted as not emerged, having diverged or been pruned": sum(
            run.cut_short and last_scored(task, run) < until for run in failed
        ),
        "Provisional. Still to come": len(planned) - len(runs) + undrawn,
    }
    notes += [f"{what}: {counted(count, 'run')}." for what, count in counts.items() if count]
    return found._asdict() | {
        "key": key,
        "emerges": {True: "above", False: "below", None: None}[found.rises],
        "steps": until,
        "runs": len(runs),
        "emerged": sum(succeeded),
        "notes": " ".join(filter(None, notes)),
    }


def _range_note(found: Estimate, values: Sequence[float], succeeded: Sequence[bool]) -> str:
    if len(set(values)) < 2:
        return "Fewer than two values have a result."
    tried = f"from {rounded(min(values))} to {rounded(max(values))}"
    if found.crossings == "several":
        return f"More than one crossing {tried}. Narrow the range."
    if found.crossings == "none":
        return f"No crossing {tried}: ICL emerged in {sum(succeeded)} of {len(succeeded)}."
    if found.low == -math.inf or found.high == math.inf:
        sides = ["below"] * (found.low == -math.inf) + ["above"] * (found.high == math.inf)
        return (
            f"These runs cannot rule out a threshold {' or '.join(sides)} the values tried, "
            f"{tried}. Add runs, or widen that range."
        )
    return ""


def _axis(sweep: Sweep, key: str, values: Sequence[float]) -> Axis:
    low, high = min(values), max(values)
    if sweep.search and key in sweep.search.space:
        return Axis(low, high, sweep.search.space[key].kind == "log_uniform")
    return Axis(low, high, spaced_by_ratios(values))


def spaced_by_ratios(values: Sequence[float]) -> bool:
    """Whether the values lie more evenly on a logarithmic axis than on a linear one."""
    distinct = np.unique(values)
    if distinct[0] <= 0:
        return False
    if len(distinct) < 3:
        return bool(distinct[-1] >= 10 * distinct[0])
    by_ratio, plain = (np.diff(each).std() / np.ptp(each) for each in (np.log(distinct), distinct))
    return bool(by_ratio < plain)


def _numbers(runs: Sequence[ScoredRun], key: str) -> set[float]:
    """A setting that mixes words and numbers is stored as text."""
    found = set()
    for value in (run.row[key] for run in runs if key != CONDITION):
        with contextlib.suppress(TypeError, ValueError):
            if not isinstance(value, bool) and math.isfinite(float(value)):
                found.add(float(value))
    return found


def rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
