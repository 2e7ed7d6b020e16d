"""ICL and IWL with one attention head removed: which heads matter, and since when."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from analysis.figures import heads
from analysis.figures.captions import marks
from analysis.figures.drawing.arrangement import caption
from analysis.figures.drawing.axes import padded, value_range
from analysis.figures.drawing.canvas import Canvas, run_ids
from analysis.figures.drawing.lines import hover, points
from analysis.figures.drawing.plot import Plot
from analysis.figures.drawing.theme import INK, MUTED, RED
from analysis.stats.ablations import Ablation, Effect, last_ablation
from analysis.stats.scored_runs import ScoredRun
from analysis.stats.wording import counted, listed, metric_name
from analysis.store.results import Results
from search_spaces.settings.task_description import ABLATIONS, Metric, TaskDescription

_WHOLE = "with all heads"
_CLEAR, _UNCLEAR = "the head matters", "within the error"
_MOST_RANKED = 5  # heads that a caption names, for each score
_MOST_FINDINGS = 4  # runs that it goes through


def head_effects(results: Results) -> Plot:
    """How the scores change without each head, with 95% intervals, at the last ablated step.

    Heads do not line up between runs, so each cell shows its first seed's best draw.
    """
    task, shown = results.manifest.sweep.task, heads.models(results, ABLATIONS)
    found = [(model, last_ablation(task, model.run, model.rows)) for model in shown]
    panels = [(model, each, role) for model, each in found if each for role in task.learning]
    titles = [f"{role.upper()} at step {each.step:,}: {one.name}" for one, each, role in panels]
    canvas, ends = Canvas(titles, len(task.learning)), [0.0]
    for panel, (model, ablation, role) in enumerate(panels):
        effects = [each for each in ablation.effects if each.role == role]
        canvas.reference_line(panel, 0, name="no change")
        _draw_effects(canvas, panel, model.run, effects)
        ends += [end for each in effects for end in each.change]
    depth = max(model.depth for model in shown)
    x = {"title": "layer, with its heads in order", "range": [-0.5, depth - 0.5], "thin": True}
    x |= {"tickvals": list(range(depth)), "labels": list(map(str, range(depth))), "showgrid": False}
    y = {"title": "change in score without the head", "range": padded(min(ends), max(ends))}
    scores = [
        f"{role.upper()} ({metric_name(task, metric)}; {task.metrics[metric].better} is better)"
        for role, (_, metric) in task.learning.items()
    ]
    return canvas.plot("Which heads matter", [caption(results)], x, y).explained(
        f"Each point is one head: the change in {listed(scores)} when that head's output is set to",
        "zero. Its bar is a 95% interval, widened for the number of heads, and the head matters if",
        "the bar misses zero.",
        *_findings(task, found),
    )


def _draw_effects(canvas: Canvas, panel: int, run: ScoredRun, effects: Sequence[Effect]) -> None:
    count = 1 + max((each.head for each in effects), default=0)
    for name, colour, size in ((_UNCLEAR, MUTED, 4), (_CLEAR, RED, 8)):
        if not (own := [each for each in effects if each.is_clear == (name == _CLEAR)]):
            continue
        style: dict[str, Any] = {"mode": "markers", "marker": {"color": colour, "size": size}}
        canvas.add(
            panel,
            x=[each.layer + 0.7 * ((each.head + 0.5) / count - 0.5) for each in own],
            y=[each.change.effect for each in own],
            error_y={
                "array": [each.change.high - each.change.effect for each in own],
                "arrayminus": [each.change.effect - each.change.low for each in own],
                "color": colour,
                "thickness": size / 5,
                "width": 0,
            },
            text=list(map(_effect_in_words, own)),
            hoverinfo="text",
            legendgroup=name,
            meta=run_ids([run]),
            **style,
        )
        canvas.legend_entry(name, **style)


def _effect_in_words(each: Effect) -> str:
    effect, low, high = (f"{value:+.3f}".replace("-", "−") for value in each.change)
    return f"layer {each.layer} head {each.head}: {effect} ({low} to {high})"


def _findings(
    task: TaskDescription, found: Sequence[tuple[heads.Model, Ablation | None]]
) -> list[str]:
    names: dict[str, list[str]] = defaultdict(list)
    for model, ablation in found:
        names[_finding(task, ablation)].append(model.name)
    if len(names) == 1:
        return list(names)
    said = [f"For {'; '.join(each)}: {finding}" for finding, each in names.items()]
    if rest := said[_MOST_FINDINGS:]:
        return [*said[:_MOST_FINDINGS], f"The panels show {counted(len(rest), 'more result')}."]
    return said


def _finding(task: TaskDescription, ablation: Ablation | None) -> str:
    if ablation is None or not ablation.effects:
        return "No step has the scores both with and without heads."
    if not all(each.change.has_width for each in ablation.effects):
        return "The probe's error is not stored, so it is not known which changes are noise."
    parts = []
    ranked = {role: ablation.ranked(role) for role in task.learning}
    for role, clear in ranked.items():
        if clear:
            named = "; ".join(map(_effect_in_words, clear[:_MOST_RANKED]))
            more = f"; and {len(clear) - _MOST_RANKED} more" * (len(clear) > _MOST_RANKED)
            parts.append(f"Heads that matter to {role.upper()}, by size of change: {named}{more}.")
        elif any(ranked.values()):
            parts.append(f"No head matters to {role.upper()} by itself.")
    if not parts:
        largest = max(abs(end) for each in ablation.effects for end in each.change)
        parts.append("No head matters by itself, as far as these sequences can tell: every change")
        parts.append(f"is within its error, and none can be larger than {largest:.2g}.")
    if ablation.at_chance:
        parts.append("With all its heads the model does not beat chance at ICL, so train it longer")
        parts.append("before looking for a circuit.")
    elif not ranked["icl"]:
        parts.append("Heads might stand in for one another. To test that, remove several at once")
        parts.append("with `model.ablate`.")
    return " ".join(parts)


def without_heads(results: Results, layers: Iterable[int] | None = None) -> Plot:
    """The scores with each head's output set to zero, in training, beside its induction score.

    The runs and `layers` are as in `attention_heads`. A deep model shows layers with a head that
    matters; if there is none, the figure is `head_effects`.
    """
    if layers is not None:
        return over_training(results, heads.asked(heads.models(results, ABLATIONS), layers))
    shown = ablated_layers(results)
    return over_training(results, shown) if shown else head_effects(results)


def ablated_layers(results: Results) -> list[heads.Layer]:
    task, found = results.manifest.sweep.task, []
    for model in heads.models(results, ABLATIONS):
        if model.depth <= heads.MOST_LAYERS:
            found += model.layers(range(model.depth))
        elif ablation := last_ablation(task, model.run, model.rows):
            kept: list[int] = []
            for role in task.learning:
                ranked = dict.fromkeys(each.layer for each in ablation.ranked(role))
                kept += list(ranked)[: heads.LAYERS_PER_SCORE]
            note = f"Of {model.depth} layers, only some with a head that matters are shown."
            found += model.layers(kept, note)
    return found


def over_training(results: Results, layers: Sequence[heads.Layer]) -> Plot:
    task = results.manifest.sweep.task
    columns = {"induction": heads.SCORES["induction"]} if task.scores_heads else {}
    columns |= {f"{role}_without": f"{role.upper()} without the head" for role in task.learning}
    canvas, values, levels = heads.head_panels(layers, columns), [], []
    style: dict[str, Any] = {"mode": "lines", "line": {"color": INK, "width": 1.3, "dash": "dash"}}
    canvas.legend_entry(_WHOLE, rank=2, **style)
    scores = list(task.learning.values())
    for index, layer in enumerate(layers):
        rows = [row for rows in layer.heads.values() for row in rows]
        values += [row[column] for row in rows for column in columns if row[column] is not None]
        for panel, score in enumerate(scores, (index + 1) * len(columns) - len(scores)):
            curve, chance = layer.run.curve(score), layer.run.levels(score).chance
            about = hover(f"{_WHOLE}: %{{y:.3f}} at step %{{x:,}}") | {"legendgroup": _WHOLE}
            canvas.add(
                panel,
                **points(curve.steps, curve.values),
                **about,
                **style,
                meta=run_ids([layer.run]),
            )
            canvas.reference_line(panel, chance)
            values += curve.values.tolist()
            levels.append(chance)
    metric = task.metrics[task.icl.metric]
    if task.scores_heads or len({task.metrics[name].span for _, name in scores}) > 1:
        metric = Metric(better="higher", low=None)  # an induction score may be below zero
    y = {"title": "score", **value_range(metric, values, levels)}
    plot = heads.layers_plot(results, canvas, layers, "Without each head", y)
    return plot.explained(
        "Each panel is one layer of one run, and each colour one head: the model's score when that",
        "head's output is set to zero. The dashed line is the score with all heads, so a head's",
        "distance from it is what that head adds by itself.",
        task.scores_heads and "Each layer's first panel has the same heads' induction scores.",
        marks(results, plot),
    )
