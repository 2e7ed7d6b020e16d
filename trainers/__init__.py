"""How one run learns: data, models, the training step, probes and checkpoint bytes."""
