"""Scenarios, and agents' endpoints."""
