"""A run's tool calls, from what tools' spans and the model calls around them each know."""

import re
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from spanjury_core.judging.json_values import as_text, structured
from spanjury_core.judging.recorded import Recorded, text_in
from spanjury_core.judging.turns import Step
from spanjury_core.reading import messages
from spanjury_core.reading.arguments import PLACEHOLDERS, arguments_hash
from spanjury_core.reading.results import unwrapped
from spanjury_schemas.words import SpanKind

_QUALIFIER = re.compile(r"^(?:[A-Z]\w*-|.*(?:\.|__))")
_HANDOFF = re.compile("transfer|hand_?off|delegate")
_DEEPEST = 8


@dataclass(eq=False)
class Request:
    """A call that a model asked for."""

    name: str
    call_id: str | None
    arguments: str | None
    asker: Recorded
    may_be_the_answer: bool = False
    result: str | None = None
    """As a later prompt shows it."""
    answered: bool = False
    ran: bool = False


def requests_of(call: Recorded) -> list[Request]:
    if not call.requested_tools:
        return []
    parts = [part for message in call.reply() for part in message["parts"] if part["type"] == "tool_call"]
    arguments = defaultdict[Hashable, deque[Any]](deque)
    for part in parts or messages.tool_calls(messages.parse(call.tool_calls or "[]")):
        arguments[str(part["name"]), str(part.get("id") or "") or None].append(part.get("arguments"))
    return [
        Request(each["name"], each["call_id"], as_text(given.popleft()) if given else None, call, each["optional"])
        for each in call.requested_tools
        for given in [arguments[each["name"], each["call_id"]]]
    ]


def carried_over(first: Recorded) -> list[Request]:
    """The calls that an earlier trace asked for, and whose results this trace's first prompt ends with."""
    for message in filter(None, map(messages.message, reversed(first.prompt() if first.answered_calls else ()))):
        if calls := [part for part in message["parts"] if part["type"] == "tool_call"]:
            return [
                Request(str(each["name"]), str(each.get("id") or "") or None, as_text(each.get("arguments")), first)
                for each in calls
            ]
        if any(part["type"] != "tool_call_response" for part in message["parts"]):
            break
    return []


class ToolSteps:
    """Give it a trace's model calls and tool calls in order of time, and then `finish`."""

    def __init__(self, *, hands_off: bool) -> None:
        self._hands_off = hands_off
        self._unmatched = defaultdict[Hashable, deque[Request]](deque)
        self._unanswered = defaultdict[str, list[Request]](list)
        self._prompts: list[tuple[Recorded, dict[str, list[Request]]]] = []
        self._needing_results: set[Request] = set()

    def asked(self, requests: Sequence[Request]) -> None:
        for request in requests:
            name = _QUALIFIER.sub("", request.name)
            for key in (name, (name, request.call_id), (name, arguments_hash(request.arguments))):
                self._unmatched[key].append(request)
            self._unanswered[request.call_id or request.name].append(request)

    def prompted(self, call: Recorded) -> None:
        if answered := {key: self._unanswered.pop(key) for key in call.answered_calls if key in self._unanswered}:
            self._prompts.append((call, answered))

    def ran(self, views: Sequence[Recorded]) -> "Ran":
        """The spans of one call, the one that stands for it first."""
        span, name = views[0], _QUALIFIER.sub("", views[0].tool_name or "")
        sent = next(filter(None, map(_arguments, views)), None)
        result = next((_result(text_in(view.gave)) for view in views if view.result_captured), None)
        named = _named(sent)
        exact = self._match((name, span.tool_call_id)) or self._match((name, arguments_hash(named)))
        request = exact or self._match(name)
        # Calls may run in another order than they were asked for, so a request is taken whole or not at all.
        from_request = request is not None and named is None and (request.arguments is not None or sent is None)
        if request and not span.failed and (result is None or (from_request and not exact)):
            self._needing_results.add(request)
        return Ran(span, request.arguments if request and from_request else named or sent, result, request)

    def finish(self) -> None:
        """Parses only the prompts that hold a result which no span has."""
        for call, answered in self._prompts:
            if any(not each.ran or each in self._needing_results for group in answered.values() for each in group):
                _read_results(call, answered)

    def untraced(self, requests: Sequence[Request]) -> list[Step]:
        """The calls that have no span, and are known to have run by their results."""
        ran = (each for each in requests if each.answered and not each.ran)
        return [
            Step(SpanKind.TOOL, each.name, each.arguments, each.result, span_id=each.asker.span_id)
            for each in ran
            if not (self._hands_off and _HANDOFF.match(each.name))
        ]

    def _match(self, key: str | tuple[str, Any]) -> Request | None:
        waiting = None if isinstance(key, tuple) and key[1] is None else self._unmatched.get(key)
        while waiting:
            if not (request := waiting.popleft()).ran:
                request.ran = True
                return request
        return None


@dataclass(frozen=True)
class Ran:
    span: Recorded
    arguments: str | None
    result: str | None
    request: Request | None

    def step(self) -> Step:
        shown = self.request.result if self.request and not self.span.failed else None
        name, span = self.span.tool_name or self.span.name, self.span
        result = shown if self.request and self.arguments is self.request.arguments and shown else self.result or shown
        return Step(SpanKind.TOOL, name, self.arguments, result, span.error, span_id=span.span_id)


def _read_results(call: Recorded, answered: dict[str, list[Request]]) -> None:
    """From the end, because some models use one id again and again."""
    left = sum(map(len, answered.values()))
    for message in filter(None, map(messages.message, reversed(call.prompt()))):
        results = [part for part in message["parts"] if part["type"] == "tool_call_response"]
        for part in reversed(results):
            if waiting := answered.get(str(part.get("id") or part.get("name"))):
                request, left = waiting.pop(), left - 1
                request.answered, request.result = True, _result(as_text(part.get("response")))
        if not left or (message["role"] == "user" and not results):
            return


def _arguments(span: Recorded) -> str | None:
    text = text_in(span.given)
    # With capture off, ADK sends an empty object.
    return None if text in PLACEHOLDERS or (text == "{}" and span.arguments_hash is None) else text


def _named(arguments: str | None) -> str | None:
    """The arguments as a JSON object by their names, without what libraries wrap them in."""
    match value := structured(arguments):
        case {"input_str": _, "kwargs": _}:
            return as_text(value.get("inputs") or None)
        case {"kwargs": dict() as named} if value.keys() <= {"args", "kwargs"}:
            return None if value.get("args") else as_text(named)
        case [{"role": _, "parts": [{"type": "tool_call"} as call]}]:
            return as_text(call.get("arguments"))
    return arguments if isinstance(value, dict) else None


def _result(text: str | None) -> str | None:
    """What the tool returned, without what libraries wrap it in."""
    if text is None:
        return None
    quoted = messages.parse(text) if text.startswith('"') else None
    value = whole = structured(text)
    for _ in range(_DEEPEST):
        inner, is_error = unwrapped(value)
        if inner is None or is_error:
            break
        value = inner
    return quoted if isinstance(quoted, str) else text if value is whole else as_text(value)
