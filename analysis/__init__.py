"""From stored tables to summaries, verdicts, figures and the report."""

import lazy_loader

# The public names are in __init__.pyi, and imported on first use: workers and `--help` need the
# store without SciPy or Plotly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
