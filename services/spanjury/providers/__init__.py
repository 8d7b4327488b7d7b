"""Providers of language models, and a project's models."""
