from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from spanjury_schemas.events import Failure
from spanjury_schemas.outcomes import Judgement, Part
from spanjury_schemas.words import Env, Purpose, SpanKind, State, Verdict


def _as_mapping(pairs: Any) -> Any:
    return {pair["key"]: pair["value"] for pair in pairs} if isinstance(pairs, list) else pairs


class Usage(BaseModel):
    span_count: int
    llm_calls: int
    input_tokens: int = Field(description="Includes cache reads and writes.")
    output_tokens: int = Field(description="Includes reasoning.")
    cache_read_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    cost_usd: float | None = Field(description="Null if any call's price or usage is unknown.")


class Handoff(BaseModel):
    caller: str
    callee: str


class TraceSummary(Usage):
    trace_id: str
    state: State
    revision: int = Field(description="Grows when a late span changes the trace. 0 while it is running.")
    verdict: Verdict
    failures: list[Failure]
    judged: bool = Field(description="Whether a blocking judge has passed or failed it.")
    purpose: Purpose
    name: str
    agent: str
    agent_version: str | None = Field(description="A fingerprint of its instructions, tools, model and sampling.")
    tenant: str | None
    env: Env
    release: str | None
    conversation_id: str | None
    turn: int | None = Field(description="The turn's number, if the sender gave one.")
    user_id: str | None
    device_id: str | None
    started_at: datetime
    ended_at: datetime
    duration_ms: float
    first_token_ms: float | None
    handoffs: list[Handoff]
    content_captured: bool
    models: list[str]
    prompts: list[str] = Field(description="The prompts that its spans name, as `name@version` if both are known.")
    tools: list[str]
    failed_tools: list[str]
    root_error: bool
    user_text: str | None
    answer_text: str | None
    metadata: Annotated[dict[str, str], BeforeValidator(_as_mapping)]


class Score(Judgement, frozen=True):
    evaluator: str
    evaluator_version: int
    advisory: bool
    spread: float | None = Field(description="The standard deviation of a statistical judge's samples.")
    parts: list[Part] = Field(description="Its steps, samples or members.")
    model: str | None = Field(description="The model that gave it, if one did.")
    cost_usd: float | None = Field(description="0 if the replies were cached, and null if no price is known.")
    eval_trace_id: str | None = Field(description="The internal trace that shows what the model saw and said.")


class SpanEvent(BaseModel):
    time: datetime
    name: str
    attributes: dict[str, Any]


class SpanLink(BaseModel):
    trace_id: str
    span_id: str
    attributes: dict[str, Any]


class Message(BaseModel):
    role: str
    parts: list[dict[str, Any]] = Field(description="As in the GenAI conventions, whatever shape was sent.")


class _Span(BaseModel):
    span_id: str
    parent_id: str | None
    name: str
    kind: SpanKind
    started_at: datetime
    ended_at: datetime
    failed: bool
    interrupted: bool = Field(description="It raised to pause or cancel the run, which is no failure.")
    error_type: str | None
    error_message: str | None
    agent: str | None
    provider: str | None
    model: str | None
    tool_name: str | None
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None
    cost_usd: float | None
    first_token_ms: float | None
    sampling: dict[str, float]
    prompt_name: str | None
    prompt_version: str | None
    skill_version: str | None
    offered_tools: list[str]
    input_messages: list[Message]
    output_messages: list[Message]
    input: str | None = Field(description="What is not messages, such as a tool's arguments.")
    output: str | None
    attributes: dict[str, Any] = Field(description="As they were sent, but for masking.")
    events: list[SpanEvent] = Field(description="With the GenAI log records about the span.")
    links: list[SpanLink]


class Span(_Span):
    resource: int = Field(description="Its place in the trace's `resources`.")
    scope: int = Field(description="Its place in the trace's `scopes`.")


class LoneSpan(_Span):
    resource: dict[str, Any]
    scope: dict[str, Any]


class Fault(BaseModel):
    evaluator: str
    span_id: str | None = Field(description="Where it began.")
    step: str
    error_type: str | None
    message: str


class ListedTrace(TraceSummary):
    scores: list[Score]


class GradedTrace(ListedTrace):
    faults: list[Fault]
    cluster_ids: list[str] = Field(description="The clusters of its faults.")


class Trace(GradedTrace):
    spans: list[Span]
    resources: list[dict[str, Any]]
    scopes: list[dict[str, Any]]
