"""Where along one setting an all-or-nothing result turns, and where to look for it next."""
