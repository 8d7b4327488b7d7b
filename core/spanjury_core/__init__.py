"""Pure logic, with no I/O: reading spans, summing up traces and grading them."""
