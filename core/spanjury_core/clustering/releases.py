"""Whether a failure in a resolved cluster comes from a release that is on its way out."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

# A longer run of digits alone is likelier a commit.
_VERSION = re.compile(r"v?([0-9]{1,6}|[0-9]{1,9}(?:\.[0-9]{1,9})+)(?:[-+].*)?")
# A release that has been silent for longer may have been rolled back.
_STILL_RUNNING = timedelta(hours=1)


@dataclass(frozen=True)
class Resolution:
    at: datetime
    fixed_in: str | None
    broken: Collection[str]
    """The releases that had failed by then."""
    deployed: Mapping[str, tuple[datetime, datetime]]
    """Each release's first and last trace in production."""

    def excuses(self, release: str | None, failed_at: datetime) -> bool:
        if release is None:
            return False
        if self.fixed_in is not None:
            return self._older(release, self.fixed_in)
        running = (name for name, (_, last) in self.deployed.items() if last >= failed_at - _STILL_RUNNING)
        has_the_fault = any(release == each or self._older(release, each) for each in self.broken)
        return has_the_fault and any(self._older(release, each) for each in running)

    def _older(self, one: str, other: str) -> bool:
        if one.removeprefix("v") == other.removeprefix("v"):
            return False
        numbers = [tuple(map(int, found[1].split("."))) for each in (one, other) if (found := _VERSION.fullmatch(each))]
        if len(set(numbers)) == 2:
            return numbers[0] < numbers[1]
        # A fix that has not been seen under its name may be in any release since the resolving.
        first, other_first = (self.deployed[each][0] if each in self.deployed else self.at for each in (one, other))
        return first < other_first
