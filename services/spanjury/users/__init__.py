"""The people whom agents serve."""
