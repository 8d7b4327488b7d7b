"""Finds texts that mean the same: an embedding model and Qdrant, in a process of their own."""
