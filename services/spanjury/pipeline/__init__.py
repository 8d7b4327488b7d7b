"""Health, metrics and dead letters."""
