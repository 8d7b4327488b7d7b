"""Regression cases."""
