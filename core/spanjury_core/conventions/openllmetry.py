"""OpenLLMetry, from Traceloop. Its newer versions mostly follow the GenAI conventions."""

from spanjury_core.conventions.table import Convention, Fact
from spanjury_schemas.words import SpanKind

_PROPERTY = "traceloop.association.properties."

OPENLLMETRY = Convention(
    kinds={
        "llm.request.type": {
            "chat": SpanKind.GENERATION,
            "completion": SpanKind.GENERATION,
            "embedding": SpanKind.EMBEDDING,
            # LiteLLM names the function that was called.
            "acompletion": SpanKind.GENERATION,
            "aembedding": SpanKind.EMBEDDING,
            "rerank": SpanKind.RETRIEVER,
        },
        "traceloop.span.kind": {
            "workflow": SpanKind.CHAIN,
            "task": SpanKind.CHAIN,
            "agent": SpanKind.AGENT,
            "tool": SpanKind.TOOL,
            "handoff": SpanKind.DELEGATE,
        },
    },
    facts={
        Fact.WORKFLOW: ("traceloop.workflow.name",),
        Fact.CONVERSATION_ID: tuple(
            _PROPERTY + name for name in ("session_id", "conversation_id", "chat_id", "thread_id")
        ),
        Fact.USER_ID: (f"{_PROPERTY}user_id",),
        Fact.DEVICE_ID: (f"{_PROPERTY}device_id",),
        Fact.TOP_K: ("llm.top_k",),
        Fact.FREQUENCY_PENALTY: ("llm.frequency_penalty",),
        Fact.PRESENCE_PENALTY: ("llm.presence_penalty",),
        Fact.TOTAL_TOKENS: ("llm.usage.total_tokens",),
        Fact.REASONING_TOKENS: ("llm.usage.reasoning_tokens",),
        Fact.STEP_NAME: ("traceloop.entity.name",),
        Fact.INPUT: ("traceloop.entity.input", "gen_ai.task.input"),
        Fact.OUTPUT: ("traceloop.entity.output", "gen_ai.task.output"),
        Fact.PROMPT_NAME: ("traceloop.prompt.key",),
        Fact.PROMPT_VERSION: ("traceloop.prompt.version",),
        Fact.PROMPT_TEMPLATE: ("traceloop.prompt.template",),
    },
    flat_input="gen_ai.prompt",
    flat_output="gen_ai.completion",
    tool_definitions=(r"llm\.request\.functions\.\d+\.name",),
    first_token_events=("llm.content.completion.chunk",),
    content=(r"traceloop\.prompt\.template_variables\..*", r"llm\.\w+\.(messages|choices|input|output)"),
    namespaces=("traceloop.",),
    metadata=(_PROPERTY,),
)
