"""Clusters of failures: reading them, and what people do with them."""
