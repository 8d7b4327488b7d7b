"""The shapes that every other package shares: words, frames, entities, events and topics."""
