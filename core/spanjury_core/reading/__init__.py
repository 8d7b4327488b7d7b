"""What each span means."""
