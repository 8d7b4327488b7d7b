"""Makes a case of a graded trace."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from spanjury_core.cases.deriving import derived_assertions
from spanjury_core.cases.runs import Episode
from spanjury_schemas.evaluators import Evaluator
from spanjury_sdk.cases.bundle import Case, Source
from spanjury_sdk.cases.results import Result

_TITLE_LENGTH = 120


class Unfit(Exception):
    """The trace cannot become a case, for the reason given."""


def case_id_of(project: str, trace_id: str) -> str:
    return hashlib.sha256(f"{project}/{trace_id}".encode()).hexdigest()[:16]


def promoted(summary: Mapping[str, Any], episode: Episode, failed: Sequence[Evaluator], cluster_id: str | None) -> Case:
    if not episode.run.captured:
        raise Unfit("The trace has no prompts or replies, so there is nothing to replay. Turn content capture on.")
    if episode.input is None:
        raise Unfit("The trace does not show what the user asked, so there is no input to replay.")
    never_run = [fault["step"] for fault in summary["faults"] if fault["check"] == "tool_consistency"]
    return Case(
        id=case_id_of(summary["project"], summary["trace_id"]),
        version=1,
        title=_title(summary["faults"], episode.input),
        agent=summary["agent"],
        source=Source(trace_id=summary["trace_id"], cluster_id=cluster_id, user_id=summary["user_id"]),
        assertions=derived_assertions(episode.run, failed, never_run),
        history=episode.history,
        input=episode.input,
        recording=episode.run,
    )


def _title(faults: Sequence[Mapping[str, Any]], request: str) -> str:
    """It is cut between words, since half an e-mail address would not be known for personal data."""
    told = [": ".join(filter(None, (each["step"], each["error_type"], each["message"]))) for each in faults]
    words = " ".join(next(iter(told), request)[: 4 * _TITLE_LENGTH].split())
    if len(words) > _TITLE_LENGTH:
        words = (words[:_TITLE_LENGTH].rpartition(" ")[0] or words[:_TITLE_LENGTH]).rstrip("0123456789 ") + "…"
    return words or "A blank request"


def draft_reason(case: Case, recorded: Result) -> str | None:
    """None for a case that its own recording fails."""
    if recorded.status == "fail":
        return None
    if unknown := [each.reason for each in recorded.findings if each.status == "undecided"]:
        why = f"The recorded run fails no assertion, and some cannot be decided. {unknown[0]}"
    else:
        why = "The recorded run passes every assertion, so this case would not catch it again."
    if any(call.error or call.reported_error for call in case.recording.tool_calls):
        advice = "If the tool's error should have been avoided, or told to the user, say so in `handles_error`."
    else:
        advice = "Add what the answer must contain or lack, a tool that must or must not be called, or an evaluator."
    return f"{why} {advice}"
