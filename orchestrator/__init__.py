"""Where and when runs train: the commands, Ray Tune and writing the store."""

from orchestrator.shadowing import refuse_shadowed_packages

refuse_shadowed_packages()
