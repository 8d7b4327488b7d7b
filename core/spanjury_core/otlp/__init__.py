"""The OTLP wire format."""
