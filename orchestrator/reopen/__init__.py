"""Stored runs brought back: for `load_model`, and for the scores that `evaluate` adds."""
