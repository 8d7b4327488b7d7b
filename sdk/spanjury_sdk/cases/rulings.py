"""Whether a run meets one assertion."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean
from typing import NamedTuple, assert_never

from spanjury_sdk.cases.assertions import (
    Answers,
    CallsTool,
    HandlesError,
    LocalKind,
    NeverCalls,
    NoError,
    NoLoop,
    RequestsRan,
    Trajectory,
    Way,
    WithinBudget,
)
from spanjury_sdk.cases.comparing import ORDER_MODES, canonical, cut, departures, difference, listed
from spanjury_sdk.cases.names import MASK
from spanjury_sdk.cases.results import Status
from spanjury_sdk.cases.runs import Error, ModelCall, Run, Step, ToolCall

_ADMISSION = re.compile(
    r"\b(?:sorry|apolog|unfortunately|unable|cannot|could not|did not|not able|not (?:be )?(?:found|available|possible)"
    r"|(?:can|could|did|was|were|is)n?['\u2019]t|fail|(?<!no )(?:error|problem|trouble)|went wrong|unavailable"
    r"|timed out|try again|try later)",
    re.IGNORECASE,
)
_NO_TEXTS = "The run's texts were not captured."


class Ruling(NamedTuple):
    status: Status
    reason: str
    seen: bool = False
    """It rests on something that the run did, so it holds however the run would have gone on."""


def ruling(assertion: LocalKind, run: Run, recording: Run) -> Ruling:
    match assertion:
        case NoError():
            return _no_error(run, recording)
        case Answers():
            return _answers(assertion, run)
        case CallsTool():
            return _calls_tool(assertion, run, recording)
        case NeverCalls():
            return _never_calls(assertion, run)
        case Trajectory():
            return _trajectory(assertion, run, recording)
        case NoLoop():
            return _no_loop(assertion, run)
        case RequestsRan():
            return _requests_ran(assertion, run)
        case HandlesError():
            return _handles_error(assertion, run, recording)
        case WithinBudget():
            return _within_budget(assertion, run, recording)
    assert_never(assertion)


def told(error: Error) -> str:
    return cut(": ".join(filter(None, (error.type, error.message))), 500) or "an error with no message"


def admits_failure(answer: str, phrases: Sequence[str] = ()) -> bool:
    return bool(_among(phrases, answer) if phrases else _ADMISSION.search(answer))


def _among(phrases: Sequence[str], text: str) -> list[str]:
    folded = text.casefold()
    return [phrase for phrase in phrases if phrase.casefold() in folded]


def _no_error(run: Run, recording: Run) -> Ruling:
    if run.error is None:
        return Ruling("pass", "The run ended without an error.")
    is_recorded = recording.error is not None and bool(run.error.message) and run.error == recording.error
    return Ruling("fail", f"The run ended in {told(run.error)}", seen=is_recorded)


def _answers(assertion: Answers, run: Run) -> Ruling:
    if not (answer := (run.answer or "").strip()):
        return Ruling("fail", "The run gave no answer.") if run.captured else Ruling("undecided", _NO_TEXTS)
    present = _among(assertion.contains, answer)
    if absent := [phrase for phrase in assertion.contains if phrase not in present]:
        return Ruling("fail", f"The answer lacks {_quoted(absent)}.")
    if forbidden := _among(assertion.lacks, answer):
        return Ruling("fail", f"The answer contains {_quoted(forbidden)}.")
    if assertion.lacks and MASK in answer:
        return Ruling("undecided", "Part of the answer is masked.")
    return Ruling("pass", "The answer is as expected." if present or assertion.lacks else "The run answered.")


def _quoted(phrases: Sequence[str]) -> str:
    return listed([f"`{phrase}`" for phrase in phrases])


def _fitting(assertion: CallsTool | NeverCalls, run: Run) -> tuple[list[ToolCall], list[str], Ruling | None]:
    """The calls that fit, how the tool's other calls differ, and a ruling if some call cannot be compared."""
    fitting, differences, unknown = [], [], None
    for call in run.tool_calls:
        if call.name != assertion.tool:
            continue
        if not assertion.arguments or not (problem := difference(assertion.arguments, call.arguments)):
            fitting.append(call)
        elif call.arguments is None or call.masked:
            unknown = Ruling("undecided", f"The arguments of {call.name} were not captured, or are masked.")
        else:
            differences.append(problem)
    return fitting, differences, unknown


def _calls_tool(assertion: CallsTool, run: Run, recording: Run) -> Ruling:
    tool, (fitting, differences, unknown) = assertion.tool, _fitting(assertion, run)
    errors = _Errors(recording)
    if any(not (assertion.succeeds and errors.of(call)) for call in fitting):
        return Ruling("pass", f"{tool} was called{' as expected' if assertion.arguments else ''}.", seen=True)
    if unknown:
        return unknown
    if fitting:
        return Ruling("fail", f"{tool} failed: {errors.of(fitting[-1])}")
    if differences:
        return Ruling("fail", f"The arguments of {tool} are wrong: {differences[0]}.")
    return Ruling("fail", f"{tool} was not called.")


def _never_calls(assertion: NeverCalls, run: Run) -> Ruling:
    fitting, _, unknown = _fitting(assertion, run)
    how = " with those arguments" if assertion.arguments else ""
    if fitting:
        return Ruling("fail", f"{assertion.tool} was called{how}.", seen=True)
    return unknown or Ruling("pass", f"{assertion.tool} was not called{how}.")


def _trajectory(assertion: Trajectory, run: Run, recording: Run) -> Ruling:
    called, recorded = ([call.name for call in each.tool_calls] for each in (run, recording))
    expected = recorded if assertion.tools is None else assertion.tools
    if ORDER_MODES[assertion.mode](called, expected):
        return Ruling("pass", "The calls are as expected.", seen=assertion.mode == "superset")
    has_extra = assertion.mode != "superset" and not ORDER_MODES["subset"](called, expected)
    return Ruling("fail", departures(assertion.mode, called, expected), seen=has_extra)


def _no_loop(assertion: NoLoop, run: Run) -> Ruling:
    calls = [call for call in run.tool_calls if call.name not in assertion.ignore]
    unknown = Counter(call.name for call in calls if call.arguments is None or call.masked)
    known = Counter(
        (each.name, canonical(each.arguments)) for each in calls if each.arguments is not None and not each.masked
    )
    for (name, _), count in known.most_common(1):
        if count >= assertion.repeats:
            return Ruling("fail", f"{name} was called {count} times with the same arguments.", seen=True)
    most = {name: count for (name, _), count in reversed(known.most_common())}
    if doubtful := [name for name, count in unknown.items() if count + most.get(name, 0) >= assertion.repeats]:
        return Ruling("undecided", f"The arguments of {listed(doubtful)} were not captured, or are masked.")
    return Ruling("pass", f"No tool was called {assertion.repeats} times with the same arguments.")


def unmet_requests(run: Run) -> list[str]:
    """The names of the requested calls that neither ran nor got a result in a later prompt."""
    waiting, asked, unanswered = defaultdict[str | None, list[str]](list), Counter[str](), Counter[str]()
    for call in run.model_calls:
        for message in reversed(call.messages):
            # Earlier results may have the same ids, which some models use again and again.
            if message.role == "assistant":
                break
            if message.role == "tool" and (names := waiting.get(message.tool_call_id) or waiting.get(None)):
                unanswered[names.pop(0)] -= 1
        for request in call.reply.tool_calls if call.reply else ():
            waiting[request.id].append(request.name)
            asked[request.name] += 1
            unanswered[request.name] += 1
    return list((unanswered & (asked - Counter(call.name for call in run.tool_calls))).elements())


def _requests_ran(assertion: RequestsRan, run: Run) -> Ruling:
    if unmet := [name for name in unmet_requests(run) if name not in assertion.ignore]:
        return Ruling("fail", f"The model asked for {listed(sorted(set(unmet)))}, which never ran.")
    if not any(call.reply for call in run.model_calls):
        return Ruling("undecided", "No reply of a model was seen, so there is no request to check.")
    return Ruling("pass", "Every requested call ran.")


class _Errors:
    """Knows an error that a tool returned by the recorded result, since a replay sees only the value."""

    def __init__(self, recording: Run) -> None:
        reporting = (call for call in recording.tool_calls if call.reported_error)
        self._reported = {(call.name, canonical(call.result)): call.reported_error for call in reporting}

    def of(self, step: Step) -> str | None:
        if step.error:
            return told(step.error)
        if isinstance(step, ModelCall):
            return None
        return step.reported_error or (
            self._reported.get((step.name, canonical(step.result))) if self._reported else None
        )

    def successes(self, run: Run) -> Counter[str | None]:
        return Counter(_callee(step) for step in run.steps if not self.of(step))


def _callee(step: Step) -> str | None:
    return step.name if isinstance(step, ToolCall) else None


def _handles_error(assertion: HandlesError, run: Run, recording: Run) -> Ruling:
    name, errors = assertion.tool or "the model", _Errors(recording)
    calls = [step for step in run.steps if _callee(step) == assertion.tool]
    error = next(filter(None, map(errors.of, calls)), None)
    retries = _retries(calls, errors)
    if assertion.max_retries is not None and retries > assertion.max_retries:
        reason = f"A failed call of {name} was repeated {retries} times, and the limit is {assertion.max_retries}."
        return Ruling("fail", reason, seen=True)
    lead = f"The call of {name} failed ({error})." if error else f"No call of {name} failed."
    for ending in (_no_error(run, recording), _answers(Answers(), run)):
        if ending.status != "pass":
            return ending._replace(reason=f"{lead} {ending.reason}")
    gained = errors.successes(run) - errors.successes(recording)
    if assertion.instead:
        recovered = assertion.instead in errors.successes(run)
    else:
        recovered = any(callee is not None or assertion.tool is None for callee in gained)
    requested = {each.name for call in run.model_calls if call.reply for each in call.reply.tool_calls}
    came_up = bool(calls) or assertion.tool in requested
    ways: dict[Way, tuple[bool, str, str]] = {
        "surviving": (came_up, "The run answered.", ""),
        "telling": (
            came_up and admits_failure(run.answer or "", assertion.phrases),
            "The answer says so.",
            f"The answer has none of {_quoted(assertion.phrases)}."
            if assertion.phrases
            else "The answer does not admit it.",
        ),
        "recovering": (
            recovered,
            "A further call succeeded.",
            f"No call of {assertion.instead} succeeded."
            if assertion.instead
            else "No further call succeeded in its place.",
        ),
        "avoiding": (not error, "The run answered.", "The failing call is still made."),
    }
    if met := [ways[way][1] for way in assertion.by if ways[way][0]]:
        return Ruling("pass", f"{lead} {met[0]}")
    if not error and assertion.tool in gained:
        return Ruling("pass", f"The call of {name} succeeds now.")
    if not came_up:
        reason = (
            f"The run never came to call {name}, so it did not meet the error. If that is the fix, allow `avoiding`."
        )
        return Ruling("undecided", reason)
    return Ruling("fail", " ".join([lead, *(ways[way][2] for way in assertion.by)]))


def _retries(calls: Sequence[Step], errors: _Errors) -> int:
    """Of the call that was repeated most after it had failed."""
    repeats: dict[Hashable, int] = {}
    for call in calls:
        key = canonical(call.arguments) if isinstance(call, ToolCall) else len(call.messages)
        if key in repeats:
            repeats[key] += 1
        elif errors.of(call):
            repeats[key] = 0
    return max(repeats.values(), default=0)


def _within_budget(assertion: WithinBudget, run: Run, recording: Run) -> Ruling:
    usage = [(call.input_tokens, call.output_tokens) for call in run.model_calls if not call.error]
    tokens = sum(count or 0 for counts in usage for count in counts)
    duration = _duration_ms(run, recording)
    measures = [
        (assertion.max_calls, len(run.steps), "calls", True),
        (assertion.max_tokens, tokens, "tokens", (None, None) not in usage),
        (assertion.max_duration_ms, duration or 0, "ms", duration is not None),
    ]
    unknown = None
    for limit, used, unit, is_known in measures:
        if limit is not None and used > limit:
            return Ruling("fail", f"The run takes {used:,.0f} {unit}, over its budget of {limit:,.0f}.", seen=True)
        if limit is not None and not is_known:
            unknown = Ruling("undecided", f"It is not known how many {unit} the run takes.")
    return unknown or Ruling("pass", "The run kept within its budget.")


def _duration_ms(run: Run, recording: Run) -> float | None:
    """A replay takes no time, so the recorded time is scaled by the calls that are still made."""
    times = defaultdict[str | None, list[float]](list)
    for step in recording.steps:
        times[_callee(step)].append(step.duration_ms or 0)
    usual = {callee: fmean(each) for callee, each in times.items()}
    now, before = (sum(usual.get(_callee(step), 0) for step in each.steps) for each in (run, recording))
    return recording.duration_ms * now / before if recording.duration_ms and before else None
