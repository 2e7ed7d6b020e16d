"""Which figures a sweep gets, in which order, and what the reader is told about them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from analysis.figures import heads, outcomes, phases, picked, predictors, search, shots, training
from analysis.figures.drawing.arrangement import Keys
from analysis.figures.drawing.axes import are_numbers
from analysis.figures.drawing.lines import distance_scores, is_stored
from analysis.figures.drawing.marks import marks_of
from analysis.figures.drawing.plot import Plot
from analysis.stats.phases import STEP, steps_scored
from analysis.stats.picked import all_picked, is_confirmed
from analysis.stats.scored_runs import all_runs, cells_of
from analysis.stats.wording import score_name
from analysis.store.results import Results
from search_spaces.settings.task_description import (
    ABLATIONS,
    HEADS,
    NO_IWL,
    TRAIN,
    TRAIN_LOSS,
    Score,
)


class Section(NamedTuple):
    title: str
    explanation: str
    figures: dict[str, Plot]  # by the name of the exported file
    leads: bool = False  # whether it comes before the main section


class Split(NamedTuple):
    """Which settings the figures of lines tell apart by colour, and which by panel."""

    colour: Keys = None
    panel: Keys = None


def sections(results: Results, split: Split) -> list[Section]:
    """The first is the main one."""
    return [section for make in SECTIONS for section in make(results, split)]


def report_plots(results: Results, split: Split) -> dict[str, Plot]:
    return {name: plot for each in sections(results, split) for name, plot in each.figures.items()}


def main_section(results: Results, split: Split) -> list[Section]:
    sweep, runs = results.manifest.sweep, all_runs(results)
    task, searched = sweep.task, bool(sweep.searched_keys)
    predicted = any(
        run.levels(score).predictors for run in runs for score in task.learning.values()
    )
    text = _sentences(
        task.explanation,
        not task.iwl and NO_IWL,
        searched and "Each line is a run: hover for its settings, or click to hide it.",
        not searched
        and _has_seeds(results)
        and "Lines are means over seeds, and bands ± one standard deviation.",
        any(run.diverged for run in runs)
        and "A cross marks the step at which a run diverged; from there on it counts as chance.",
        predicted and "Dashed lines are what reference predictors score on the same sequences.",
        any(marks_of(cell.runs) for cell in cells_of(results))
        and "Ticks above the curves mark the steps at which an intervention changes something, "
        "and a bar stands for ticks that are too close to tell apart.",
    )
    title = "In-context and in-weights learning" if task.iwl else "In-context learning"
    return [Section(title, text, _curves(results, split, task.learning))]


def _picked_draws(results: Results, split: Split) -> list[Section]:
    if not is_confirmed(results):
        return []
    task, found = results.manifest.sweep.task, all_picked(results)
    names = {score: role for role, score in task.learning.items()}
    figures = {}
    for score in dict.fromkeys([*names, *(each.side.score for each in found)]):
        name = score.probe if score == task.score(score.probe) else "_".join(score)
        name = f"picked_{names.get(score) or f'on_{name}'}"
        figures[name] = picked.picked_draws(results, *score, **split._asdict())
    text = _sentences(
        "The draw that the search picked for each cell, trained again on fresh seeds. These are "
        "the runs that the verdicts rest on. Lines are means, and bands ± one standard deviation.",
        any(run.diverged for each in found for run in each.runs)
        and "A cross marks a seed that diverged; from there on it counts as chance.",
        not all(each.confirmed for each in found)
        and "A thin line is not confirmed yet: it shows the best draw of each of the search's own "
        "seeds, which may have been lucky.",
    )
    return [Section("The picked draws", text, figures, leads=True)]


def _without_clamps(results: Results, split: Split) -> list[Section]:
    if not results.manifest.sweep.has_clamps:
        return []
    task = results.manifest.sweep.task
    scores = {f"{role}_unclamped": score for role, score in task.learning.items()}
    text = (
        "What the models score by themselves. Every other score on this page is of the model as it "
        "trained at that step, with any clamp in place, unless a claim names the other way."
    )
    return [Section("Without the clamps", text, _curves(results.with_clamps(False), split, scores))]


def _maps(results: Results, split: Split) -> list[Section]:
    keys = map_keys(results)
    if keys is None:
        return []
    task = results.manifest.sweep.task
    as_iwl = ", and as IWL where its score is halfway from chance to the best that can be had"
    text = _sentences(
        f"A cell counts as ICL where that has emerged and has not faded{as_iwl * bool(task.iwl)}.",
        _has_seeds(results)
        and "It shows the way that most of its seeds went, and their mean score.",
        set(keys) & set(results.manifest.sweep.searched_keys)
        and "Each dot is a draw, and colours the stretch that is nearest to it.",
    )
    figures = {
        "phase_map": phases.phase_map(results, *keys, view="phases"),
        "icl_map": phases.phase_map(results, *keys),
    }
    if task.iwl:
        figures["iwl_map"] = phases.phase_map(results, *keys, *task.iwl)
    title = f"Where {'each kind of' if task.iwl else 'in-context'} learning appears"
    return [Section(title, text, figures, leads=keys[1] != STEP)]


def map_keys(results: Results) -> tuple[str, str] | None:
    """Two numeric settings, or one and the step. A search of the optimizer has its own map."""
    sweep, cells = results.manifest.sweep, cells_of(results)
    values = {key: {cell.settings[key] for cell in cells} for key in sweep.varied_keys}
    numeric = [key for key, each in values.items() if len(each) > 1 and are_numbers(key, each)]
    numeric.sort(key=lambda key: -len(values[key]))
    searched = sweep.searched_keys
    keys = [key for key in searched if not key.startswith("optimizer.")] + numeric
    keys += searched if len(searched) == 1 and searched[0] not in keys else []
    if len(keys) > 1:
        return keys[0], keys[1]
    if sweep.threshold_key:
        return (sweep.threshold_key, STEP) if steps_scored(results) else None
    if not searched and numeric and len(values[numeric[0]]) > 2 and len(steps_scored(results)) > 2:
        return numeric[0], STEP
    return None


def _final_scores(results: Results, split: Split) -> list[Section]:
    sweep = results.manifest.sweep
    if not sweep.varied_keys or sweep.threshold_key:
        return []
    text = _sentences(
        "Scores at the last step.",
        _has_seeds(results) and "Means ± one standard deviation, with a small dot for each seed.",
        sweep.searched_keys and "In each panel, a seed is represented by its best draw there.",
    )
    return [Section("Where training ends", text, {"by_condition": outcomes.by_condition(results)})]


def _predictors(results: Results, split: Split) -> list[Section]:
    sweep, found = results.manifest.sweep, []
    task = sweep.task
    if sweep.threshold_key:
        return []
    if any(is_stored(results, each) for each in distance_scores(task, task.icl.probe)):
        figures = {}
        if keys := map_keys(results):
            figures["predictor_map"] = phases.phase_map(results, *keys, view="predictors")
        if sweep.varied_keys:
            figures["final_distances"] = predictors.final_distances(results)
        figures["distances"] = predictors.distances(results)
        text = "How far the model's predictions are from each predictor's. It follows the lowest."
        found.append(Section("Which predictor the model follows", text, figures))
    if figures := {
        f"{name}_by_position": predictors.by_position(results, *score, **split._asdict())
        for name, score in task.learning.items()
        if predictors.has_positions(results, score)
    }:
        text = _sentences(
            "At the last step.",
            task.position_explanation
            or "A model that learns from its context improves from left to right.",
        )
        found.append(Section("Along the context", text, figures))
    return found


def _views(results: Results, split: Split) -> list[Section]:
    return [
        Section(view.title, view.explanation, _curves(results, split, scores))
        for view in results.manifest.sweep.task.views
        if (scores := outcomes.shown_by(view, results))
    ]


def _search(results: Results, split: Split) -> list[Section]:
    sweep = results.manifest.sweep
    if not sweep.searched_keys:
        return []
    figures = {"search_map": search.search_map(results)}
    if not sweep.sampler.adaptive:
        figures["expected_best"] = search.expected_best(results, **split._asdict())
    for_iwl = ", and for IWL at the last" if sweep.task.iwl else ""
    text = _sentences(
        "A run has learned when it gets halfway from chance to the best that can be had: for ICL "
        f"at two evaluations in a row or at the last{for_iwl}.",
        not sweep.sampler.adaptive
        and "The expected best averages over every subset of the draws; a "
        "curve that still improves at its end calls for more of them.",
    )
    return [Section("The search", text, figures)]


def _further_probes(results: Results, split: Split) -> list[Section]:
    task = results.manifest.sweep.task
    # A view of IWL that does not apply hides its scores, which then only repeat `iwl`.
    views = [view for view in task.views if not view.splits_icl or outcomes.shown_by(view, results)]
    viewed = [score for view in views for score in view.scores.values()]
    shown = {TRAIN, *(score.probe for score in (*task.roles.values(), *viewed))}
    scores = {probe: task.score(probe) for probe in task.probes if probe not in shown}
    scores = {probe: score for probe, score in scores.items() if is_stored(results, score)}
    text = _sentences(*(task.probes[probe].explanation for probe in scores))
    return [Section("Further probes", text, _curves(results, split, scores))] if scores else []


def _heads(results: Results, split: Split) -> list[Section]:
    if not heads.runs_with_heads(results, HEADS):
        return []
    text = _sentences(
        "A line for each head.",
        results.manifest.sweep.task.heads_explanation
        or "The previous-token score is the attention that labels pay to their own items. The "
        "induction score is the attention that the query pays to its class's labels, less that to "
        "another class's.",
    )
    figures = {"attention_heads": heads.attention_heads(results)}
    return [Section("The induction circuit", text, figures)]


def _ablations(results: Results, split: Split) -> list[Section]:
    if not heads.runs_with_heads(results, ABLATIONS):
        return []
    text = (
        "A line for each head: the scores when its output is set to zero. Heads that do the same "
        "work cover for one another, so each may matter little though all together matter much."
    )
    figures = {"without_heads": heads.without_heads(results)}
    return [Section("Which heads the model needs", text, figures)]


def _shots(results: Results, split: Split) -> list[Section]:
    figures = {
        f"by_shots{f'_{number}' if number > 1 else ''}": shots.by_shots(
            results, each.probe, ways=each.ways, data=each.data, **split._asdict()
        )
        for number, each in enumerate(shots.variations(results), start=1)
    }
    text = _sentences(
        "The same models at their last step, on other contexts. Where a context is shorter or "
        "longer than in training, the query also stands where no training query did.",
        _has_seeds(results) and "Means over seeds ± one standard deviation.",
    )
    return [Section("Other shots, ways and data", text, figures)] if figures else []


def _training(results: Results, split: Split) -> list[Section]:
    task = results.manifest.sweep.task
    path = "each run's path through the two kinds of learning, with a dot at its last step; "
    text = (
        f"The loss on training batches; {path if task.iwl else ''}and "
        f"“{score_name(task, task.picking)}”, on which draws and steps are picked."
    )
    figures = _curves(results, split, {"loss": TRAIN_LOSS})
    if task.iwl:
        figures["icl_iwl_plane"] = training.icl_iwl_plane(results, **split._asdict())
    figures |= _curves(results, split, {task.picking.probe: task.picking})
    return [Section("Training", text, figures)]


SECTIONS: list[Callable[[Results, Split], list[Section]]] = [
    main_section,
    _picked_draws,
    _without_clamps,
    _maps,
    _final_scores,
    _predictors,
    _search,
    _further_probes,
    _shots,
    _heads,
    _ablations,
    _training,
    _views,
]


def _curves(results: Results, split: Split, scores: dict[str, Score]) -> dict[str, Plot]:
    return {
        name: training.curves(results, *score, **split._asdict()) for name, score in scores.items()
    }


def _has_seeds(results: Results) -> bool:
    seeds = any(len(cell.draws) > 1 for cell in cells_of(results))
    return seeds and not results.manifest.sweep.threshold_key


def _sentences(*parts: Any) -> str:
    """Those parts that are text: a test that fails leaves its sentence out."""
    return " ".join(part for part in parts if part and isinstance(part, str))
