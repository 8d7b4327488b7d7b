"""Reads stored traces as the runs that cases record and check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from spanjury_core.cases.values import decoded, joined, messages_in, returned, without_definitions
from spanjury_core.judging import turns
from spanjury_core.judging.recorded import Recorded, recorded, text_in
from spanjury_core.judging.setups import offered_tools
from spanjury_core.judging.subjects import fullest_views, turn_of
from spanjury_core.judging.tool_steps import requests_of
from spanjury_core.reading import messages
from spanjury_core.reading.arguments import PLACEHOLDERS
from spanjury_core.reading.results import reported_errors
from spanjury_schemas.words import SpanKind, State
from spanjury_sdk.cases.runs import Error, Message, ModelCall, Run, Step, ToolCall, ToolRequest


@dataclass(frozen=True)
class Episode:
    """A run, and what it was given."""

    run: Run
    input: str | None = None
    history: tuple[Message, ...] = ()


def read_episodes(traces: pl.DataFrame, spans: pl.DataFrame) -> dict[str, Episode]:
    """For each of one project's traces that still has its spans, by its id."""
    by_trace = recorded(spans)
    summaries = (each for each in traces.iter_rows(named=True) if each["trace_id"] in by_trace)
    return {each["trace_id"]: _episode(each, by_trace[each["trace_id"]]) for each in summaries}


def _episode(summary: dict[str, Any], spans: list[Recorded]) -> Episode:
    turn, views, by_id = turn_of(summary, spans), fullest_views(spans), {span.span_id: span for span in spans}
    steps: list[Step] = []
    for step in turn.steps:
        span = by_id[step.span_id or ""]
        if step.kind == SpanKind.GENERATION:
            steps.append(_model_call(span, views[span.span_id]))
        elif step.kind == SpanKind.TOOL:
            steps.append(_tool_call(step, span if span.tool_call else None))
    run = Run(
        steps=tuple(steps),
        answer=turn.answer,
        error=_ending(spans, summary["faults"]) if summary["root_error"] else None,
        captured=turn.captured,
        complete=summary["state"] == State.COMPLETE and not summary["damaged"],
        duration_ms=round(summary["duration_ms"], 1) or None,
    )
    own_inputs = [tuple(messages_in(span.prompt())) for span in spans if span.run]
    return Episode(run, *_asked(turn.request, [*(call.messages for call in run.model_calls), *own_inputs]))


def _asked(request: str | None, prompts: Sequence[Sequence[Message]]) -> tuple[str | None, tuple[Message, ...]]:
    """The request with its white space, and the most that any prompt holds before it. A router may see less."""
    found: list[tuple[str | None, tuple[Message, ...]]] = []
    for prompt in prompts:
        asked = {place: each.text for place, each in enumerate(prompt) if each.role == "user"}
        same = [place for place, text in asked.items() if text.strip() == request]
        # The code may have put words of its own around it.
        wrapped = [place for place in list(asked)[-1:] if request and request in asked[place]]
        if places := wrapped or same:
            earlier = tuple(each for each in prompt[: places[-1]] if each.role != "system")
            found.append((asked[places[-1]] if places[-1] in same else request, earlier))
    return max(found, key=lambda each: len(each[1]), default=(request, ()))


def _ending(spans: Sequence[Recorded], faults: Sequence[Mapping[str, Any]]) -> Error:
    """A run's own span often has only a status, and the exception is where it began."""
    outer = sorted((span for span in spans if span.failed and (span.run or span.top)), key=lambda span: not span.run)
    origins = {fault["span_id"] for fault in faults if fault["check"] == "run_outcome"}
    errors = list(filter(None, map(_error, [*outer, *(span for span in spans if span.span_id in origins)])))
    return max(errors, key=lambda error: (bool(error.message), bool(error.type)), default=Error())


def _error(span: Recorded) -> Error | None:
    if not span.failed:
        return None
    message = span.error_message or ""
    # The OpenAI Agents SDK wraps a tool's error in words of its own.
    if message.startswith("Error running tool") and isinstance(told := decoded(message.partition(": ")[2]), dict):
        message = str(told.get("error") or message)
    return Error(type=span.error_type, message=message.removeprefix(f"{span.error_type}: "))


def _duration_ms(span: Recorded) -> float:
    return round(max(span.ended_at - span.started_at, 0) / 1e6, 1)


def _model_call(span: Recorded, view: Recorded) -> ModelCall:
    prompt, listed = without_definitions(messages_in(view.prompt()))
    told = joined(messages.parts(messages.parse(view.instructions))) if view.instructions else ""
    if told and all(each.role != "system" for each in prompt):
        prompt.insert(0, Message(role="system", text=told))
    calls = tuple(
        ToolRequest(id=each.call_id, name=each.name, arguments=decoded(each.arguments)) for each in requests_of(view)
    )
    text = joined(part for message in view.reply() for part in message["parts"])
    text = text if text.strip() == view.answer() else view.answer() or ""
    return ModelCall(
        model=span.model or view.model,
        messages=tuple(prompt),
        tools=tuple(offered_tools(view) or offered_tools(span) or listed) or None,
        reply=Message(role="assistant", text=text, tool_calls=calls) if text or calls else None,
        error=_error(span),
        input_tokens=span.input_tokens,
        output_tokens=span.output_tokens,
        duration_ms=_duration_ms(span),
    )


def _tool_call(step: turns.Step, span: Recorded | None) -> ToolCall:
    """One with no span is known from the prompts around it."""
    sent = text_in(span.gave) if span else None
    # In quotes, a result is a text whatever it spells.
    is_text = sent is not None and sent.startswith('"') and messages.parse(sent) == step.output
    error = _error(span) if span else None
    result = None if error else step.output if is_text else returned(decoded(step.output))
    # LangGraph's handoff is a `Command`, which a replay must rebuild whole.
    if not error and isinstance(whole := decoded(sent), dict) and "goto" in whole:
        result = whole
    reported = span.reported_error if span else None
    if step.output and not (span and span.result_captured):
        reported = reported_errors(pl.Series("result", [step.output])).item()
    return ToolCall(
        name=step.name,
        arguments=decoded(step.input),
        result=result,
        error=error,
        result_captured=bool(error) or step.output is not None,
        reported_error=None if error else reported,
        masked=any(placeholder in (step.input or "") for placeholder in PLACEHOLDERS),
        duration_ms=_duration_ms(span) if span else None,
    )
