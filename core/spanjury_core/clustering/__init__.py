"""From failures to clusters: signatures, which of them meet, and what is known of each cluster."""
