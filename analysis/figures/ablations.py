"""What ICL and IWL become without each attention head, through training."""

from collections.abc import Iterable

from analysis.figures.drawing.axes import step_axis, value_range
from analysis.figures.drawing.lines import hover, points
from analysis.figures.drawing.plot import Plot
from analysis.figures.drawing.theme import INK
from analysis.figures.heads import SCORES, head_panels, shown_layers
from analysis.store.results import Results
from search_spaces.settings.task_description import ABLATIONS, Metric

_WHOLE = "with all heads"


def without_heads(results: Results, layers: Iterable[int] | None = None) -> Plot:
    """The scores with each head's output set to zero, beside its induction score.

    The runs and `layers` are as in `attention_heads`; a deep model shows the layers whose heads
    matter most at the last step.
    """
    task = results.manifest.sweep.task
    shown, captions = shown_layers(results, layers, ABLATIONS)
    columns = {"induction": SCORES["induction"]} if task.scores_heads else {}
    columns |= {"icl_without": "ICL without the head", "iwl_without": "IWL without the head"}
    canvas, values, levels = head_panels(shown, columns), [], []
    style = {"mode": "lines", "line": {"color": INK, "width": 1.3, "dash": "dash"}}
    canvas.key(_WHOLE, rank=2, **style)
    for index, layer in enumerate(shown):
        rows = [row for rows in layer.heads.values() for row in rows]
        values += [row[column] for row in rows for column in columns if row[column] is not None]
        for panel, score in enumerate([task.icl, task.iwl], (index + 1) * len(columns) - 2):
            curve, chance = layer.run.curve(score), layer.run.levels(score).chance
            about = hover(f"{_WHOLE}: %{{y:.3f}} at step %{{x:,}}") | {"legendgroup": _WHOLE}
            canvas.add(panel, **points(curve.steps, curve.values), **about, **style)
            canvas.level(panel, chance)
            values += curve.values.tolist()
            levels.append(chance)
    metric = task.metrics[task.icl.metric]
    if task.scores_heads or metric.span != task.metrics[task.iwl.metric].span:
        metric = Metric(better="higher", low=None)  # an induction score may be below zero
    y = {"title": "score", **value_range(metric, values, levels)}
    return canvas.plot("Without each head", captions, step_axis(results), y)
