"""What the arguments and results of a trace's tool calls show: repeated calls, and errors that were only reported."""

import polars as pl

from spanjury_core.summary.faults import most_varied
from spanjury_core.summary.tree import NONE
from spanjury_schemas.frames import ASSEMBLED

_REPEATED_LIMIT = 1_000

_TOOL = ["trace", "tool_name"]
_READ = ("arguments_hash", "result_captured", "reported_error")
_hash = pl.col("arguments_hash")


def tool_use(spans: pl.DataFrame) -> pl.DataFrame:
    calls = _calls(spans)
    answered = calls.filter("result_captured", ~pl.col("failed"))
    traces = calls.group_by("trace").agg(
        tool_results=(pl.col("result_captured") & ~pl.col("failed")).sum().cast(pl.Int64)
    )
    parts = {"reported_errors": _reported_errors(answered), "repeated_tools": _repeated_tools(calls, spans)}
    for name, part in parts.items():
        nothing = pl.lit(None, ASSEMBLED[name]).alias(name)
        traces = traces.with_columns(nothing) if part is None else traces.join(part, "trace", "left")
    return traces


def _calls(spans: pl.DataFrame) -> pl.DataFrame:
    """A row for each call, with what any of the spans that describe it knows."""
    views = spans.select(*_TOOL, *_READ, "span_id", "failed", "tool_call", "call_row").filter(
        pl.col("call_row") != NONE
    )
    if views["tool_call"].all():
        return views
    known = ("arguments_hash", "reported_error")
    return views.with_columns(
        *(pl.coalesce(name, pl.col(name).first(ignore_nulls=True).over("call_row")) for name in known),
        pl.col("result_captured").any().over("call_row"),
    ).filter("tool_call")


def _reported_errors(answered: pl.DataFrame) -> pl.DataFrame | None:
    if not answered["reported_error"].count():
        return None
    errors = answered.drop_nulls("reported_error").with_columns(
        step="tool_name", error_type=pl.lit(None, pl.String), message="reported_error"
    )
    return most_varied(errors, "reported_errors")


def _repeated_tools(calls: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame | None:
    repeated = calls.select(*_TOOL, "span_id", _hash).filter(pl.len().over(_TOOL) > 1)
    if repeated.is_empty():
        return None
    if repeated["arguments_hash"].has_nulls():
        repeated = _with_requested_arguments(repeated, spans)
    # Each call counts the identical ones up to itself, so the highest count is at the last call of the longest loop.
    counted = repeated.with_columns(identical=_hash.cum_count().over(*_TOOL, _hash).cast(pl.Int64))
    tools = (
        counted.sort("identical", maintain_order=True)
        .group_by(_TOOL)
        .agg(
            pl.col("identical", "span_id").last(),
            calls=pl.len().cast(pl.Int64),
            unknown=_hash.null_count().cast(pl.Int64),
        )
        .sort("identical", "calls", "tool_name", descending=[True, True, False])
    )
    tool = pl.struct("calls", "identical", "unknown", "span_id", name="tool_name")
    return tools.group_by("trace").agg(repeated_tools=tool.head(_REPEATED_LIMIT))


def _with_requested_arguments(calls: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    """Where no span of a tool has arguments, and it ran as often as it was asked for, the requests stand in."""
    asked = spans.select("trace", "model_call", "requested_tools").filter("model_call").explode("requested_tools")
    asked = asked.unnest("requested_tools").select("trace", tool_name="name", requested=_hash)
    place = {"turn": pl.int_range(pl.len()).over(_TOOL), "count": pl.len().over(_TOOL)}
    paired = calls.with_columns(**place).join(
        asked.with_columns(**place), [*_TOOL, *place], "left", maintain_order="left"
    )
    return paired.with_columns(
        arguments_hash=pl.when(_hash.count().over(_TOOL) == 0).then("requested").otherwise(_hash)
    )
