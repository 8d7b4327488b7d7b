"""Turns stored traces into regression cases."""
