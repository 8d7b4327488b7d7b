"""Configuring evaluators."""
