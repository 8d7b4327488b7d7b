"""Removes credentials, and whatever else a project asks, before anything is stored."""
