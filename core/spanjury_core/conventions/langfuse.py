"""Langfuse's SDKs, from version 3."""

from spanjury_core.conventions.table import Convention, Fact, kinds_by_name, sampling
from spanjury_schemas.words import SpanKind


def _usage(*paths: str) -> tuple[str, ...]:
    return tuple(f"langfuse.observation.usage_details:{path}" for path in paths)


LANGFUSE = Convention(
    # `span` is the default type, and says only that someone traced a step of an AI program.
    kinds={
        "langfuse.observation.type": kinds_by_name(
            span=SpanKind.CHAIN, event=SpanKind.LOG, evaluator=SpanKind.EVALUATION
        )
    },
    facts={
        Fact.AGENT: ("langfuse.agent.id",),
        Fact.WORKFLOW: ("langfuse.trace.name",),
        Fact.ENV: ("langfuse.environment",),
        Fact.RELEASE: ("langfuse.release", "langfuse.version"),
        Fact.CONVERSATION_ID: ("langfuse.session.id",),
        Fact.USER_ID: ("langfuse.user.id",),
        Fact.APP_ROOT: ("langfuse.internal.is_app_root", "langfuse.internal.as_root"),
        Fact.MODEL: ("langfuse.observation.model.name",),
        **sampling("langfuse.observation.model.parameters:{}"),
        Fact.FIRST_TOKEN_AT: ("langfuse.observation.completion_start_time",),
        Fact.INPUT_TOKENS: _usage("prompt_tokens", "promptTokens"),
        Fact.OUTPUT_TOKENS: _usage("completion_tokens", "output_tokens", "completionTokens"),
        Fact.PLAIN_INPUT_TOKENS: _usage("input", "input_tokens"),
        Fact.PLAIN_OUTPUT_TOKENS: _usage("output"),
        Fact.TOTAL_TOKENS: _usage("total", "total_tokens", "totalTokens"),
        Fact.CACHE_READ_TOKENS: _usage(
            "input_cache_read",
            "input_cached_tokens",
            "cache_read_input_tokens",
            "prompt_tokens_details.cached_tokens",
            "input_tokens_details.cached_tokens",
        ),
        Fact.CACHE_WRITE_TOKENS: _usage("input_cache_creation", "cache_creation_input_tokens"),
        Fact.REASONING_TOKENS: _usage(
            "output_reasoning",
            "output_reasoning_tokens",
            "completion_tokens_details.reasoning_tokens",
            "output_tokens_details.reasoning_tokens",
        ),
        Fact.SENT_COST: ("langfuse.observation.cost_details:total",),
        Fact.INPUT: ("langfuse.observation.input", "langfuse.trace.input"),
        Fact.OUTPUT: ("langfuse.observation.output", "langfuse.trace.output"),
        Fact.PROMPT_NAME: ("langfuse.observation.prompt.name",),
        Fact.PROMPT_VERSION: ("langfuse.observation.prompt.version",),
        Fact.OUTCOME: ("langfuse.observation.level",),
        Fact.ERROR_NOTE: ("langfuse.observation.status_message",),
    },
    namespaces=("langfuse.",),
    metadata=("langfuse.trace.metadata.",),
)
