"""What `interventions` do to a training step."""
