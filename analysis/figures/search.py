"""Figures about a search: where runs learned, and what more draws buy."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.figures import captions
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
from analysis.stats.emergence import emergence, learned_in_weights, may_get_further
from analysis.stats.picking import last_scored, peak_of
from analysis.stats.scored_runs import ScoredRun, all_runs
from analysis.store.results import Results
from analysis.store.status import Status, has_ended
from search_spaces.errors import InputError
from search_spaces.settings.search import Range
from search_spaces.settings.task_description import TaskDescription


class _Outcome(NamedTuple):
    means: str
    marker: dict[str, Any]


_EMERGED, _LATE, _IWL_ONLY = "ICL emerged", "ICL emerged late", "IWL only"
_KEPT, _FADED = "ICL kept", "ICL faded"
_RISING, _IWL_RISING = "ICL still improving", "IWL still improving"
_STALLED, _PRUNED, _UNFINISHED, _UNKNOWN = "stalled", "pruned", "unfinished", "cannot tell"
_OUTCOMES = {
    _EMERGED: _Outcome(
        f"ICL got {captions.HALFWAY} at two evaluations in a row", {"symbol": "circle", "size": 13}
    ),
    _LATE: _Outcome(
        f"ICL got {captions.HALFWAY} only at the last evaluation",
        {"symbol": "circle", "size": 9, "opacity": 0.6},
    ),
    _KEPT: _Outcome("it began with ICL, and still had it", {"symbol": "star", "size": 13}),
    _FADED: _Outcome(
        f"it began with ICL, which ended less than {captions.HALFWAY}",
        {"symbol": "star-open", "size": 10},
    ),
    _RISING: _Outcome(
        "ICL had not emerged but was improving at the end, so more steps may get it there",
        {"symbol": "triangle-up", "size": 11},
    ),
    _IWL_ONLY: _Outcome(
        f"only IWL ended {captions.HALFWAY}", {"symbol": "square", "size": 9, "opacity": 0.6}
    ),
    _IWL_RISING: _Outcome(
        "neither had been learned, but IWL was improving at the end",
        {"symbol": "square-open", "size": 8},
    ),
    _STALLED: _Outcome(
        "it did not get halfway, and showed no clear gain towards the end",
        {"symbol": "circle-open", "size": 8},
    ),
    _PRUNED: _Outcome(
        "the search stopped it early, as it was behind others",
        {"symbol": "triangle-down-open", "size": 8},
    ),
    _UNFINISHED: _Outcome(
        "it has not reached its last step",
        {"symbol": "diamond-open-dot", "size": 7, "opacity": 0.5},
    ),
    _UNKNOWN: _Outcome(
        "it has only one evaluation, or its chance level is not known",
        {"symbol": "hexagon-open", "size": 8},
    ),
}


def search_map(results: Results, keys: Sequence[str] | None = None) -> Plot:
    """What became of each run, over two searched keys: by default the first two.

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
            marker = _OUTCOMES[name].marker | {"color": each.colour}
            canvas.add(each.panel, x=x, y=y, text=text, ids=ids, marker=marker, **style)
    for name, (_, marker) in _OUTCOMES.items():
        canvas.legend_entry(name, mode="markers", marker=marker | {"color": MUTED})
    axes = [*(searched_axis(task, key, space[key]) for key in keys), peak]
    plot = canvas.plot("What became of each run", [caption(results)], axes[0], axes[1])
    meanings = {name: each.means for name, each in _OUTCOMES.items()}
    meanings[DIVERGED] = "its loss stopped being a finite number"
    up = ", and as high as its ICL score at its best step" * (len(keys) == 1)
    return plot.explained(
        f"Each mark is one run, placed at the values that the search drew for it{up}.",
        *(
            f"“{name}”: {text}."
            for name, text in meanings.items()
            if name in captions.keys_of(plot)
        ),
    )


def run_outcome(task: TaskDescription, run: ScoredRun) -> str:
    if run.diverged:
        return DIVERGED
    state = emergence(task, run).state
    if state == "emerged":
        return _EMERGED
    if not has_ended(run.row):
        return _UNFINISHED
    if state != "none":
        return {"late": _LATE, "kept": _KEPT, "faded": _FADED}[state]
    if run.row["status"] == Status.PRUNED:
        return _PRUNED
    if may_get_further(task, run, task.icl):
        return _RISING
    icl = run.levels(task.icl).normalised_score(run.own_curve(task.icl).values)
    if np.isnan(icl).all():
        return _UNKNOWN
    if learned_in_weights(task, run, last_scored(task, run)):
        return _IWL_ONLY
    if task.iwl and may_get_further(task, run, task.iwl):
        return _IWL_RISING
    return _STALLED if len(icl) > 1 else _UNKNOWN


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
    x = {
        "title": "draws of hyperparameters tried",
        "range": [0.5, most + 0.5],
        "nticks": min(most, 8),
    }
    y = score_axis(task, task.icl, all_runs(results), "peak")
    plot = canvas.plot("Expected best ICL by number of draws", [caption(results)], x, y, legend)
    return plot.explained(
        "The ICL score to expect from trying this many draws and keeping the best;",
        f"{task.metrics[task.icl.metric].better} is better. It is the mean over every such subset",
        "of this search's draws. If a line is still improving at its right end, more draws may",
        "find a better run.",
        captions.marks(results, plot),
    )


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
