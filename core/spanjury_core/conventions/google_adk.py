"""What Google's Agent Development Kit adds to the GenAI conventions."""

from spanjury_core.conventions.table import Convention, Fact
from spanjury_schemas.words import SpanKind

_OWN = "gcp.vertex.agent."

GOOGLE_ADK = Convention(
    names={
        r"^agent_run \[": SpanKind.AGENT,
        "^execute_tool transfer_to_agent$": SpanKind.DELEGATE,
        r"^execute_tool \(merged": SpanKind.SPAN,
    },
    facts={
        Fact.CONVERSATION_ID: (f"{_OWN}session_id",),
        Fact.HANDOFF_TO: (f"{_OWN}tool_call_args:agent_name",),
        Fact.INPUT: (f"{_OWN}tool_call_args", f"{_OWN}llm_request"),
        Fact.OUTPUT: (f"{_OWN}tool_response", f"{_OWN}llm_response"),
    },
    content=(r"gcp\.vertex\.agent\.data",),
    namespaces=(_OWN,),
)
