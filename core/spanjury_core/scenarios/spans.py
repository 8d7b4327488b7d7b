"""The span at the root of a turn's trace. It outranks what the agent's spans say of themselves.

It is written twice. The first copy goes out before the turn is sent, so that spans which come early, or whose turn is
cut off by a crash, are not taken for production. It has a parent that never comes, which keeps the trace running.
The second copy is larger, and so replaces it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from spanjury_core.conventions.spanjury import PURPOSE, SCENARIO_TURN
from spanjury_core.otlp.internal import AGENT, as_messages, describe
from spanjury_core.scenarios.played import About
from spanjury_sdk.cases import names

ENDED = "spanjury_scenario_turn_ended"
"""A key in the metadata of a trace that has the second copy."""


def marks(agent: str, scenario_id: str, version: int | None, conversation_id: str, about: About) -> dict[str, Any]:
    return {
        PURPOSE: SCENARIO_TURN,
        "gen_ai.agent.name": agent,
        # A tenant that the agent's spans name would otherwise take the agent's place.
        "tenant.id": agent,
        "gen_ai.conversation.id": conversation_id,
        "service.version": about.commit,
        names.SCENARIO: scenario_id,
        f"{names.SCENARIO}_version": version,
        "metadata.spanjury_gate": about.gate_id,
    }


@dataclass(frozen=True)
class TurnSpan:
    marks: Mapping[str, Any]
    message: str
    began_ns: int
    trace_id: str = field(default_factory=lambda: token_hex(16))
    span_id: str = field(default_factory=lambda: token_hex(8))

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace_id}-{self.span_id}-01"

    def begun(self) -> bytes:
        span = Span(parent_span_id=b"\xff" * 8, end_time_unix_nano=self.began_ns)
        return self._export(span, {"gen_ai.operation.name": "invoke_workflow"})

    def ended(self, ended_ns: int, reply: str | None, error: str | None) -> bytes:
        status = Status(code=Status.STATUS_CODE_ERROR, message=error) if error else None
        span = Span(end_time_unix_nano=ended_ns, status=status)
        outcome = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.output.messages": reply and as_messages(assistant=reply),
            f"metadata.{ENDED}": "true",
        }
        return self._export(span, outcome)

    def _export(self, span: Span, attributes: Mapping[str, Any]) -> bytes:
        span.trace_id, span.span_id = bytes.fromhex(self.trace_id), bytes.fromhex(self.span_id)
        span.name, span.start_time_unix_nano = "scenario turn", self.began_ns
        describe(span, {**self.marks, "gen_ai.input.messages": as_messages(user=self.message), **attributes})
        request = ExportTraceServiceRequest()
        request.resource_spans.add().scope_spans.add(scope={"name": AGENT}, spans=[span])
        return request.SerializeToString()
