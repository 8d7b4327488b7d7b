"""What became of a replay, and of each assertion about it."""

from typing import Literal

from spanjury_sdk.cases.runs import Run, Value

Status = Literal["pass", "fail", "undecided"]


class Doubt(Value):
    """A reason why a replay cannot vouch for the code."""

    kind: Literal["no_recording", "prompt_changed", "network_blocked", "not_run"]
    reason: str
    difference: str | None = None
    """Between what was recorded and what was asked, as a unified diff."""


class Replay(Value):
    case_id: str
    case_version: int | None = None
    trace_id: str | None = None
    run: Run | None = None
    """None leaves it to the server to read from the trace."""
    doubts: tuple[Doubt, ...] = ()
    model: Literal["recorded", "live"] = "recorded"


class Finding(Value):
    about: str
    """The assertion, or the kind of doubt, in a few words."""
    status: Status
    reason: str
    difference: str | None = None
    needs_server: bool = False


class Result(Value):
    status: Status
    findings: tuple[Finding, ...]
