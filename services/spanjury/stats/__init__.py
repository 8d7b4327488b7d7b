"""Totals, for a project and for each of its agents."""
