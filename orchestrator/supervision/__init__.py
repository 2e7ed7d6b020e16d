"""Ray as an executor: hangs, lost workers and restarts."""
