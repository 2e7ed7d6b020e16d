"""What a phase map shows, apart from its drawing: the runs and the outcome of each cell."""

import itertools
import statistics
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from analysis.stats.emergence import learned_in_weights, learns_in_context
from analysis.stats.pairs import values_stood_for
from analysis.stats.picking import Pick, budgets, pick
from analysis.stats.scored_runs import ScoredRun, cells_of, finite
from analysis.stats.wording import cell_name, require_varied
from analysis.store.results import Results
from search_spaces.errors import InputError
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import Score, TaskDescription

STEP = "step"
ICL, IWL, BOTH, NEITHER, SPLIT = "ICL", "IWL", "both", "neither", "seeds differ"
NO_ICL = "no ICL"  # of a task that has no IWL


class MapCell(NamedTuple):
    x: Any
    y: Any
    picks: list[Pick]  # one for each seed that has a result

    @property
    def diverged(self) -> int:
        return sum(not each.measured for each in self.picks)

    def values(self, score: Score) -> list[float]:
        """Empty where nothing was measured: divergence alone gives a cell no colour."""
        if self.diverged == len(self.picks):
            return []
        return finite(each.value(score) for each in self.picks)

    def mean(self, score: Score) -> float | None:
        return statistics.fmean(values) if (values := self.values(score)) else None

    def kinds(self, kind_of: Callable[[Pick], str | None]) -> Counter[str]:
        return Counter(filter(None, (kind_of(each) for each in self.picks if each.measured)))

    def kind(self, kind_of: Callable[[Pick], str | None]) -> str | None:
        """That of most seeds that did not diverge."""
        counts = self.kinds(kind_of)
        if not counts:
            return None
        [(name, count)] = counts.most_common(1)
        return name if 2 * count > counts.total() else SPLIT


def phase(task: TaskDescription, until: int, each: Pick) -> str:
    icl, iwl = learns_in_context(task, *each, until), learned_in_weights(task, *each)
    if task.iwl is None:
        return ICL if icl else NO_ICL
    return BOTH if icl and iwl else ICL if icl else IWL if iwl else NEITHER


def map_cells(
    results: Results, x: str, y: str, score: Score, at: str | int
) -> dict[str, list[MapCell]]:
    """The cells of each panel, by its title."""
    sweep = results.manifest.sweep
    task, given = sweep.task, budgets(sweep, cells_of(results))
    _check(results, x, y, at)
    panels: dict[str, list[MapCell]] = {}
    for cell, budget in given.items():
        cells = panels.setdefault(panel_title(sweep, cell.settings, (x, y)), [])
        # Along a searched setting each draw is a cell, so none competes with another.
        drawn = {x, y} & set(sweep.searched_keys)
        runs = cell.runs if drawn else budget.runs(cell)
        groups: dict[tuple[Any, Any], list[ScoredRun]] = {}
        for run in runs:
            xs, ys = (
                values_stood_for(sweep, cell, key) if key in cell.settings else [run.row.get(key)]
                for key in (x, y)
            )
            for place in itertools.product(xs, ys):
                groups.setdefault(place, []).append(run)
        for (across, up), members in groups.items():
            if y == STEP:
                cells += [
                    MapCell(across, step, pick(task, members, score, "final", step))
                    for step in steps_scored(results)
                ]
            else:
                when, until = (at, budget.steps) if isinstance(at, str) else ("final", at)
                cells.append(MapCell(across, up, pick(task, members, score, when, until)))
    return panels


def panel_title(sweep: Sweep, settings: Mapping[str, Any], axes: Collection[str]) -> str:
    others = {key: settings[key] for key in sweep.varied_keys if key not in axes}
    return cell_name(sweep.task, others) if others else ""


def steps_scored(results: Results) -> list[int]:
    task = results.manifest.sweep.task
    curves = (run.curve(task.icl) for cell in cells_of(results) for run in cell.runs)
    return sorted({step for curve in curves for step in curve.steps.tolist()})


def _check(results: Results, x: str, y: str, at: str | int) -> None:
    sweep = results.manifest.sweep
    keys = [*sweep.varied_keys, *sweep.searched_keys]
    require_varied("x", x, keys)
    require_varied("y", y, [*keys, STEP])
    if x == y:
        raise InputError(f"y: {y} is x too. Give another setting, or {STEP}.")
    if y == STEP and at != "final":
        raise InputError("at: every step is shown already. Leave it out.")
    if at not in ("final", "peak") and at not in (steps := steps_scored(results)):
        some = ", ".join(map(str, steps if len(steps) < 8 else [*steps[:3], "…", steps[-1]]))
        raise InputError(f"at: should be final, peak or a step that was scored ({some}).")
