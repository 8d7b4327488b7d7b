"""Reads what each span means from its attributes, by the table of conventions."""

import re
from zlib import crc32

import numpy as np
import polars as pl

from spanjury_core import conventions
from spanjury_core.conventions.table import Fact
from spanjury_core.otlp.decode import Decoded
from spanjury_core.otlp.messages import ATTACHED_FLAG, REMOTE_PARENT_FLAG, STAND_IN_FLAG
from spanjury_core.reading.dialogue import read_dialogue
from spanjury_core.reading.errors import shortened
from spanjury_core.reading.facts import NAME_LIMIT, Facts, first
from spanjury_core.reading.fingerprint import base_model, fingerprints
from spanjury_core.reading.pricing import costs
from spanjury_core.reading.stored import metadata, stored_attributes
from spanjury_core.reading.tools import read_tools
from spanjury_core.reading.usage import first_token_ms, with_tokens
from spanjury_schemas.frames import FILING, SPANS
from spanjury_schemas.words import RUN_KINDS, Env, SpanKind

ERROR_LIMIT = 2_000
DIALECTS = 256
"""`instrumentor // DIALECTS` names the scope alone."""

_STATUS_UNSET, _STATUS_ERROR = 0, 2

_COPIED = (
    *(Fact.SERVICE, Fact.AGENT, Fact.WORKFLOW, Fact.TENANT, Fact.RELEASE, Fact.CONVERSATION_ID, Fact.USER_ID),
    *(Fact.DEVICE_ID, Fact.HANDOFF_FROM, Fact.HANDOFF_TO, Fact.PROVIDER, Fact.RESPONSE_ID, Fact.TOOL_CALL_ID),
    Fact.PURPOSE,
)

# Frameworks pause for approval, hand over control and drop a stream by raising these.
PAUSE = r"^(?:[\w.]+\.)?(?:GraphInterrupt|NodeInterrupt|ApprovalRequired|CallDeferred)\b"
_CANCELLATION = (
    r"^(?:[\w.]+\.)?"
    r"(?:GraphBubbleUp|ParentCommand|CancelledError|GeneratorExit|AbortError|APIUserAbortError|ClientDisconnect)\b"
)
_ABORTED = r"^(?:context canceled|(?:This|The) operation was aborted\.?|Request was aborted\.)$"

_ENV_WORDS = {
    Env.STAGING: "staging|stage|stg|preprod|pre.prod|pre.production|nonprod|non.prod|preview|qa|uat|sandbox",
    Env.CI: "ci|test|tests|testing|e2e",
    Env.DEV: "dev|devel|develop|development|local|localhost",
}

_kind = pl.col("kind")


def normalize(decoded: Decoded, requests: pl.DataFrame) -> pl.DataFrame:
    """Rows for the `spans` table, all but their filing times.

    `requests` has a row for each request, with its `project` and its key's `env`.
    """
    facts = Facts(decoded.attributes, decoded.events, decoded.event_attributes, decoded.resources)
    origin = requests[decoded.spans["request"]]
    spans = decoded.spans.with_columns(
        *(facts.name(fact).alias(fact) for fact in _COPIED),
        **_place(facts),
        **_errors(facts),
        project=origin["project"],
        env=pl.coalesce(origin["env"], _env(facts)),
        kind=_kind_of(facts, decoded.spans["name"]),
        model=facts.name(Fact.MODEL, Fact.REQUEST_MODEL),
        prompt=_prompt(facts),
        turn=facts.number(Fact.TURN).cast(pl.Int64, strict=False),
        instrumentor=_instrumentor(facts, decoded.spans["scope"]),
    )
    spans = with_tokens(spans.with_columns(**_names(facts), first_token_ms=first_token_ms(facts)), facts)
    generations = spans.select((_kind == SpanKind.GENERATION) | pl.col("attached")).to_series().to_numpy()
    leads = spans.select(_kind.is_in(RUN_KINDS) | pl.col("parent_id").is_null()).to_series().to_numpy()
    is_tool = spans["kind"] == SpanKind.TOOL
    speakers = generations | (leads & ~is_tool.to_numpy())
    dialogue, prompts = read_dialogue(facts, speakers, generations)
    asked_model = spans.select(pl.when(kind=SpanKind.GENERATION.value).then(_asked_model(facts))).to_series()
    sent_cost = facts.number(Fact.SENT_COST)
    spans = spans.with_columns(
        *dialogue,
        *read_tools(facts, is_tool),
        *fingerprints(facts, prompts, asked_model),
        *stored_attributes(decoded.attributes),
        metadata(decoded.attributes, leads),
        cost_usd=pl.coalesce(costs(spans), pl.when(sent_cost.is_between(0, 1e6, "none")).then(sent_cost)),
    )
    return spans.select("request", *(name for name in SPANS if name not in FILING))


def _asked_model(facts: Facts) -> pl.Expr:
    named = facts.name(Fact.REQUEST_MODEL)
    return pl.coalesce(named, base_model(pl.col("model")), pl.lit(""))


def _prompt(facts: Facts) -> pl.Expr:
    known = [facts.name(fact) for fact in (Fact.PROMPT_NAME, Fact.PROMPT_VERSION) if facts.find(fact) is not None]
    return first([pl.concat_str(known, separator="@"), *known] if known[1:] else known)


def _kind_of(facts: Facts, names: pl.Series) -> pl.Expr:
    def where(condition: pl.Expr | pl.Series, kind: SpanKind) -> pl.Expr:
        return pl.when(condition).then(pl.lit(kind.value))

    def named(patterns: dict[str, SpanKind]) -> pl.Expr:
        kinds = {name: kind for each, kind in patterns.items() for name in distinct.filter(distinct.str.contains(each))}
        return pl.col("name").replace_strict(kinds, default=None, return_dtype=pl.String)

    attributes, distinct = facts.attributes, names.unique()
    declared = [
        values.str.to_lowercase().replace_strict(kinds, default=None, return_dtype=pl.String)
        for name, kinds in conventions.KINDS.items()
        if (values := attributes.first_of([name])) is not None
    ]
    marked = [
        where(values.is_not_null(), kind)
        for name, kind in conventions.MARKERS.items()
        if (values := attributes.first_of([name])) is not None
    ]
    has_model = facts.name(Fact.MODEL, Fact.REQUEST_MODEL).is_not_null()
    return pl.coalesce(
        named(conventions.SPAN_NAMES),
        *declared,
        where(facts[Fact.TOOL_NAME].is_not_null(), SpanKind.TOOL),
        named(conventions.NAME_MARKERS),
        where(has_model, SpanKind.GENERATION),
        *marked,
        pl.lit(SpanKind.SPAN.value),
    )


def _place(facts: Facts) -> dict[str, pl.Expr]:
    parent, start, end = pl.col("parent_id"), pl.col("started_at"), pl.col("ended_at")
    ours = pl.when(name="").then("flags").otherwise(0)
    stand_in = ours & STAND_IN_FLAG != 0
    return {
        "parent_id": pl.when(~parent.is_in(["", "0" * 16]), parent != pl.col("span_id")).then(parent),
        "remote_parent": (pl.col("flags") & REMOTE_PARENT_FLAG != 0) | facts[Fact.APP_ROOT].eq_missing("true"),
        "attached": ours & ATTACHED_FLAG != 0,
        "damaged": stand_in,
        # Any real copy of the span replaces its stand-in.
        "version": pl.when(stand_in).then(1).otherwise("version"),
        "started_at": pl.when(start.dt.epoch("ns") > 0).then(start).otherwise(end),
        "ended_at": pl.max_horizontal(start, end),
    }


def _names(facts: Facts) -> dict[str, pl.Expr]:
    name, is_agent, delegates = pl.col("name").str.head(NAME_LIMIT), _kind == SpanKind.AGENT, _kind == SpanKind.DELEGATE
    step = first([facts.name(Fact.STEP_NAME), name])
    agent_in_name = name.str.extract(r"^(?:invoke_agent |agent_run \[)(.+?)\]?$")
    return {
        "service": pl.when(~pl.col("service").str.starts_with("unknown_service")).then("service"),
        "tool_name": pl.when(_kind == SpanKind.TOOL).then(
            pl.coalesce(facts.name(Fact.TOOL_NAME), step.str.strip_prefix("execute_tool "))
        ),
        "agent": pl.coalesce("agent", pl.when(is_agent).then(agent_in_name)),
        # An operation's name, such as `ai.generateText`, names no agent.
        "workflow": pl.coalesce(pl.when(is_agent, ~step.str.contains(r"^ai\.|^invoke_agent$")).then(step), "workflow"),
        "handoff_to": pl.coalesce(
            "handoff_to", pl.when(delegates).then(name.str.extract("^(?:handoff to |delegate:)(.+)"))
        ),
        "model": pl.when(~_kind.is_in([SpanKind.TOOL, SpanKind.SPAN])).then("model"),
    }


def _instrumentor(facts: Facts, scopes: pl.Series) -> pl.Series:
    """A number for the library that wrote the span: its scope, and its name for the count of tokens."""
    distinct = scopes.unique()
    numbers = pl.Series([crc32(each.encode()) // DIALECTS * DIALECTS for each in distinct], dtype=pl.UInt32)
    dialect = np.zeros(len(scopes), np.uint32)
    for name in conventions.NAMES[Fact.INPUT_TOKENS]:
        if (rows := facts.attributes.rows_by_key.get(name.partition(":")[0])) is not None:
            dialect[facts.attributes.owners[rows]] = crc32(name.encode()) % DIALECTS
    return scopes.replace_strict(distinct, numbers, return_dtype=pl.UInt32) + pl.Series(dialect)


def _env(facts: Facts) -> pl.Expr:
    """An environment that is not recognisably something else counts as production."""

    def spelt(text: str) -> str:
        matches = (env for env, words in _ENV_WORDS.items() if re.search(f"(?<![a-z])({words})(?![a-z])", text, re.I))
        return next(matches, Env.PROD).value

    sent = facts.find(Fact.ENV)
    envs = {} if sent is None else {text: spelt(text) for text in sent.drop_nulls().unique()}
    return facts[Fact.ENV].replace_strict(envs, default=None, return_dtype=pl.String)


def _errors(facts: Facts) -> dict[str, pl.Expr]:
    status, message = pl.col("status_code"), pl.col("status_message")
    raised = facts[Fact.EXCEPTION_TYPE].is_not_null() | facts[Fact.EXCEPTION_MESSAGE].is_not_null()
    # A span that recorded an exception and still gave its output has handled it.
    unhandled = facts[Fact.ERROR_TYPE].is_not_null() | (raised & facts[Fact.OUTPUT].is_null())
    errored = (status == _STATUS_ERROR) | ((status == _STATUS_UNSET) & unhandled)
    errored |= facts[Fact.OUTCOME].str.to_lowercase().eq_missing("error")
    error_type = pl.when(errored).then(facts.name(Fact.EXCEPTION_TYPE, Fact.ERROR_TYPE))
    told = pl.coalesce(facts[Fact.EXCEPTION_MESSAGE], pl.when(message != "").then(message), facts[Fact.ERROR_NOTE])
    error_message = pl.when(errored).then(told.str.head(ERROR_LIMIT))
    raised_as = pl.coalesce(error_type, error_message)
    cancelled = raised_as.str.contains(_CANCELLATION) | error_message.str.contains(_ABORTED).fill_null(False)
    timed_out = error_message.str.contains("(?i)time(?:d )?out|deadline").fill_null(False)
    interrupted = (raised_as.str.contains(PAUSE) | (cancelled & ~timed_out)).fill_null(False)
    return {
        "failed": errored & ~interrupted,
        "interrupted": interrupted,
        "error_type": error_type,
        "error_message": pl.when(errored).then(shortened(told, ERROR_LIMIT)),
    }
