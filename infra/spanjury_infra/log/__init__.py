"""The durable log: Kafka, or SQLite when embedded."""
