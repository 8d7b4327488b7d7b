"""The tables, and all of the SQL."""
