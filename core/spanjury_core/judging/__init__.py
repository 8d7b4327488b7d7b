"""Evaluators that read what was said and done: judges, assertions, code and collections."""
