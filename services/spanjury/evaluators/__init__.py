"""Configuring evaluators, and trying them on past traces."""
