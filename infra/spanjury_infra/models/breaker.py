"""Spares callers the wait for a model that is down."""

from math import inf

PROBE_EVERY_S = 3


class Breaker:
    """Opens after some calls have failed with no answer since they began. Any answer closes it."""

    def __init__(self, tolerance: int) -> None:
        self._tolerance = tolerance
        self._failures = 0
        self._answered_at = self._probe_at = -inf
        self.reason: str | None = None
        """The last failure, while it is open."""

    def take_probe(self, now: float) -> bool:
        """It does not wait for the probe before, which may hang."""
        if due := now >= self._probe_at:
            self._probe_at = now + PROBE_EVERY_S
        return due

    def answered(self, now: float) -> None:
        self._failures, self._answered_at, self.reason = 0, now, None

    def failed(self, reason: str, began: float, now: float) -> None:
        if began < self._answered_at:
            return
        self._failures += 1
        if self._failures == self._tolerance:
            self._probe_at = now + PROBE_EVERY_S
        if self._failures >= self._tolerance:
            self.reason = reason
