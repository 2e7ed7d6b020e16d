"""Each figure of the report, as a function from loaded results to a Plotly figure."""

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
from analysis.figures.drawing.plot import as_figure, for_paper

attention_heads = as_figure(heads.attention_heads)
by_condition = as_figure(outcomes.by_condition)
by_position = as_figure(predictors.by_position)
by_shots = as_figure(shots.by_shots)
curves = as_figure(training.curves)
distances = as_figure(predictors.distances)
expected_best = as_figure(search.expected_best)
final_distances = as_figure(predictors.final_distances)
head_effects = as_figure(ablations.head_effects)
icl_iwl_plane = as_figure(training.icl_iwl_plane)
overlay = as_figure(training.overlay)
phase_map = as_figure(phases.phase_map)
picked_draws = as_figure(picked.picked_draws)
search_map = as_figure(search.search_map)
without_heads = as_figure(ablations.without_heads)

__all__ = [
    "attention_heads",
    "by_condition",
    "by_position",
    "by_shots",
    "curves",
    "distances",
    "expected_best",
    "final_distances",
    "for_paper",
    "head_effects",
    "icl_iwl_plane",
    "overlay",
    "phase_map",
    "picked_draws",
    "search_map",
    "without_heads",
]
