"""The parts of the judge stage."""
