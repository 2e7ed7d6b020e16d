"""A probe is a function from the task's own probes to inputs in the same form."""


def noisy_query(probe, random):
    """ICL with noise on the query.

    The query is further from its class than any in training.
    """
    items, labels = probe()
    items[:, -1] += random.normal(scale=1.5, size=items[:, -1].shape)
    return items, labels
