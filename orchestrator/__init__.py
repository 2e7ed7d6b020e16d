"""Where and when runs train: the commands, Ray Tune and writing the store."""
