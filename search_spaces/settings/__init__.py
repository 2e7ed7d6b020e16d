"""The typed settings of a run and of a sweep, and their constraints."""
