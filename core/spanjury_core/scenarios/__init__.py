"""Scenarios: what is said to an agent, how its replies are read, and how a play is judged."""
