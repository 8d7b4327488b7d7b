"""What a play's traces and scores say about it, with no model."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from spanjury_schemas.words import Verdict
from spanjury_sdk.cases.results import Finding, Status
from spanjury_sdk.gate_policy import undecided

CONVERSATION = "The conversation"

_STATUSES: dict[Verdict, Status] = {Verdict.PASS: "pass", Verdict.FAIL: "fail"}
_NO_SPANS = "None of the agent's own spans joined the trace"


class Graded(NamedTuple):
    """A trace or a conversation."""

    verdict: Verdict
    scores: Sequence[Mapping[str, Any]]
    """Those that block."""


class Traced(NamedTuple):
    graded: Graded
    joined: bool
    """Whether the agent's own spans are in it."""
    tools: Sequence[str]


def turn_of(finding: Finding) -> int:
    """The number of the turn that it is about, or 0."""
    named = re.match(r"Turn (\d+): ", finding.about)
    return int(named[1]) if named else 0


def late(about: str) -> Finding:
    return undecided(about, "It was not graded in time.")


def verdict_found(about: str, graded: Graded) -> Finding:
    if graded.verdict == Verdict.PENDING:
        return late(about)
    status = _STATUSES.get(graded.verdict, "undecided")
    if status == "pass":
        passed = ", ".join(each["evaluator"] for each in graded.scores)
        return Finding(about=about, status=status, reason=f"It passed {passed or 'in every turn'}.")
    telling = (each for each in graded.scores if each["passed"] is (False if status == "fail" else None))
    reason = "\n".join(f"{each['evaluator']}: {each['reason']}" for each in telling)
    otherwise = "A turn failed." if status == "fail" else "No blocking evaluator graded the whole of it."
    return Finding(about=about, status=status, reason=reason or otherwise)


def turn_found(number: int, traced: Traced | None) -> Finding:
    about = f"Turn {number}: evaluators"
    if not traced:
        return late(about)
    finding = verdict_found(about, traced.graded)
    note = "" if traced.joined or finding.status != "pass" else f" {_NO_SPANS}, so they saw only its reply."
    return finding.model_copy(update={"reason": finding.reason + note})


def tools_found(number: int, wanted: Sequence[str], traced: Traced | None) -> Finding:
    about = f"Turn {number}: tools"
    if not traced:
        return late(about)
    if not traced.joined:
        advice = "It must continue the request's `traceparent`, and export to this project within `spans_wait`."
        return undecided(about, f"{_NO_SPANS}. {advice}")
    called = ", ".join(dict.fromkeys(traced.tools))
    if missing := ", ".join(each for each in wanted if each not in traced.tools):
        return Finding(
            about=about, status="fail", reason=f"It did not call {missing}. It called {called or 'no tool'}."
        )
    return Finding(about=about, status="pass", reason=f"It called {called}.")


def strays_found(count: int) -> Finding:
    return undecided(
        "The agent's own traces",
        f"The agent put {count:,} of its own traces in this conversation, and they count as production. "
        "Have it continue the request's `traceparent`, or give its exporter a key whose env is `ci`.",
    )
