"""From a probe's sequences to scores, and what those are read against."""
