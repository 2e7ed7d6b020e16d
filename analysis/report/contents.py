"""Which figures a sweep gets, in which order, and what the reader is told about them."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from analysis.figures import (
    ablations,
    heads,
    outcomes,
    phases,
    picked,
    predictors,
    search,
    shots,
    training,
)
from analysis.figures.captions import following
from analysis.figures.drawing.arrangement import Keys
from analysis.figures.drawing.axes import are_numbers
from analysis.figures.drawing.lines import distance_scores, is_stored
from analysis.figures.drawing.plot import Plot
from analysis.stats.phases import STEP, steps_scored
from analysis.stats.picked import all_picked, is_confirmed
from analysis.stats.scored_runs import cells_of
from analysis.stats.wording import score_name
from analysis.store.results import Results
from search_spaces.settings.task_description import (
    ABLATIONS,
    HEADS,
    NO_IWL,
    TRAIN,
    TRAIN_LOSS,
    ProbeDescription,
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
    sweep = results.manifest.sweep
    task = sweep.task
    text = _sentences(
        task.explanation,
        not task.iwl and NO_IWL,
        sweep.searched_keys and "Hover over a run's line for its settings, or click to hide it.",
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
    text = "Each setting's best draw was trained again on fresh seeds. Verdicts rest on these runs."
    return [Section("The picked draws", text, figures, leads=True)]


def _without_clamps(results: Results, split: Split) -> list[Section]:
    if not results.manifest.sweep.has_clamps:
        return []
    task = results.manifest.sweep.task
    scores = {f"{role}_unclamped": score for role, score in task.learning.items()}
    text = (
        "A clamp holds an activation at a set value. These are the scores with every clamp taken "
        "off. Elsewhere on this page, a score has the clamps that training had at that step, "
        "unless a claim says otherwise."
    )
    return [Section("Without the clamps", text, _curves(results.with_clamps(False), split, scores))]


def _maps(results: Results, split: Split) -> list[Section]:
    keys = map_keys(results)
    if keys is None:
        return []
    task = results.manifest.sweep.task
    figures = {
        "phase_map": phases.phase_map(results, *keys, view="phases"),
        "icl_map": phases.phase_map(results, *keys),
    }
    if task.iwl:
        figures["iwl_map"] = phases.phase_map(results, *keys, *task.iwl)
    title = f"Where {'each kind of' if task.iwl else 'in-context'} learning appears"
    return [Section(title, "", figures, leads=keys[1] != STEP)]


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
    return [Section("Where training ends", "", {"by_condition": outcomes.by_condition(results)})]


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
        rule = "predictor_map" not in figures and following(task, task.icl.probe)
        text = _sentences(predictors.what_is_followed(results), rule)
        found.append(Section("Which predictor the model follows", text, figures))
    if figures := {
        f"{name}_by_position": predictors.by_position(results, *score, **split._asdict())
        for name, score in task.learning.items()
        if predictors.has_positions(results, score)
    }:
        text = task.position_explanation or (
            "If a model learns from its context, its score improves from left to right."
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
    text = "A draw is one sampled value for each searched setting." * (not sweep.threshold_key)
    return [Section("The search", text, figures)]


def _further_probes(results: Results, split: Split) -> list[Section]:
    task = results.manifest.sweep.task
    # A view of IWL that does not apply hides its scores, which then only repeat `iwl`.
    views = [view for view in task.views if not view.splits_icl or outcomes.shown_by(view, results)]
    viewed = [score for view in views for score in view.scores.values()]
    shown = {TRAIN, *(score.probe for score in (*task.roles.values(), *viewed))}
    scores = {probe: task.score(probe) for probe in task.probes if probe not in shown}
    scores = {probe: score for probe, score in scores.items() if is_stored(results, score)}
    text = _sentences(*(_by_title(probe, task.probes[probe]) for probe in scores))
    return [Section("Further probes", text, _curves(results, split, scores))] if scores else []


def _by_title(name: str, probe: ProbeDescription) -> str:
    """An explanation may begin with the probe's name, which its figure does not show."""
    first, _, rest = probe.explanation.partition(" ")
    return f"“{probe.title}” (`{name}`) {rest}" if first == name else probe.explanation


def _heads(results: Results, split: Split) -> list[Section]:
    if not heads.runs_with_heads(results, HEADS):
        return []
    text = results.manifest.sweep.task.heads_explanation or (
        "An induction circuit takes two heads. The first lets each label attend to its own item: "
        "the previous-token score is that attention. The second lets the query attend to the "
        "labels of its own class: the induction score is that attention, less the attention to "
        "another class's labels."
    )
    sheets = heads.in_sheets(heads.scored_layers(heads.models(results, HEADS)))
    figures = _numbered("attention_heads", (heads.scores_plot(results, each) for each in sheets))
    return [Section("The induction circuit", text, figures)]


def _ablations(results: Results, split: Split) -> list[Section]:
    if not heads.runs_with_heads(results, ABLATIONS):
        return []
    sheets = heads.in_sheets(ablations.ablated_layers(results))
    figures = {"head_effects": ablations.head_effects(results)}
    figures |= _numbered("without_heads", (ablations.over_training(results, s) for s in sheets))
    text = "Each attention head is removed in turn, and the model is scored without it."
    return [Section("Which heads the model needs", text, figures)]


def _shots(results: Results, split: Split) -> list[Section]:
    plots = (
        shots.by_shots(results, each.probe, ways=each.ways, data=each.data, **split._asdict())
        for each in shots.variations(results)
    )
    figures = _numbered("by_shots", plots)
    text = (
        "The trained models, tested on other contexts. Where a context is shorter or longer than "
        "in training, the query also stands where no training query did."
    )
    return [Section("Other shots, ways and data", text, figures)] if figures else []


def _training(results: Results, split: Split) -> list[Section]:
    task = results.manifest.sweep.task
    draw = " and a search's best draw" * results.manifest.sweep.picks_draws
    text = (
        f"“{score_name(task, task.picking)}” is the validation score: it "
        f"chooses each run's best step{draw}, so that the ICL score that is reported has no part "
        "in that choice."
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


def _numbered(name: str, plots: Iterable[Plot]) -> dict[str, Plot]:
    return {name + f"_{number}" * (number > 1): plot for number, plot in enumerate(plots, start=1)}


def _sentences(*parts: Any) -> str:
    """Those parts that are text: a test that fails leaves its sentence out."""
    return " ".join(part for part in parts if part and isinstance(part, str))
