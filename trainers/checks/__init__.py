"""What is checked of a model, a task or a probe before anything trains."""
