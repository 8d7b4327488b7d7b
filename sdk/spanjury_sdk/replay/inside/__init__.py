"""What runs in the replayed code's own process. It patches freely, since that process does nothing else."""
