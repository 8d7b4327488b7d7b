"""Regression cases: what one holds, and whether a run passes it. Pure, and shared with the server."""
