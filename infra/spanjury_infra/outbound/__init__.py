"""Calls to addresses that a project's users choose."""
