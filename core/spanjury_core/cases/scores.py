"""Evaluators' scores as the findings that `check` takes."""

from collections.abc import Iterable, Mapping
from typing import Any

from spanjury_sdk.cases.results import Finding, Status

_STATUSES: dict[bool | None, Status] = {True: "pass", False: "fail", None: "undecided"}


def finding_of(about: str, score: Mapping[str, Any]) -> Finding:
    return Finding(about=about, status=_STATUSES[score["passed"]], reason=score["reason"] or "")


def findings_of(scores: Iterable[Mapping[str, Any]]) -> dict[str, Finding]:
    return {each["evaluator"]: finding_of(each["evaluator"], each) for each in scores}
