"""OpenInference, from Arize."""

from spanjury_core.conventions.table import Convention, Fact, kinds_by_name, sampling
from spanjury_schemas.words import SpanKind

OPENINFERENCE = Convention(
    kinds={
        "openinference.span.kind": kinds_by_name(
            llm=SpanKind.GENERATION,
            reranker=SpanKind.RETRIEVER,
            evaluator=SpanKind.EVALUATION,
            prompt=SpanKind.SPAN,
        )
    },
    names={"^handoff to ": SpanKind.DELEGATE},
    facts={
        Fact.AGENT: ("agent.name",),
        Fact.PROVIDER: ("llm.provider", "llm.system"),
        Fact.MODEL: ("llm.model_name", "embedding.model_name"),
        Fact.REQUEST_MODEL: ("llm.invocation_parameters:model",),
        **sampling("llm.invocation_parameters:{}"),
        Fact.INPUT_TOKENS: ("llm.token_count.prompt",),
        Fact.OUTPUT_TOKENS: ("llm.token_count.completion",),
        Fact.TOTAL_TOKENS: ("llm.token_count.total",),
        Fact.CACHE_READ_TOKENS: ("llm.token_count.prompt_details.cache_read",),
        Fact.CACHE_WRITE_TOKENS: ("llm.token_count.prompt_details.cache_write",),
        Fact.REASONING_TOKENS: ("llm.token_count.completion_details.reasoning",),
        Fact.SENT_COST: ("llm.cost.total",),
        Fact.TOOL_NAME: ("tool.name",),
        Fact.TOOL_CALL_ID: ("tool.id", "tool_call.id"),
        Fact.FORCED_TOOL: (
            "llm.invocation_parameters:tool_choice.function.name",
            "llm.invocation_parameters:tool_choice.name",
        ),
        Fact.INPUT: ("input.value",),
        Fact.OUTPUT: ("output.value",),
        Fact.PROMPT_VERSION: ("llm.prompt_template.version",),
        Fact.PROMPT_TEMPLATE: ("llm.prompt_template.template",),
    },
    flat_input="llm.input_messages",
    flat_output="llm.output_messages",
    tool_definitions=(r"llm\.tools\.\d+\.tool\.json_schema",),
    first_token_events=("First Token Stream Event",),
    content=(
        r"(retrieval\.documents|reranker\.(input|output)_documents|embedding\.embeddings|llm\.(prompts|choices))\..*",
        r"llm\.(prompts|function_call|prompt_template\.variables)|reranker\.query",
    ),
    namespaces=("openinference.", "llm.", "input.", "output.", "tool.", "graph.", "embedding.", "reranker."),
)
