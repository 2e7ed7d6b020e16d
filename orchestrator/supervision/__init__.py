"""Hangs, lost workers and restarts."""
