"""The parts of the cluster stage."""
