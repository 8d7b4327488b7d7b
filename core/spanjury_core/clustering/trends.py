"""How a cluster's rate moves, and how much it matters."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from spanjury_schemas.clusters import Severity, Trend


@dataclass(frozen=True)
class Periods:
    """A recent stretch of time, and the one before it to compare it with."""

    recent: timedelta
    before: timedelta

    def starts(self, now: datetime) -> tuple[datetime, datetime]:
        return now - self.recent - self.before, now - self.recent

    def can_compare(self, history: timedelta) -> bool:
        return history >= 2 * self.recent


SPIKE_PERIODS = Periods(timedelta(minutes=10), timedelta(days=1))
TREND_PERIODS = Periods(timedelta(days=1), timedelta(days=7))

LEAST_SPIKE = 10


@dataclass(frozen=True)
class Rates:
    periods: Periods
    failures: tuple[int, int]
    """Before, and recently."""
    traces: tuple[int, int]
    """All of the agent's, likewise."""
    history: timedelta
    """Since the agent's first trace."""

    def _growths(self) -> list[float]:
        """What the recent count would be as a multiple of the earlier one: by time, and by the other traffic."""
        if not self.periods.can_compare(self.history):
            return []
        before = min(self.periods.before, self.history - self.periods.recent)
        others_before, others_now = (max(all_ - own, 0) for all_, own in zip(self.traces, self.failures, strict=True))
        return [self.periods.recent / before, *([others_now / others_before] if others_before and others_now else [])]

    def rose(self, times: float, chance: float) -> bool:
        """By more than time and more than traffic explain."""
        growths = self._growths()
        return bool(growths) and _exceeds(self.failures[1], self.failures[0], max(growths), times, chance)

    def fell(self, times: float, chance: float) -> bool:
        growths = self._growths()
        return bool(growths) and _exceeds(self.failures[0], self.failures[1], 1 / min(growths), times, chance)


def _exceeds(count: int, other: int, expected_ratio: float, times: float, chance: float) -> bool:
    """At one rate, the two counts would share their sum as a binomial."""
    if count == 0 or count < times * other * expected_ratio:
        return False
    from scipy.special import bdtrc

    return bool(bdtrc(count - 1, count + other, expected_ratio / (1 + expected_ratio)) < chance)


def is_spiking(rates: Rates) -> bool:
    # It is asked every few seconds, so chance has many tries.
    return rates.failures[1] >= LEAST_SPIKE and rates.rose(3, 1e-4)


def trend_of(rates: Rates, *, age: timedelta, spiking: bool) -> Trend:
    if spiking:
        return Trend.SPIKING
    if rates.failures[1] == 0:
        return Trend.QUIET
    if age <= rates.periods.recent:
        return Trend.NEW
    return Trend.RISING if rates.rose(2, 0.01) else Trend.FALLING if rates.fell(2, 0.01) else Trend.STEADY


def severity_of(*, count: int, share: float, users: int, trend: Trend, regressed: bool) -> Severity:
    if (count >= 10 and share >= 0.05) or count >= 1000 or users >= 100:
        level = 2
    else:
        level = int((count >= 3 and share >= 0.01) or count >= 100 or users >= 10)
    if trend == Trend.QUIET:
        level -= 1
    elif regressed or trend in (Trend.SPIKING, Trend.RISING):
        level += 1
    elif trend == Trend.FALLING:
        level -= 1
    return list(Severity)[max(level, 0)]
