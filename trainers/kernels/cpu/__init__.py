"""Layers tuned for one CPU core. Each has the weights and results of a plain one."""
