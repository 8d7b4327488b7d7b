"""What the spans of a trace mean together."""
