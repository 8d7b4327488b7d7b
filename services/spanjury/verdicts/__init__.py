"""Verdict events as a stream that can be resumed."""
