"""Whether a replay passes its case."""

from collections.abc import Iterable, Mapping
from typing import assert_never

from spanjury_sdk.cases import assertions as kinds
from spanjury_sdk.cases.assertions import AssertionKind
from spanjury_sdk.cases.bundle import Case
from spanjury_sdk.cases.comparing import listed, shown
from spanjury_sdk.cases.results import Finding, Replay, Result, Status
from spanjury_sdk.cases.rulings import Ruling, ruling

_DOUBTS = {
    "no_recording": "a call has no recording",
    "prompt_changed": "the prompt has changed",
    "network_blocked": "the network was blocked",
    "not_run": "the case did not run",
}


def check(case: Case, replay: Replay, scores: Mapping[str, Finding] | None = None) -> Result:
    """A finding for each assertion, in their order, and then for each doubt.

    `scores` has a finding for each of `evaluators_of(case)`. A doubt keeps a replay from passing. One that broke the
    run off also excuses what the run then left undone.
    """
    findings = [_finding(assertion, case, replay, scores) for assertion in case.assertions]
    findings += [
        Finding(about=_DOUBTS[doubt.kind], status="undecided", reason=doubt.reason, difference=doubt.difference)
        for doubt in replay.doubts
    ]
    if not case.assertions:
        findings.append(Finding(about="assertions", status="undecided", reason="The case asserts nothing."))
    return Result(status=worst(finding.status for finding in findings), findings=tuple(findings))


def check_recording(case: Case, scores: Mapping[str, Finding] | None = None) -> Result:
    """How the run that produced the case fares. A case is worth having only if that fails."""
    return check(case, Replay(case_id=case.id, run=case.recording), scores)


def evaluators_of(case: Case) -> list[str]:
    return list(dict.fromkeys(each.evaluator for each in case.assertions if isinstance(each, kinds.PassesEvaluator)))


def worst(statuses: Iterable[Status]) -> Status:
    found = set(statuses)
    return "fail" if "fail" in found else "pass" if found == {"pass"} else "undecided"


def _finding(assertion: AssertionKind, case: Case, replay: Replay, scores: Mapping[str, Finding] | None) -> Finding:
    about, run = described(assertion), replay.run
    if isinstance(assertion, kinds.PassesEvaluator):
        if scores is None:
            reason = f"Only a server can run the evaluator {assertion.evaluator}."
            return Finding(about=about, status="undecided", reason=reason, needs_server=True)
        score = scores.get(assertion.evaluator)
        unscored = Ruling("undecided", f"The evaluator {assertion.evaluator} gave this run no score.")
        ruled = Ruling(score.status, score.reason) if score else unscored
    elif run is None:
        ruled = Ruling("undecided", "There is no run to check.")
    else:
        ruled = ruling(assertion, run, case.recording)
        ended_so = ruled.status == "fail" and run.error is not None
        if not (run.complete or ruled.seen or ended_so or ruled.status == "undecided"):
            ruled = Ruling("undecided", "Part of the trace is missing, so it is not known how the run went on.")
    if ruled.status == "fail" and not ruled.seen and any(doubt.kind != "prompt_changed" for doubt in replay.doubts):
        ruled = Ruling("undecided", f"The replay broke off, so this proves nothing: {ruled.reason}")
    return Finding(about=about, status=ruled.status, reason=ruled.reason)


def described(assertion: AssertionKind) -> str:
    """What the run must do, in a few words."""
    match assertion:
        case kinds.NoError():
            return "ends without an error"
        case kinds.Answers():
            wishes = (("with", assertion.contains), ("without", assertion.lacks))
            return " ".join(["answers", *(f"{word} {shown(phrases)}" for word, phrases in wishes if phrases)])
        case kinds.CallsTool() | kinds.NeverCalls():
            verb = "calls" if isinstance(assertion, kinds.CallsTool) else "never calls"
            return f"{verb} {assertion.tool}" + (f" with {shown(assertion.arguments)}" if assertion.arguments else "")
        case kinds.Trajectory():
            tools = "the recorded tools" if assertion.tools is None else listed(assertion.tools) or "no tool"
            return f"calls {tools} ({assertion.mode})"
        case kinds.NoLoop():
            return "does not loop"
        case kinds.RequestsRan():
            return "runs every requested tool"
        case kinds.HandlesError():
            return f"handles an error of {assertion.tool or 'the model'} by {' or '.join(assertion.by)}"
        case kinds.WithinBudget():
            return "keeps within its budget"
        case kinds.PassesEvaluator():
            return f"passes {assertion.evaluator}"
    assert_never(assertion)
