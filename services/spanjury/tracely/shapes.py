"""The client's JSON, and ours as it."""

import json
from datetime import datetime
from hashlib import sha256
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints

from spanjury_schemas.words import Env
from spanjury_sdk.cases.bundle import Case
from spanjury_sdk.cases.runs import Error, Message
from spanjury_sdk.gates import MAX_REPLAYS, Gate, Item

_Text = Annotated[str, StringConstraints(max_length=500)]
_Name = Annotated[str, StringConstraints(min_length=1, max_length=500)]

# The client puts these into Markdown tables and terminals as they are.
_INERT = str.maketrans(
    dict.fromkeys([*range(32), *range(127, 160)], " ") | dict(zip(map(ord, "|[]<>@`\\"), "¦⟦⟧‹›＠'⧵", strict=True))  # noqa: RUF001
)
_VERDICTS = {"pass": "PASS", "fail": "FAIL", "undecided": "UNGRADED"}


class _Asked(BaseModel):
    agent: _Name
    env: Env = Env.CI
    git_ref: _Text | None = None
    pr_number: int | None = Field(None, ge=1, lt=2**31)


class TracelyGateRequest(_Asked):
    candidates: dict[_Name, _Name] = Field({}, max_length=MAX_REPLAYS, description="A trace's id for each case's.")


class TracelySimulation(_Asked):
    min_pass_rate: float = Field(1, ge=0, le=1)


class TracelyResult(BaseModel):
    title: str
    verdict: str
    detail: dict[Literal["reason"], str]
    candidate_trace_id: str | None
    evaluation_case_id: str | None
    scenario_id: str | None


class TracelyGate(BaseModel):
    id: str
    status: str
    passed: int
    failed: int
    skipped: int = Field(description="The undecided. They count against the pass rate.")
    total: int
    agent: str
    agent_id: str
    env: Env
    git_ref: str | None
    pr_number: int | None
    latency_ms: float
    total_tokens: int
    warnings: list[str]
    created_at: datetime
    finished_at: datetime | None
    cases: list[TracelyResult]


def gate_as_theirs(gate: Gate, env: Env = Env.CI) -> TracelyGate:
    attempts = [attempt for item in gate.items for attempt in item.attempts]
    warnings = [*gate.warnings, *([gate.reason] if gate.status == "error" else [])]
    return TracelyGate(
        **gate.model_dump(include={"id", "passed", "failed", "agent", "created_at", "finished_at"}),
        status=gate.status.upper(),
        skipped=gate.undecided,
        total=len(gate.items),
        agent_id=gate.agent,
        env=env,
        git_ref=gate.commit,
        pr_number=gate.pull_request,
        latency_ms=sum(each.latency_ms or 0 for each in attempts),
        total_tokens=sum(each.tokens or 0 for each in attempts),
        warnings=[each.translate(_INERT) for each in warnings],
        cases=list(map(_result, gate.items)),
    )


def _result(item: Item) -> TracelyResult:
    reason = "; ".join(f"{each.about}: {each.reason}" for each in item.problems)
    return TracelyResult(
        title=item.title.translate(_INERT),
        verdict=_VERDICTS[item.status],
        detail={"reason": reason.translate(_INERT)} if reason else {},
        candidate_trace_id=item.telling.trace_id,
        evaluation_case_id=item.id if item.source == "case" else None,
        scenario_id=item.id if item.source == "scenario" else None,
    )


def case_as_theirs(case: Case) -> dict[str, Any]:
    """Values are decoded, because the client matches a call by comparing its live arguments with these."""
    tools = [
        {"name": call.name, "args": call.arguments, "output": call.result, "error": _error(call.error)}
        for call in (*case.recording.tool_calls, *case.further_results)
    ]
    replies = [
        {
            "model": call.model,
            "input": list(map(_message, call.messages)),
            "output": call.reply and _reply(call.reply),
            "error": _error(call.error),
        }
        for call in (*case.recording.model_calls, *case.further_replies)
    ]
    return {
        "id": case.id,
        "title": case.title.translate(_INERT),
        "input": case.input,
        "input_digest": sha256(case.input.encode()).hexdigest(),
        "fixtures": {"version": 2, "tools": tools, "llm": replies},
    }


def _error(error: Error | None) -> str | None:
    """The client takes an empty one for success."""
    return (error.message or error.type or "The call failed.") if error else None


def _reply(reply: Message) -> str | dict[str, Any]:
    """`call_llm` returns it as it is, so text stays text. The patched clients would take JSON text for a message."""
    if reply.tool_calls:
        return _message(reply)
    try:
        json.loads(reply.text)
    except (ValueError, RecursionError):
        return reply.text
    return _message(reply)


def _message(message: Message) -> dict[str, Any]:
    calls = [
        {"id": each.id or "", "type": "function", "function": {"name": each.name, "arguments": _text(each.arguments)}}
        for each in message.tool_calls
    ]
    optional = {"tool_calls": calls, "tool_call_id": message.tool_call_id}
    return {"role": message.role, "content": message.text} | {name: each for name, each in optional.items() if each}


def _text(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps({} if arguments is None else arguments)
