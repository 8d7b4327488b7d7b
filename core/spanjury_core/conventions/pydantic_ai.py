"""What pydantic-ai and Logfire add to the GenAI conventions."""

from spanjury_core.conventions.table import Convention, Fact
from spanjury_schemas.words import SpanKind

PYDANTIC_AI = Convention(
    kinds={"logfire.span_type": {"log": SpanKind.LOG}},
    markers={"agent_name": SpanKind.AGENT},
    facts={
        Fact.AGENT: ("agent_name",),
        Fact.CACHE_READ_TOKENS: ("gen_ai.usage.details.cache_read_tokens",),
        Fact.CACHE_WRITE_TOKENS: ("gen_ai.usage.details.cache_write_tokens",),
        Fact.REASONING_TOKENS: ("gen_ai.usage.details.reasoning_tokens",),
        Fact.SENT_COST: ("operation.cost",),
        Fact.INPUT: ("pydantic_ai.all_messages", "all_messages_events", "tool_arguments", "events", "request_data"),
        Fact.OUTPUT: ("final_result", "tool_response", "events", "response_data"),
    },
    content=("model_request_parameters",),
    namespaces=("pydantic_ai.", "logfire.", "model_name"),
)
