"""The gate that a pull request must pass."""
