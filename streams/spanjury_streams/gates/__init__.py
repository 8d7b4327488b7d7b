"""Runs gates. Each source turns what it has into items, and `spanjury_sdk.gate_policy` decides on them all."""
