"""A project's own prices, and what is masked in its spans."""
