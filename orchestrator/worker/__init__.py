"""Training, scoring and saving one pack, on a worker or in this process."""
