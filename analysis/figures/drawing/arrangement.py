"""Which panel and colour each cell of any grid gets."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from analysis.figures.drawing.canvas import CHANCE, CONSTANT, DIVERGED, INTERVENTION, Canvas
from analysis.figures.drawing.theme import (
    architecture_colour,
    distinct_colours,
    ordered_colours,
    wrapped,
)
from analysis.stats.confirmation import is_complete
from analysis.stats.picking import budgets, equal_budget
from analysis.stats.scored_runs import Cell, ScoredRun, all_runs, cells_of
from analysis.stats.wording import cell_name, require_varied, setting_name, sweep_names, value_name
from analysis.store.results import Results
from search_spaces.errors import InputError
from search_spaces.settings.interventions import INTERVENTIONS
from search_spaces.settings.run import ARCH, is_problem_setting
from search_spaces.settings.sweep import CONDITION, Sweep
from search_spaces.settings.task_description import RAREST, Score, TaskDescription

_HOVER_LETTERS = 32  # in a line, so that a label fits beside its point on a phone
Keys = str | Sequence[str] | None  # of settings that the grid varies


class Placed(NamedTuple):
    cell: Cell
    panel: int
    colour: str
    name: str  # in the legend
    results: Results  # that the cell is of

    @property
    def run_ids(self) -> list[str]:
        return [run.row["run_id"] for run in self.cell.runs]


class Arrangement(NamedTuple):
    canvas: Canvas
    placed: list[Placed]
    legend: str


def caption(results: Results) -> str:
    """A figure travels without its report, so it says what it is from."""
    sweep = results.manifest.sweep
    complete = is_complete(sweep, cells_of(results))
    return sweep.caption(results.clamped) + ("" if complete else " · provisional")


def shared_task(sweeps: Sequence[Results]) -> TaskDescription:
    names = list(dict.fromkeys(each.manifest.sweep.task_family for each in sweeps))
    if len(names) > 1:
        raise InputError(f"The scores of {' and '.join(names)} share no axis. Draw each by itself.")
    # Every store has the scores under the commonest labels, and only some those under the rarest.
    resolved = [each.manifest.sweep for each in sweeps]
    return min(resolved, key=lambda sweep: sweep.schedule.eval_labels == RAREST).task


def captions_of(sweeps: Sequence[Results]) -> list[str]:
    named = zip(sweep_names(sweeps), sweeps, strict=True)
    return [
        f"{name}: " * (name != each.manifest.sweep.name) + caption(each) for name, each in named
    ]


def sweep_colours(sweeps: Sequence[Results]) -> list[str]:
    """None is a reference predictor's, so that a colour means one thing beside those too."""
    counts = [len(each.manifest.sweep.task.predictors) for each in sweeps]
    taken = {colour for n in counts if n > 1 for colour in distinct_colours(n + 1)[1:]}
    spare = [each for each in distinct_colours(len(sweeps) + len(taken)) if each not in taken]
    return spare[: len(sweeps)]


def budget_notes(results: Results) -> str:
    """What a figure of final scores leaves out, or has yet to see."""
    sweep, cells = results.manifest.sweep, cells_of(results)
    shared = equal_budget(sweep, cells)
    notes = list(shared.notes)
    if early := sorted({each.steps for each in budgets(sweep, cells).values()} - {shared.steps}):
        reached = " to ".join(f"{step:,}" for step in dict.fromkeys([early[0], early[-1]]))
        notes.append(f"Unfinished cells are read at step {reached} of {shared.steps:,}.")
    return " ".join(notes)


def _colour_keys(results: Results, colour: Keys, panel: Keys) -> list[str] | None:
    """The settings that a user wants told apart by colour. None leaves that to the figure."""
    varied = results.manifest.sweep.varied_keys
    by_colour, by_panel = _checked("colour", colour, varied), _checked("panel", panel, varied)
    for key in set(by_colour) & set(by_panel):
        raise InputError(f"{key}: is given as both colour and panel. Choose one.")
    if not by_colour and not by_panel:
        return None
    return by_colour or [key for key in varied if key not in by_panel]


def _checked(role: str, given: Keys, varied: Sequence[str]) -> list[str]:
    keys = [given] if isinstance(given, str) else list(dict.fromkeys(given or []))
    for key in keys:
        require_varied(role, key, varied, by="grid")
    return keys


def _first_key(keys: Sequence[str]) -> list[str]:
    """What gets the colours by default."""
    return [key for key in (CONDITION, ARCH, *keys) if key in keys][:1]


def arrange(results: Results, coloured: Sequence[str]) -> Arrangement:
    """A colour for each value of `coloured`, and a panel for each of the other varied keys.

    With none, lines have their architecture's colour.
    """
    sweep, cells = results.manifest.sweep, cells_of(results)
    task, keys = sweep.task, list(coloured) or [ARCH]
    rows = {cell: cell.runs[0].row | cell.settings for cell in cells}
    styles = series(task, keys, list(rows.values()), sweep.values_of(ARCH))
    others = [key for key in sweep.varied_keys if key not in coloured]
    cells, columns = _in_columns(cells, others)
    panels: dict[str, int] = {}
    placed = []
    for cell in cells:
        name, colour = styles[tuple(rows[cell][key] for key in keys)]
        for settings in _panels_of(sweep, cell, cells, coloured):
            title = cell_name(task, settings) if settings else ""
            panel = panels.setdefault(title, len(panels))
            placed.append(Placed(cell, panel, colour, name, results))
    canvas = Canvas(list(panels), columns)
    for each in placed:
        canvas.entry_hides(each.name, each.cell.all_runs)
    for name, colour in styles.values():
        canvas.legend_entry(name, mode="lines", line={"color": colour, "width": 2.5})
    return Arrangement(canvas, placed, legend_title(task, keys))


def arrange_as_asked(results: Results, colour: Keys, panel: Keys) -> Arrangement:
    keys, varied = _colour_keys(results, colour, panel), results.manifest.sweep.varied_keys
    return arrange(results, _first_key(varied) if keys is None else keys)


def arrange_lines(results: Results, score: Score, colour: Keys, panel: Keys) -> Arrangement:
    """For figures with a line for each run of a search, which need more room by default."""
    sweep, keys = results.manifest.sweep, _colour_keys(results, colour, panel)
    if keys is None and sweep.searched_keys:
        keys = []
    elif keys is None:
        # Each problem has predictors of its own, too many to share a panel.
        crowded = any(len(run.levels(score).predictors) > 1 for run in all_runs(results))
        keys = _first_key([k for k in sweep.varied_keys if not (crowded and is_problem_setting(k))])
    return arrange(results, keys)


def series(
    task: TaskDescription,
    keys: Sequence[str],
    rows: Iterable[Mapping[str, Any]],
    architectures: Sequence[str],
) -> dict[tuple[Any, ...], tuple[str, str]]:
    """The name and colour of each combination of `keys` that `rows` have."""
    found = list(dict.fromkeys(tuple(row.get(key) for key in keys) for row in rows))
    if len(keys) != 1:
        names = [cell_name(task, dict(zip(keys, values, strict=True))) for values in found]
        colours = distinct_colours(len(found))
    else:
        names = [value_name(keys[0], value) for (value,) in found]
        colours = ordered_colours(len(found))
        if keys[0] == ARCH:
            colours = [architecture_colour(str(value), architectures) for (value,) in found]
        if keys[0] in (CONDITION, INTERVENTIONS):
            colours = distinct_colours(len(found))
    # A legend's entries go by their names, and a condition may have that of another line.
    taken = {CHANCE, CONSTANT, DIVERGED, INTERVENTION, *task.predictors.values()}
    names = [f"“{name}”" if name in taken else name for name in names]
    return dict(zip(found, zip(names, colours, strict=True), strict=True))


def legend_title(task: TaskDescription, keys: Sequence[str]) -> str:
    return setting_name(task, keys[0]) if len(keys) == 1 and keys[0] != ARCH else ""


def _in_columns(cells: list[Cell], keys: Sequence[str]) -> tuple[list[Cell], int | None]:
    """Where two or more keys make the panels, the first gets the columns if they fit."""
    if len(keys) < 2:
        return cells, None
    order = {key: list(dict.fromkeys(cell.settings[key] for cell in cells)) for key in keys}
    if not 1 < len(order[keys[0]]) <= 4:
        return cells, None
    by = [*keys[1:], keys[0]]
    ranked = sorted(cells, key=lambda cell: [order[key].index(cell.settings[key]) for key in by])
    return ranked, len(order[keys[0]])


def _panels_of(
    sweep: Sweep, cell: Cell, cells: list[Cell], coloured: Sequence[str]
) -> list[dict[str, Any]]:
    """An architecture is drawn beside each value of a setting that it never reads."""

    def read_by(each: Cell) -> set[str]:
        return {name for name in own if not sweep.trains_once(each.runs[0].row[ARCH], name)}

    own = {name: value for name, value in cell.settings.items() if name not in coloured}
    given = {name: own[name] for name in read_by(cell)}
    if given == own:
        return [own]
    beside = {
        tuple((name, other.settings[name]) for name in own): None
        for other in cells
        if read_by(other) > given.keys() and given.items() <= other.settings.items()
    }
    return list(map(dict, beside)) or [own]


def hover_text(results: Results, *runs: ScoredRun) -> str:
    """The settings of a run, or of those in a mean."""
    sweep = results.manifest.sweep
    keys = [*sweep.varied_keys, "optimizer.max_lr", "optimizer.warmup_steps", *sweep.searched_keys]
    lines = []
    for key in dict.fromkeys([*keys, "seed"]):
        name = partial(value_name, key) if key in sweep.varied_keys else short
        values = dict.fromkeys(name(run.row.get(key)) for run in runs)
        lines.append(f"{setting_name(sweep.task, key)} {', '.join(values)}")
    for row in (run.row for run in runs if len(runs) == 1):
        lines += [f"{row['status']} at step {row['last_step'] or 0:,}", f"run {row['run_id']}"]
    return "<br>".join(part for line in lines for part in wrapped(line, _HOVER_LETTERS))


def short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
