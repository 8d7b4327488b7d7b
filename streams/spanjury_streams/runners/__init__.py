"""Runs stages over a log: in a small loop when embedded, and as Faust agents on Kafka."""
