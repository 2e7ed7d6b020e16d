"""Finding, storing, comparing and importing a user's modules."""
