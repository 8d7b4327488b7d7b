"""The Vercel AI SDK up to version 6. Later ones follow the GenAI conventions."""

from spanjury_core.conventions.table import Convention, Fact
from spanjury_schemas.words import SpanKind

_OWN = ("ai.telemetry.metadata.", "ai.settings.context.")


def _own(*names: str) -> tuple[str, ...]:
    return tuple(prefix + name for name in names for prefix in _OWN)


VERCEL = Convention(
    kinds={
        "ai.operationId": {
            **dict.fromkeys(("ai.generatetext", "ai.streamtext"), SpanKind.AGENT),
            **dict.fromkeys(("ai.generateobject", "ai.streamobject"), SpanKind.CHAIN),
            **dict.fromkeys(("ai.generatetext.dogenerate", "ai.streamtext.dostream"), SpanKind.GENERATION),
            **dict.fromkeys(("ai.generateobject.dogenerate", "ai.streamobject.dostream"), SpanKind.GENERATION),
            **dict.fromkeys(
                ("ai.embed", "ai.embed.doembed", "ai.embedmany", "ai.embedmany.doembed"), SpanKind.EMBEDDING
            ),
            "ai.toolcall": SpanKind.TOOL,
        }
    },
    facts={
        Fact.AGENT: ("ai.telemetry.functionId",),
        Fact.CONVERSATION_ID: _own("sessionId", "conversationId", "chatId", "threadId", "session_id"),
        Fact.USER_ID: _own("userId", "user_id"),
        Fact.DEVICE_ID: _own("deviceId"),
        Fact.PROVIDER: ("ai.model.provider",),
        Fact.MODEL: ("ai.response.model",),
        Fact.REQUEST_MODEL: ("ai.model.id",),
        Fact.RESPONSE_ID: ("ai.response.id",),
        Fact.TEMPERATURE: ("ai.settings.temperature",),
        Fact.TOP_P: ("ai.settings.topP",),
        Fact.MAX_TOKENS: ("ai.settings.maxOutputTokens", "ai.settings.maxTokens"),
        Fact.SEED: ("ai.settings.seed",),
        Fact.FIRST_TOKEN_MS: ("ai.response.msToFirstChunk",),
        Fact.INPUT_TOKENS: ("ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"),
        Fact.OUTPUT_TOKENS: ("ai.usage.outputTokens", "ai.usage.completionTokens"),
        Fact.TOTAL_TOKENS: ("ai.usage.totalTokens",),
        Fact.CACHE_READ_TOKENS: ("ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"),
        Fact.CACHE_WRITE_TOKENS: ("ai.usage.inputTokenDetails.cacheWriteTokens",),
        Fact.REASONING_TOKENS: ("ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens"),
        Fact.TOOL_NAME: ("ai.toolCall.name",),
        Fact.TOOL_CALL_ID: ("ai.toolCall.id",),
        Fact.FORCED_TOOL: ("ai.prompt.toolChoice:toolName",),
        Fact.INPUT: (
            "ai.prompt.messages",
            "ai.prompt",
            "ai.toolCall.args",
            "ai.toolCall.input",
            "ai.values",
            "ai.value",
        ),
        Fact.OUTPUT: ("ai.response.text", "ai.response.object", "ai.toolCall.result", "ai.toolCall.output"),
        Fact.TOOL_CALLS: ("ai.response.toolCalls",),
    },
    tool_definitions=(r"ai\.prompt\.tools",),
    content=(r"ai\.(response\.reasoning|embeddings?|documents|result\..*)",),
    namespaces=("ai.", "operation.name", "resource.name"),
    metadata=_OWN,
)
