"""Whether a failure in a resolved cluster comes from a release that is on its way out."""

import re
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

_VERSION = re.compile(r"v?([0-9]{1,9}(?:\.[0-9]{1,9})*)(?:[-+].*)?")
_NOT_YET = datetime.max.replace(tzinfo=UTC)


def is_draining(
    release: str | None, *, deployed: Mapping[str, datetime], broken: Collection[str], fixed_in: str | None
) -> bool:
    """`deployed` has each release's first trace in production, and `broken` those that failed before the resolving."""

    def older(one: str, other: str) -> bool:
        if one.removeprefix("v") == other.removeprefix("v"):
            return False
        numbers = [tuple(map(int, found[1].split("."))) for each in (one, other) if (found := _VERSION.fullmatch(each))]
        if len(set(numbers)) == 2:
            return numbers[0] < numbers[1]
        return deployed.get(one, _NOT_YET) < deployed.get(other, _NOT_YET)

    if release is None:
        return False
    if fixed_in is not None:
        return older(release, fixed_in)
    has_the_fault = any(release == each or older(release, each) for each in broken)
    return has_the_fault and any(older(release, each) for each in deployed)
