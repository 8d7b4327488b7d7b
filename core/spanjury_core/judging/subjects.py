"""Reads stored traces as the turns that evaluators grade."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl

from spanjury_core.judging.json_values import as_text, structured
from spanjury_core.judging.recorded import Recorded, recorded, text_in
from spanjury_core.judging.setups import agents_of, instructions_and_earlier
from spanjury_core.judging.tool_steps import Ran, Request, ToolSteps, carried_over, requests_of
from spanjury_core.judging.turns import MOST_TURNS, Step, Subject, ToolRequest, Turn
from spanjury_core.reading.dialogue import TEXT_LIMIT
from spanjury_schemas.words import SpanKind

__all__ = ["MOST_TURNS", "Step", "Subject", "Turn", "fullest_views", "read_turns", "turn_of"]

_SIGN_OF_THINKING = re.compile(rb'"(?:reasoning|thinking|thought)"')
_NEIGHBOURS = 4


def read_turns(traces: pl.DataFrame, spans: pl.DataFrame) -> dict[str, Turn]:
    """A turn for each of one project's traces, by its id. One whose spans are gone has no content."""
    by_trace = recorded(spans)
    summaries = traces.select("trace_id", "agent", "user_text", "answer_text", "root_error").iter_rows(named=True)
    return {each["trace_id"]: turn_of(each, by_trace.get(each["trace_id"], [])) for each in summaries}


def turn_of(summary: dict[str, Any], spans: list[Recorded]) -> Turn:
    if not spans:
        return Turn()
    views = fullest_views(spans)
    calls = list(views.values())
    requests = {span_id: requests_of(view) for span_id, view in views.items()}
    request, answer = summary["user_text"], summary["answer_text"]
    instructions, earlier = instructions_and_earlier(calls, request)
    if request and len(request) >= TEXT_LIMIT:
        request = next((span.question() for span in spans if span.user_text == request), request)
    if answer and len(answer) >= TEXT_LIMIT:
        answer = next((span.answer() for span in reversed(spans) if span.answer_text == answer), answer)
    steps = _steps(spans, views, requests)
    failed = [span for span in spans if span.failed and (span.run or span.top)]
    error = max(failed, key=lambda span: span.run).error if summary["root_error"] and failed else None
    if not answer and not error:
        # A model gives structured output by calling a tool that nobody runs.
        last = next(reversed(requests.values()), [])
        answer = next((each.arguments for each in last if each.may_be_the_answer and not each.ran), None)
    reference = next((span.reference for span in sorted(spans, key=lambda span: not span.run) if span.reference), None)
    return Turn(
        request, answer, steps, earlier, instructions, agents_of(spans, calls, summary["agent"]), error, reference
    )


def fullest_views(spans: list[Recorded]) -> dict[str, Recorded]:
    """For each model call, the span that has its messages. The span that counts may have only its usage."""
    generations = [span for span in spans if span.kind == SpanKind.GENERATION]
    spare = {span.span_id: span for span in generations if span.content_captured and not span.model_call}
    children = {span.parent_id: span for span in spare.values()}
    views = {}
    for place, span in enumerate(generations):
        if not span.model_call:
            continue
        kin = [spare.get(span.parent_id or ""), children.get(span.span_id)]
        near = generations[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS] if spare else []
        overlapping = [each for each in near if each.started_at < span.ended_at and span.started_at < each.ended_at]
        twins = (each for each in (*kin, *overlapping) if each and each.span_id in spare)
        views[span.span_id] = view = span if span.content_captured else next(twins, span)
        spare.pop(view.span_id, None)
    return views


def _steps(spans: list[Recorded], views: dict[str, Recorded], requests: dict[str, list[Request]]) -> tuple[Step, ...]:
    tools = ToolSteps(hands_off=any(span.kind == SpanKind.DELEGATE for span in spans))
    tool_views = defaultdict(list)
    for span in spans:
        if span.kind == SpanKind.TOOL and not span.tool_call:
            tool_views[span.call_row].append(span)
    carried = carried_over(next(iter(views.values()))) if views else []
    tools.asked(carried)
    ran: dict[str, Ran] = {}
    for span in spans:
        if span.tool_call:
            ran[span.span_id] = tools.ran([span, *tool_views[span.call_row]])
        elif view := views.get(span.span_id):
            tools.prompted(view)
            tools.asked(requests[span.span_id])
    tools.finish()
    steps = tools.untraced(carried)
    for span in spans:
        if span.tool_call:
            steps.append(ran[span.span_id].step())
        elif view := views.get(span.span_id):
            steps += [_model_call(span, view, requests[span.span_id]), *tools.untraced(requests[span.span_id])]
        elif _is_other_step(span):
            steps.append(_other_step(span))
    return tuple(steps)


def _is_other_step(span: Recorded) -> bool:
    """The run itself is no step, and neither is a second view of a call."""
    if span.kind in (SpanKind.TOOL, SpanKind.GENERATION):
        return False
    return not (span.run and span.kind in (SpanKind.AGENT, SpanKind.CHAIN, SpanKind.SPAN))


def _model_call(span: Recorded, view: Recorded, requests: Sequence[Request]) -> Step:
    may_think = not isinstance(view.gave, bytes) or _SIGN_OF_THINKING.search(view.gave)
    parts = [part for message in view.reply() for part in message["parts"]] if may_think else []
    thoughts = (as_text(part.get("content")) for part in parts if part["type"] == "reasoning")
    return Step(
        SpanKind.GENERATION,
        span.name,
        view.question(),
        view.answer(),
        span.error,
        thinking="\n".join(filter(None, thoughts)) or None,
        requests=tuple(ToolRequest(each.name, each.arguments) for each in requests),
        span_id=span.span_id,
    )


def _other_step(span: Recorded) -> Step:
    output, documents = text_in(span.gave), tuple(span.documents)
    if span.kind == SpanKind.RETRIEVER:
        documents = documents or _passages(output)
        output = "\n\n".join(documents) or output
    kind = SpanKind(span.kind)
    return Step(kind, span.name, text_in(span.given), output, span.error, documents=documents, span_id=span.span_id)


def _passages(output: str | None) -> tuple[str, ...]:
    match structured(output):
        case [*found] | {"documents": [*found]}:
            return tuple(filter(None, map(_passage, found)))
    return (output,) if output else ()


def _passage(document: Any) -> str | None:
    match document:
        case {"content": str() as text} | {"page_content": str() as text} | {"text": str() as text}:
            return text
    return as_text(document)
