"""Review queues, and the page on which they are worked through."""
