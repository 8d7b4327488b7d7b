"""Measures, from 0 to 1, of how near a run came to what was expected of it."""

import re
from collections.abc import Callable

from spanjury_core.judging.grades import no_content, outcome, reaches
from spanjury_core.judging.turns import Focus, Subject
from spanjury_schemas.assertions import Trajectory
from spanjury_schemas.outcomes import Outcome
from spanjury_schemas.words import ScoreStatus, SpanKind
from spanjury_sdk.cases.comparing import ORDER_MODES, Names, departures, listed

_CITATION = re.compile(
    r"\[[0-9]{1,4}\]|https?://\S|\([A-Z][^()\n]{0,80}[ ,](?:19|20)[0-9]{2}[a-z]?\)|[a-z.] \((?:19|20)[0-9]{2}\)"
)
_NAMED_SLIDE = re.compile(r"^[#* \t]*(?:slide|section) ([0-9]{1,4})\b", re.IGNORECASE | re.MULTILINE)
_NUMBERED_LINE = re.compile(r"^(?:#+ |\*\*)?([0-9]{1,4})[.)] ", re.MULTILINE)


def _common_length(called: Names, expected: Names) -> int:
    """Of the longest common subsequence."""
    lengths, wanted = [0] * (len(expected) + 1), set(expected)
    for name in filter(wanted.__contains__, called):
        above = lengths.copy()
        for place, each in enumerate(expected):
            lengths[place + 1] = above[place] + 1 if each == name else max(above[place + 1], lengths[place])
    return lengths[-1]


def _share(found: Names, among: Names) -> float:
    wanted = set(among)
    return len(wanted.intersection(found)) / len(wanted) if wanted else 1


TOOL_METRICS: dict[str, Callable[[Names, Names], float]] = {
    "tool_trajectory": lambda called, expected: _common_length(called, expected) / len(expected),
    "tool_f1": lambda called, expected: 2 * len({*called} & {*expected}) / (len({*called}) + len({*expected})),
    "tool_correctness": _share,
    **ORDER_MODES,
}
_TOLD_AS = {"tool_trajectory": "superset", "tool_correctness": "superset", "tool_f1": "unordered"}


def tools_measured(assertion: Trajectory, subject: Subject) -> Outcome:
    if any(not turn.steps and not turn.captured for turn in subject.turns):
        return no_content()
    called, expected = [step.name for step in subject.steps(SpanKind.TOOL)], assertion.expected
    value = TOOL_METRICS[assertion.metric](called, expected)
    findings = [departures(_TOLD_AS.get(assertion.metric, assertion.metric), called, expected)] if value < 1 else []
    return _measure(assertion, value, findings)


def content_measured(assertion: Trajectory, focus: Focus) -> Outcome:
    if assertion.metric in ("contextual_precision", "contextual_recall"):
        return _retrieval_measured(assertion, focus.subject)
    answer = "\n".join(turn.answer for turn in focus.subject.turns if turn.answer)
    if not answer:
        return outcome(ScoreStatus.SKIPPED, "There is no answer to check.")
    folded = answer.casefold()
    absent = [term for term in assertion.expected if term.casefold() not in folded]
    checks = {f"The answer lacks {listed(absent)}.": not absent} if assertion.expected else {}
    if assertion.has_citations:
        checks["The answer cites no source."] = bool(_CITATION.search(answer))
    if assertion.slide_count:
        count = len(set(_NAMED_SLIDE.findall(answer) or _NUMBERED_LINE.findall(answer)))
        checks[f"The answer has {count} numbered sections, not {assertion.slide_count}."] = (
            count == assertion.slide_count
        )
    by_terms = assertion.metric == "response_match"
    value = 1 - len(absent) / len(assertion.expected) if by_terms else sum(checks.values()) / len(checks)
    return _measure(assertion, value, [finding for finding, met in checks.items() if not met])


def _retrieval_measured(assertion: Trajectory, subject: Subject) -> Outcome:
    retrievers = subject.steps(SpanKind.RETRIEVER)
    if any(not step.captured and not step.error for step in retrievers):
        return no_content("a retrieval")
    found = [passage.strip() for step in retrievers for passage in step.documents]
    expected = [passage.strip() for passage in assertion.expected]
    if assertion.metric == "contextual_recall":
        value, finding = _share(found, expected), "Expected passages were not retrieved."
    elif found:
        value, finding = _share(expected, found), "Passages that were not expected were retrieved."
    else:
        return outcome(ScoreStatus.SKIPPED, "No passage was retrieved, so there is no precision.")
    return _measure(assertion, value, [finding] * (value < 1))


def _measure(assertion: Trajectory, value: float, findings: list[str]) -> Outcome:
    reason = " ".join(findings) or f"All is as expected by {assertion.metric}."
    return outcome(ScoreStatus.OK, reason, passed=reaches(value, assertion.threshold), value=float(value))
