"""Intake, the stages, and the two ways of running them."""
