"""The machines that train: what they have, and what each trial gets of it."""
