"""From stored tables to summaries, verdicts, figures and the report."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from analysis.judging import verdicts
    from analysis.results import Results, load
    from analysis.summaries import condition_summary, run_summary

__all__ = ["Results", "condition_summary", "load", "run_summary", "verdicts"]

# Imported on first use: workers and `--help` need analysis.store without SciPy or Plotly.
_MODULES = {
    "Results": "results",
    "condition_summary": "summaries",
    "load": "results",
    "run_summary": "summaries",
    "verdicts": "judging",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
