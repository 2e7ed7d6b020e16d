"""From stored tables to figures and the report."""
