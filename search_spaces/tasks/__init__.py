"""Each built-in task's description, and the rules for its settings."""
