"""Draws, adaptive and boundary search, and the plan of runs."""
