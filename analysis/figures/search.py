"""Figures about a search: where runs learned, and what more draws buy."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.figures.drawing.arrangement import (
    Keys,
    arrange,
    arrange_as_asked,
    caption,
    hover_text,
)
from analysis.figures.drawing.axes import score_axis, searched_axis, worst_end
from analysis.figures.drawing.canvas import DIVERGED
from analysis.figures.drawing.lines import mark_references
from analysis.figures.drawing.plot import Plot
from analysis.figures.drawing.theme import MUTED, escaped
from analysis.stats.emergence import emergence, learned_in_weights
from analysis.stats.picking import last_scored, peak_of
from analysis.stats.scored_runs import ScoredRun, all_runs
from analysis.store.results import Results
from analysis.store.status import Status, has_ended
from search_spaces.errors import InputError
from search_spaces.settings.sweep import Range
from search_spaces.settings.task_description import TaskDescription

_IWL_ONLY = "IWL only"
_MARKERS: dict[str, dict[str, Any]] = {
    "ICL emerged": {"symbol": "circle", "size": 13},
    "ICL emerged late": {"symbol": "circle", "size": 9, "opacity": 0.6},
    _IWL_ONLY: {"symbol": "square", "size": 9, "opacity": 0.6},
    "stalled": {"symbol": "circle-open", "size": 8},
    "pruned": {"symbol": "triangle-down-open", "size": 8},
    "unfinished": {"symbol": "diamond-open-dot", "size": 7, "opacity": 0.5},
}


def search_map(results: Results, keys: Sequence[str] | None = None) -> Plot:
    """Where runs learned, stalled or diverged, over two searched keys: by default the first two.

    With one key, the other axis is the peak ICL score.
    """
    space, task = _space(results), results.manifest.sweep.task
    keys = list(keys or list(space)[:2])
    if len(keys) > 2 or not set(keys) <= set(space):
        raise InputError(f"keys: give a list of one or two of {', '.join(space)}.")

    peak = score_axis(task, task.icl, all_runs(results), "peak")

    def height(run: ScoredRun) -> float:
        value = run.row[keys[1]] if len(keys) == 2 else peak_of(task, run).value(task.icl)
        unscored = run.diverged and len(keys) == 1 and math.isnan(value)
        return worst_end(peak, task.metrics[task.icl.metric]) if unscored else value

    canvas, placed, _ = arrange(results, [])
    for each in placed:
        by_outcome: dict[str, list[ScoredRun]] = defaultdict(list)
        for run in each.cell.runs:
            by_outcome[run_outcome(task, run)].append(run)
        for name, runs in by_outcome.items():
            x, y = [run.row[keys[0]] for run in runs], list(map(height, runs))
            text = [hover_text(results, run) for run in runs]
            ids = [run.row["run_id"] for run in runs]
            if name == DIVERGED:
                canvas.diverged(each.panel, x, y, text, ids=ids)
                continue
            style = {"mode": "markers", "legendgroup": name, "hoverinfo": "text"}
            marker = _MARKERS[name] | {"color": each.colour}
            canvas.add(each.panel, x=x, y=y, text=text, ids=ids, marker=marker, **style)
    for name, marker in _MARKERS.items():
        if task.iwl or name != _IWL_ONLY:
            canvas.legend_entry(name, mode="markers", marker=marker | {"color": MUTED})
    axes = [*(searched_axis(task, key, space[key]) for key in keys), peak]
    return canvas.plot("What became of each run", [caption(results)], axes[0], axes[1])


def run_outcome(task: TaskDescription, run: ScoredRun) -> str:
    if run.diverged:
        return DIVERGED
    state = emergence(task, run).state
    if state == "emerged":
        return "ICL emerged"
    if not has_ended(run.row):
        return "unfinished"
    if state == "late":
        return "ICL emerged late"
    if run.row["status"] == Status.PRUNED:
        return "pruned"
    return _IWL_ONLY if learned_in_weights(task, run, last_scored(task, run)) else "stalled"


def expected_best(results: Results, *, colour: Keys = None, panel: Keys = None) -> Plot:
    """The peak ICL to expect from the best of k draws, picked as for verdicts."""
    _space(results)
    if results.manifest.sweep.sampler.adaptive:
        raise InputError(
            "An adaptive search's draws depend on each other, so it has no such curve."
        )
    canvas, placed, legend = arrange_as_asked(results, colour, panel)
    task, most = results.manifest.sweep.task, 1
    for each in placed:
        by_seed: dict[int, list[tuple[float, float]]] = defaultdict(list)
        for run in each.cell.runs:
            peak = peak_of(task, run)
            scores = task.oriented(task.picking, peak.value(task.picking)), peak.value(task.icl)
            if not math.isnan(sum(scores)):
                by_seed[run.row["seed"]].append(scores)
        if not by_seed:
            continue
        draws = min(map(len, by_seed.values()))
        most = max(most, draws)
        expected = np.mean([best_of_k(pairs)[:draws] for pairs in by_seed.values()], axis=0)
        canvas.add(
            each.panel,
            x=np.arange(1, draws + 1),
            y=expected,
            mode="lines+markers" if draws <= 30 else "lines",
            line={"color": each.colour, "width": 2.2},
            legendgroup=each.name,
            meta=each.run_ids,
            hovertemplate=f"{escaped(each.name)}: %{{y:.4~g}} with %{{x}} draws<extra></extra>",
        )
    mark_references(canvas, task, placed, task.icl)
    x = {"title": "draws", "range": [0.5, most + 0.5], "nticks": min(most, 8)}
    y = score_axis(task, task.icl, all_runs(results), "peak")
    return canvas.plot("Expected best ICL by number of draws", [caption(results)], x, y, legend)


def best_of_k(pairs: Sequence[tuple[float, float]]) -> NDArray[np.float64]:
    """For each k, the mean over all k-subsets of the second score of the best by the first."""
    picking, reported = np.array(pairs).T
    # Tied draws are equally likely to be picked.
    _, ties, counts = np.unique(picking, return_inverse=True, return_counts=True)
    ranked = np.repeat(np.bincount(ties, reported) / counts, counts)
    below = np.arange(len(ranked))
    weights = np.ones(len(ranked))  # in proportion to the subsets in which each draw is the best
    expected = []
    for k in range(1, len(ranked) + 1):
        weights /= weights.sum()
        expected.append(weights @ ranked)
        weights *= np.maximum(below - k + 1, 0)
    return np.array(expected)


def _space(results: Results) -> dict[str, Range]:
    sweep = results.manifest.sweep
    if sweep.search is None or not sweep.searched_keys:
        raise InputError(f"{sweep.name} searches no setting. This figure needs a search.space.")
    return {key: sweep.search.space[key] for key in sweep.searched_keys}
