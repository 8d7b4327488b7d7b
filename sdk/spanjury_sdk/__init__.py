"""Traces an agent, and replays its failures as tests."""
