"""Each figure of the report, as a function from loaded results to a Plotly figure."""

from analysis.figures.heads import attention_heads
from analysis.figures.outcomes import by_condition
from analysis.figures.search import expected_best, search_map
from analysis.figures.training import curves, icl_iwl_plane

__all__ = [
    "attention_heads",
    "by_condition",
    "curves",
    "expected_best",
    "icl_iwl_plane",
    "search_map",
]
