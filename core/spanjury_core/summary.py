"""Sums up traces from the skeletons of their spans. The result depends on the set of spans alone."""

import polars as pl

from spanjury_core.calls import model_calls, tool_calls
from spanjury_core.tree import NONE, Forest
from spanjury_schemas.frames import TOKENS, TRACE_KEY
from spanjury_schemas.words import Env, Purpose, SpanKind, State

DEFAULT_AGENT = "default"
METADATA_LIMIT = 100

_kind, _failed, _run = pl.col("kind"), pl.col("failed"), pl.col("run")
_is_root = pl.col("parent_id").is_null()
_is_generation = _kind == SpanKind.GENERATION


def summarize(skeletons: pl.DataFrame) -> pl.DataFrame:
    """One row for each trace, as it would be if it closed now.

    `looks_whole` says that no span seems to be missing.
    """
    spans = _placed(skeletons)
    traces = _totals(spans)
    for part in (_identity(spans), _texts(spans), _metadata(spans), _faults(spans), _requests(spans)):
        traces = traces.join(part, "trace", "left")
    unmet = pl.col("unmet_requests").fill_null([])
    return traces.with_columns(
        pl.col("metadata").fill_null([]),
        pl.col("tool_requests").fill_null(0),
        unmet,
        answer_text=pl.when(~pl.col("root_error")).then("answer_text"),
        looks_whole=pl.col("looks_whole") & (unmet.list.len() == 0),
    ).drop("trace")


def _placed(skeletons: pl.DataFrame) -> pl.DataFrame:
    """Each span once, in order of time within its numbered trace, with its place in the tree."""
    numbers = skeletons.select(TRACE_KEY).unique().with_row_index("trace")
    spans = skeletons.join(numbers, TRACE_KEY)
    if spans.select(pl.struct("trace", "span_id").n_unique()).item() < len(spans):
        spans = spans.sort("version").unique(["trace", "span_id"], keep="last")
    spans = spans.sort("trace", "started_at", "ended_at", "span_id", descending=[False, False, True, False])
    forest = Forest(spans)
    return spans.with_columns(
        top=forest.parents == NONE,
        run=forest.outermost(spans["kind"].is_in([SpanKind.AGENT, SpanKind.CHAIN]).to_numpy()),
        model_call=model_calls(spans, forest),
        tool_call=tool_calls(spans, forest),
        fault_origin=forest.innermost(spans["failed"].to_numpy()),
    ).with_columns(
        # Under a web request, the run is the agent. With no agent span, it is the top of the trace.
        run=_run | (pl.col("top") & ~_run.any().over("trace"))
    )


def _only(condition: pl.Expr, value: str | pl.Expr) -> pl.Expr:
    return pl.when(condition).then(value)


def _totals(spans: pl.DataFrame) -> pl.DataFrame:
    top, call, tool = pl.col("top"), pl.col("model_call"), pl.col("tool_call")
    lost_parent = top & ~_is_root
    could_lead = lost_parent & (pl.col("remote_parent") | (_kind == SpanKind.AGENT))
    # An agent that shares its missing parent with other steps is one step of a run that was cut off.
    is_step = lost_parent & ~could_lead
    has_siblings = is_step.any().over("trace", "parent_id") if spans.select(is_step.any()).item() else is_step
    prepared = spans.select(
        "trace",
        *TRACE_KEY,
        "started_at",
        "ended_at",
        "damaged",
        "interrupted",
        "version",
        *(_only(call, name) for name in (*TOKENS, "cost_usd", "model")),
        rooted=_is_root,
        lost_parent=lost_parent,
        leads=_only(top, could_lead & (pl.col("remote_parent") | ~has_siblings)),
        about_ai=(_kind != SpanKind.SPAN) | pl.col("damaged"),
        run_start=_only(_run, "started_at"),
        run_end=_only(_run, "ended_at"),
        root_error=_failed & (_is_root | _run & ~(top & ~could_lead)),
        llm_call=call & _is_generation,
        unpriced=call & ~_failed & ~pl.col("interrupted") & pl.col("cost_usd").is_null(),
        tool=_only(tool, "tool_name"),
        failed_tool=_only(tool & _failed, "tool_name"),
    )
    totals = prepared.group_by("trace").agg(
        pl.col(TRACE_KEY).first(),
        pl.col("started_at", "run_start").min(),
        pl.col("ended_at", "run_end").max(),
        pl.col("damaged", "interrupted", "rooted", "lost_parent", "about_ai", "root_error", "unpriced").any(),
        pl.col("leads").first(ignore_nulls=True),
        pl.col(*TOKENS, "cost_usd").sum(),
        digest=pl.col("version").sum(),
        span_count=pl.len().cast(pl.Int64),
        llm_calls=pl.col("llm_call").sum().cast(pl.Int64),
        models=pl.col("model").drop_nulls().unique(maintain_order=True),
        tools=pl.col("tool").drop_nulls(),
        failed_tools=pl.col("failed_tool").drop_nulls(),
    )
    complete = pl.col("rooted") | pl.col("leads").fill_null(False)
    took = pl.coalesce(pl.col("run_end") - pl.col("run_start"), pl.col("ended_at") - pl.col("started_at"))
    return totals.with_columns(
        state=pl.when(complete).then(pl.lit(State.COMPLETE.value)).otherwise(pl.lit(State.ORPHANED.value)),
        purpose=pl.when("about_ai").then(pl.lit(Purpose.AGENT.value)).otherwise(pl.lit(Purpose.OTHER.value)),
        looks_whole=pl.col("rooted") & ~pl.col("lost_parent"),
        duration_ms=took.dt.total_nanoseconds() / 1e6,
        # A total that leaves a call out would read as the whole cost.
        cost_usd=_only(~pl.col("unpriced"), pl.col("cost_usd").round(12)),
    )


def _run_first(spans: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """The run's own spans come before the others, because what they say counts first."""
    chosen = spans.select("trace", "run", *columns)
    return pl.concat([chosen.filter(_run), chosen.filter(~_run)])


def _identity(spans: pl.DataFrame) -> pl.DataFrame:
    columns = ("name", "agent", "service", "env", "release", "conversation_id", "user_id", "user_text")
    found = _run_first(spans, *columns).group_by("trace").agg(pl.col(columns).first(ignore_nulls=True))
    return found.with_columns(
        agent=pl.coalesce("agent", "service", pl.lit(DEFAULT_AGENT)),
        env=pl.col("env").fill_null(Env.PROD.value),
    )


def _texts(spans: pl.DataFrame) -> pl.DataFrame:
    """The answer is the run's own output, or else the last thing that a model said."""
    spoken = spans.select("trace", "run", "answer_text", "ended_at", "span_id").drop_nulls("answer_text")
    return spoken.sort("run", "ended_at", "span_id").group_by("trace").agg(pl.col("answer_text").last())


def _metadata(spans: pl.DataFrame) -> pl.DataFrame:
    pairs = _run_first(spans, "metadata").explode("metadata").unnest("metadata")
    first = pairs.unique(["trace", "key"], keep="first", maintain_order=True).sort("key")
    return first.group_by("trace").agg(metadata=pl.struct("key", "value").head(METADATA_LIMIT))


def _faults(spans: pl.DataFrame) -> pl.DataFrame:
    """The span that ended the run, and the first tool call that failed."""
    troubled = spans.filter(_failed.any().over("trace"))
    answered_until = _only(_is_generation & ~_failed, "ended_at").max().over("trace")
    never_recovered = _kind.is_in([SpanKind.GENERATION, SpanKind.AGENT]) & (
        (answered_until <= pl.col("started_at")) | answered_until.is_null()
    )
    ended_run = _is_root | (_run & ~pl.col("top")) | (_run & (_kind == SpanKind.AGENT)) | never_recovered
    error = pl.concat_str("error_type", "error_message", separator=": ", ignore_nulls=True)
    error = pl.when(error != "").then(error).otherwise(pl.lit("an error with no message"))
    faults = troubled.with_columns(fatal=_failed & ended_run).filter(_failed)
    # An error passes up through the spans above it. The last one to be raised is what ended the run.
    origins = faults.filter(pl.col("fatal").any().over("trace"))
    origins = origins.filter(pl.col("fatal") | pl.col("fault_origin") & _carried_up())
    run_fault = (
        origins.sort("fault_origin", "ended_at", "span_id")
        .select("trace", run_fault=pl.struct("span_id", "name", error=error))
        .unique("trace", keep="last")
    )
    tool_fault = (
        faults.filter("tool_call")
        .select("trace", tool_fault=pl.struct("span_id", name="tool_name", error=error))
        .unique("trace", keep="first")
    )
    return run_fault.join(tool_fault, "trace", "full", coalesce=True)


def _carried_up() -> pl.Expr:
    """Whether a span that ended the run has this span's error."""
    return pl.col("fatal").any().over("trace", "error_type", "error_message")


def _requests(spans: pl.DataFrame) -> pl.DataFrame:
    """The tool calls that models asked for, and those of them that left no span and no result."""
    # A call that the top span or the run itself returns is for its caller to make, in another trace.
    asking = spans.filter(pl.col("requested_tools").list.len() > 0)
    asked = asking.select("trace", "span_id", "requested_tools", inside=_is_generation & ~_is_root)
    asked = asked.explode("requested_tools").unnest("requested_tools")
    call = ["trace", "name", "call_id"]
    requests = asked.filter("inside").join(asked.filter(~pl.col("inside")), call, "anti", maintain_order="left")
    # Two spans that describe one model call repeat its requests.
    requests = requests.filter(pl.col("call_id").is_null() | pl.struct(call).is_first_distinct())
    answered = pl.concat(
        [
            spans.select("trace", answer="answered_calls").explode("answer"),
            spans.select("trace", answer="tool_call_id"),
        ]
    ).drop_nulls()
    ran = spans.filter("tool_call").group_by("trace", name="tool_name").agg(ran=pl.len())
    requests = (
        requests.with_columns(answer=pl.coalesce("call_id", "name"))
        .join(answered.unique().with_columns(met=True), ["trace", "answer"], "left", maintain_order="left")
        .join(ran, ["trace", "name"], "left", maintain_order="left")
        .sort("met", nulls_last=True, maintain_order=True)
    )
    # Runs of a tool cover the requests that are known to be met first, and then the others in order.
    uncovered = pl.int_range(pl.len()).over("trace", "name") >= pl.col("ran").fill_null(0)
    return (
        requests.with_columns(unmet=pl.col("met").is_null() & uncovered)
        .group_by("trace")
        .agg(tool_requests=pl.len().cast(pl.Int64), unmet_requests=pl.struct("name", "span_id").filter("unmet"))
    )
