"""The stores behind the results that the docs print, and the two commands that keep them."""

from pathlib import Path

FOLDER = Path(__file__).parent
BASELINES = FOLDER / "scorecard"  # with a scorecard's folder for each scale
