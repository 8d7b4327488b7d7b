"""Scores from people, review queues and labels."""
