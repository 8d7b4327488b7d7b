"""OpenTelemetry's semantic conventions for generative AI, old and new."""

from spanjury_core.conventions.table import Convention, Fact, sampling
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
            "execute_task": SpanKind.CHAIN,
            "agent_step": SpanKind.CHAIN,
            "execute_event_loop_cycle": SpanKind.CHAIN,
            "agent_handoff": SpanKind.DELEGATE,
            "create_agent": SpanKind.SPAN,
            "framework": SpanKind.CHAIN,
            "vectordb": SpanKind.RETRIEVER,
        }
    },
    markers={"gen_ai.evaluation.name": SpanKind.EVALUATION},
    name_markers={"^execute_tool ": SpanKind.TOOL, "^invoke_agent ": SpanKind.AGENT},
    facts={
        Fact.AGENT: ("gen_ai.agent.name",),
        Fact.WORKFLOW: ("gen_ai.workflow.name",),
        Fact.CONVERSATION_ID: ("gen_ai.conversation.id",),
        Fact.HANDOFF_FROM: ("gen_ai.handoff.from_agent",),
        Fact.HANDOFF_TO: ("gen_ai.handoff.to_agent",),
        Fact.SKILL_VERSION: ("gen_ai.skill.version",),
        Fact.PROVIDER: ("gen_ai.provider.name", "gen_ai.system"),
        Fact.MODEL: ("gen_ai.response.model",),
        Fact.REQUEST_MODEL: ("gen_ai.request.model",),
        Fact.RESPONSE_ID: ("gen_ai.response.id",),
        **sampling("gen_ai.request.{}"),
        Fact.FIRST_TOKEN_S: ("gen_ai.response.time_to_first_chunk", "gen_ai.client.operation.time_to_first_chunk"),
        Fact.FIRST_TOKEN_MS: ("gen_ai.server.time_to_first_token_ms", "gen_ai.server.time_to_first_token"),
        Fact.INPUT_TOKENS: ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "gen_ai.response.prompt_tokens"),
        Fact.OUTPUT_TOKENS: (
            "gen_ai.usage.output_tokens",
            "gen_ai.usage.completion_tokens",
            "gen_ai.response.completion_tokens",
        ),
        Fact.TOTAL_TOKENS: ("gen_ai.usage.total_tokens",),
        Fact.CACHE_READ_TOKENS: (
            "gen_ai.usage.cache_read.input_tokens",
            "gen_ai.usage.cache_read_input_tokens",
            "gen_ai.usage.input_tokens.cached",
        ),
        Fact.CACHE_WRITE_TOKENS: (
            "gen_ai.usage.cache_creation.input_tokens",
            "gen_ai.usage.cache_write.input_tokens",
            "gen_ai.usage.cache_creation_input_tokens",
            "gen_ai.usage.cache_write_input_tokens",
        ),
        Fact.REASONING_TOKENS: ("gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens"),
        Fact.SENT_COST: ("gen_ai.usage.cost",),
        Fact.TOOL_NAME: ("gen_ai.tool.name",),
        Fact.TOOL_CALL_ID: ("gen_ai.tool.call.id",),
        Fact.INPUT: (
            "gen_ai.input.messages",
            "gen_ai.tool.call.arguments",
            "gen_ai.tool.input",
            "gen_ai.retrieval.query.text",
            "gen_ai.prompt",
        ),
        Fact.OUTPUT: (
            "gen_ai.output.messages",
            "gen_ai.tool.call.result",
            "gen_ai.tool.output",
            "gen_ai.retrieval.documents",
            "gen_ai.completion",
        ),
        Fact.INSTRUCTIONS: ("gen_ai.system_instructions",),
        Fact.PROMPT_NAME: ("gen_ai.prompt.name", "prompt.name"),
        Fact.PROMPT_VERSION: ("gen_ai.prompt.version", "prompt.version"),
        Fact.OUTCOME: ("gen_ai.tool.status",),
    },
    tool_definitions=(r"gen_ai\.tool\.definitions",),
    first_token_events=("gen_ai.content.completion.chunk",),
    namespaces=("gen_ai.", "openai.", "anthropic.", "mcp.", "event_loop."),
)

# Before messages were attributes, each was an event or a log record of its own.
MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
CHOICE_EVENT = "gen_ai.choice"
# On a tool's span it holds the arguments, and the choice holds the result.
TOOL_EVENT = "gen_ai.tool.message"
# Fields that may hold a whole message as JSON.
ENVELOPE_FIELDS = ("gen_ai.event.content", "message", "body")
MESSAGE_FIELDS = (*ENVELOPE_FIELDS, "content", "tool_calls", "tool.result")
