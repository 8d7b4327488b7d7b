"""Moving data in and out as files."""
