"""Scores from people, SDKs and end users, their types, and labels."""
