"""OpenTelemetry's semantic conventions for generative AI."""

from spanjury_core.conventions.table import Convention, Fact
from spanjury_schemas.words import SpanKind

GENAI = Convention(
    kinds={
        "gen_ai.operation.name": {
            "chat": SpanKind.GENERATION,
            "text_completion": SpanKind.GENERATION,
            "generate_content": SpanKind.GENERATION,
            "embeddings": SpanKind.EMBEDDING,
            "retrieval": SpanKind.RETRIEVER,
            "execute_tool": SpanKind.TOOL,
            "invoke_agent": SpanKind.AGENT,
            "invoke_workflow": SpanKind.CHAIN,
            "create_agent": SpanKind.SPAN,
        }
    },
    facts={
        Fact.AGENT: ("gen_ai.agent.name", "gen_ai.agent.id"),
        Fact.CONVERSATION_ID: ("gen_ai.conversation.id",),
        Fact.PROVIDER: ("gen_ai.provider.name", "gen_ai.system"),
        Fact.MODEL: ("gen_ai.response.model", "gen_ai.request.model"),
        Fact.RESPONSE_ID: ("gen_ai.response.id",),
        Fact.INPUT_TOKENS: ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
        Fact.OUTPUT_TOKENS: ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
        Fact.CACHE_READ_TOKENS: ("gen_ai.usage.cache_read.input_tokens",),
        Fact.CACHE_WRITE_TOKENS: (
            "gen_ai.usage.cache_creation.input_tokens",
            "gen_ai.usage.cache_write.input_tokens",
        ),
        Fact.REASONING_TOKENS: ("gen_ai.usage.reasoning.output_tokens",),
        Fact.TOOL_NAME: ("gen_ai.tool.name",),
        Fact.TOOL_CALL_ID: ("gen_ai.tool.call.id",),
        Fact.INPUT: ("gen_ai.input.messages", "gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text"),
        Fact.OUTPUT: ("gen_ai.output.messages", "gen_ai.tool.call.result", "gen_ai.retrieval.documents"),
    },
    content=("gen_ai.system_instructions", "gen_ai.tool.definitions"),
    namespaces=("gen_ai.", "openai.", "anthropic.", "mcp."),
)
