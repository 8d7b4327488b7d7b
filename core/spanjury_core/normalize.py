"""Reads what each span means from its attributes, by the table of conventions."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from spanjury_core import conventions
from spanjury_core.conventions.table import Fact
from spanjury_core.messages import read_prompt, read_reply
from spanjury_core.otlp.attributes import Attributes, nest
from spanjury_core.otlp.decode import Decoded
from spanjury_core.otlp.messages import REMOTE_PARENT_FLAG, STAND_IN_FLAG
from spanjury_core.pricing import costs
from spanjury_schemas.frames import FILING, SPANS, TOKENS
from spanjury_schemas.words import Env, SpanKind

NAME_LIMIT = 1_000
ERROR_LIMIT = 2_000

_STATUS_UNSET, _STATUS_ERROR = 0, 2
_MOST_TOKENS = 10**10

_FROM_RESOURCE = {Fact.SERVICE, Fact.AGENT, Fact.ENV, Fact.RELEASE, Fact.CONVERSATION_ID, Fact.USER_ID}
_FROM_EVENTS = {Fact.INPUT, Fact.OUTPUT, Fact.EXCEPTION_TYPE, Fact.EXCEPTION_MESSAGE}
_UNBOUNDED = {Fact.INPUT, Fact.OUTPUT, Fact.EXCEPTION_MESSAGE}

_MODEL_CALLS = [SpanKind.GENERATION, SpanKind.EMBEDDING]
_RUNS = [SpanKind.AGENT, SpanKind.CHAIN]

# Frameworks pause for approval, hand over control and drop a stream by raising these.
_INTERRUPTION = (
    r"^(?:[\w.]+\.)?(?:GraphInterrupt|NodeInterrupt|GraphBubbleUp|ParentCommand|ApprovalRequired|CallDeferred"
    r"|CancelledError|GeneratorExit|AbortError|APIUserAbortError|ClientDisconnect)\b|^context canceled$"
)

_ENV_WORDS = {
    Env.STAGING: "staging|stage|stg|preprod|pre.prod|pre.production|nonprod|non.prod|preview|qa|uat|sandbox",
    Env.CI: "ci|test|tests|testing|e2e",
    Env.DEV: "dev|devel|develop|development|local|localhost",
}


def normalize(decoded: Decoded, requests: pl.DataFrame) -> pl.DataFrame:
    """Rows for the `spans` table, all but their filing times.

    `requests` has a row for each request, with its `project` and its key's `env`.
    """
    origin = requests[decoded.spans["request"]]
    spans = decoded.spans.with_columns(
        *(_fact(decoded, fact) for fact in Fact),
        project=origin["project"],
        key_env=origin["env"],
        kind=_declared_kind(decoded.attributes),
    )
    spans = _identify(spans)
    spans = spans.with_columns(**_errors(), **_usage())
    spans = spans.with_columns(costs(spans), *_messages(spans), *_stored(decoded.attributes, spans))
    return spans.select("request", *(name for name in SPANS if name not in FILING))


def _fact(decoded: Decoded, fact: Fact) -> pl.Expr:
    names = conventions.NAMES[fact]
    found = [decoded.attributes.first_of(names)]
    if fact in _FROM_EVENTS:
        found.append(decoded.event_attributes.first_of(names))
    if fact in _FROM_RESOURCE and (of_resource := decoded.resources.first_of(names)) is not None:
        found.append(of_resource.gather(decoded.resource_of))
    value = _first([each for each in found if each is not None])
    return (value if fact in _UNBOUNDED else value.str.head(NAME_LIMIT)).alias(fact)


def _first(candidates: Sequence[pl.Series]) -> pl.Expr:
    return pl.coalesce(candidates) if candidates else pl.lit(None, pl.String)


def _declared_kind(attributes: Attributes) -> pl.Expr:
    return _first(
        [
            values.str.to_lowercase().replace_strict(kinds, default=None, return_dtype=pl.String)
            for name, kinds in conventions.KINDS.items()
            if (values := attributes.first_of([name])) is not None
        ]
    )


def _identify(spans: pl.DataFrame) -> pl.DataFrame:
    parent, name, kind = pl.col("parent_id"), pl.col("name"), pl.col("kind")
    stand_in = pl.col("flags") & STAND_IN_FLAG != 0
    envs = {text: _env(text) for text in spans["env"].drop_nulls().unique()}
    sent_env = pl.col("env").replace_strict(envs, default=None, return_dtype=pl.String)
    start, end = pl.col("started_at"), pl.col("ended_at")
    return spans.with_columns(
        parent_id=pl.when(~parent.is_in(["", "0" * 16]), parent != pl.col("span_id")).then(parent),
        remote_parent=pl.col("flags") & REMOTE_PARENT_FLAG != 0,
        damaged=stand_in,
        # Any real copy of the span replaces its stand-in.
        version=pl.when(stand_in).then(1).otherwise("version"),
        name=name.str.head(NAME_LIMIT),
        started_at=pl.when(start.dt.epoch("ns") > 0).then(start).otherwise(end),
        ended_at=pl.max_horizontal(start, end),
        env=pl.coalesce("key_env", sent_env),
        service=pl.when(~pl.col("service").str.starts_with("unknown_service")).then("service"),
        kind=pl.coalesce(
            kind,
            pl.when(pl.col("tool_name").is_not_null()).then(pl.lit(SpanKind.TOOL.value)),
            pl.when(pl.col("model").is_not_null()).then(pl.lit(SpanKind.GENERATION.value)),
            pl.lit(SpanKind.SPAN.value),
        ),
    ).with_columns(
        tool_name=pl.when(kind == SpanKind.TOOL).then(pl.coalesce("tool_name", name.str.strip_prefix("execute_tool "))),
        agent=pl.coalesce("agent", pl.when(kind == SpanKind.AGENT).then(name.str.extract("^invoke_agent (.+)"))),
    )


def _env(text: str) -> str:
    """An environment that is not recognisably something else counts as production."""
    spelt = (env for env, words in _ENV_WORDS.items() if re.search(f"(?<![a-z])({words})(?![a-z])", text, re.I))
    return next(spelt, Env.PROD).value


def _errors() -> dict[str, pl.Expr]:
    status, message = pl.col("status_code"), pl.col("status_message")
    raised = pl.coalesce("exception_type", "exception_message").is_not_null()
    # A span that recorded an exception and still gave its output has handled it.
    unhandled = pl.col("error_type").is_not_null() | (raised & pl.col("output").is_null())
    errored = (status == _STATUS_ERROR) | ((status == _STATUS_UNSET) & unhandled)
    error_type = pl.when(errored).then(pl.coalesce("exception_type", "error_type"))
    error_message = pl.when(errored).then(pl.coalesce("exception_message", pl.when(message != "").then(message)))
    interrupted = pl.coalesce(error_type, error_message).str.contains(_INTERRUPTION).fill_null(False)
    return {
        "failed": errored & ~interrupted,
        "interrupted": interrupted,
        "error_type": error_type,
        "error_message": error_message.str.head(ERROR_LIMIT),
    }


def _usage() -> dict[str, pl.Expr]:
    """Input includes cached tokens and output includes reasoning, however the sender counted them."""

    def count(name: str) -> pl.Expr:
        number = pl.col(name).cast(pl.Float64, strict=False)
        return pl.when(number.is_between(0, _MOST_TOKENS)).then(number).cast(pl.Int64)

    def including(whole: pl.Expr, part: pl.Expr) -> pl.Expr:
        return pl.when(part > whole).then(whole + part).otherwise(whole)

    usage = {name: count(name) for name in TOKENS}
    cached = pl.sum_horizontal(usage["cache_read_tokens"], usage["cache_write_tokens"])
    usage["input_tokens"] = including(usage["input_tokens"], cached)
    usage["output_tokens"] = including(usage["output_tokens"], usage["reasoning_tokens"])
    return usage


def _messages(spans: pl.DataFrame) -> list[pl.Series]:
    speakers = spans.select("input", "output", "kind").with_row_index()
    speakers = speakers.filter(pl.col("kind").is_in([SpanKind.GENERATION, *_RUNS]))
    inputs, outputs = speakers.drop_nulls("input"), speakers.drop_nulls("output")
    prompts = [read_prompt(text) for text in inputs["input"].cast(pl.Binary).to_list()]
    replies = [read_reply(text) for text in outputs["output"].cast(pl.Binary).to_list()]

    def texts(name: str, rows: pl.Series, values: list[str | None]) -> pl.Series:
        blank = pl.repeat(None, len(spans), dtype=pl.String, eager=True)
        return blank.scatter(rows, pl.Series(values, dtype=pl.String)).alias(name)

    def lists(name: str, rows: pl.Series, lengths: list[int], items: pl.Series) -> pl.Series:
        return nest(items, np.repeat(rows.to_numpy(), lengths).astype(np.int64), len(spans)).alias(name)

    answered = pl.Series([call for prompt in prompts for call in prompt.answered_calls], dtype=pl.String)
    requested = pl.DataFrame(
        [call for reply in replies for call in reply.requested_tools],
        schema={"name": pl.String, "call_id": pl.String},
        orient="row",
    ).select(pl.all().str.head(NAME_LIMIT))
    return [
        texts("user_text", inputs["index"], [prompt.question for prompt in prompts]),
        texts("answer_text", outputs["index"], [reply.answer for reply in replies]),
        lists("answered_calls", inputs["index"], [len(each.answered_calls) for each in prompts], answered),
        lists(
            "requested_tools",
            outputs["index"],
            [len(each.requested_tools) for each in replies],
            requested.to_struct(),
        ),
    ]


def _stored(attributes: Attributes, spans: pl.DataFrame) -> list[pl.Series]:
    """Content is kept apart from other attributes, so that a query on those does not read it."""
    is_content = attributes.having(conventions.is_content)
    content, plain = attributes.where(is_content), attributes.where(~is_content)
    leads = (spans["parent_id"].is_null() | spans["kind"].is_in(_RUNS)).to_numpy()
    custom = plain.having(conventions.is_custom) & leads[plain.owners]
    metadata = plain.where(custom | plain.having(conventions.is_metadata))
    prefixes = "|".join(map(re.escape, conventions.METADATA_PREFIXES))
    bounded = pl.element().struct.with_fields(
        pl.field("key").str.replace(f"^(?:{prefixes})", "").str.head(NAME_LIMIT),
        pl.field("value").str.head(NAME_LIMIT),
    )
    return [
        plain.pairs().alias("attributes"),
        plain.type_letters().alias("attribute_types"),
        content.pairs(cut_after='"role"').alias("content"),
        content.type_letters().alias("content_types"),
        metadata.pairs().list.eval(bounded).alias("metadata"),
    ]
