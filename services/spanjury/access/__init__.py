"""Projects, their keys, and what each key may do."""
