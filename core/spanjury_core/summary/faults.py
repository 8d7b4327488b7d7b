"""The errors that ended runs and failed tool calls, each with its origin."""

import polars as pl

from spanjury_core.summary.origins import origins
from spanjury_core.summary.tree import Forest
from spanjury_schemas.frames import ASSEMBLED, FAULT_LIMIT, ORIGIN
from spanjury_schemas.words import SpanKind

_kind, _failed, _run = pl.col("kind"), pl.col("failed"), pl.col("run")
_is_generation = _kind == SpanKind.GENERATION

_READ = (
    *("trace", "span_id", "parent_id", "name", "kind", "started_at", "ended_at", "top", "run"),
    *("failed", "interrupted", "error_type", "error_message", "tool_name", "tool_call"),
)
_NO_FAULTS = pl.DataFrame(
    schema={"trace": pl.UInt32}
    | {name: ASSEMBLED[name] for name in ("run_fault", "run_origins", "tool_fault", "tool_origins")}
)


def faults(spans: pl.DataFrame) -> pl.DataFrame:
    """What ended the run, the first tool call that failed, and where the errors of both kinds began."""
    if not spans["failed"].any():
        return _NO_FAULTS
    troubled = spans.select(_READ).filter(_failed.any().over("trace"))
    forest = Forest(troubled)
    fatal = troubled.select(_failed & _ended_run()).to_series()
    failures = troubled.with_columns(fatal=fatal, outermost=forest.outermost(fatal.to_numpy())).filter(_failed)
    failures = failures.with_columns(origin=origins(troubled, forest).to_struct())
    origin = pl.col("origin").struct.field
    # The run's own error counts before that of a request around it, or of a step inside it.
    endings = failures.filter("fatal").sort("run", "outermost", "ended_at", "span_id").unique("trace", keep="last")
    ended = endings.select(
        "trace",
        run_fault=pl.struct(origin("span_id", "name"), error=_error(origin("error_type"), origin("message"))),
        run_origins=pl.concat_list(pl.struct(*map(origin, ORIGIN))),
    )
    calls = failures.filter("tool_call")
    first_calls = calls.unique("trace", keep="first").select(
        "trace",
        tool_fault=pl.struct("span_id", name="tool_name", error=_error(pl.col("error_type"), pl.col("error_message"))),
    )
    # The error that also ended the run is the last one to be left out.
    began = calls.select("trace", "tool_name", origin(*ORIGIN)).join(
        endings.select("trace", origin("span_id"), ended_run=True), ["trace", "span_id"], "left", maintain_order="left"
    )
    began = began.sort("ended_run", nulls_last=True, maintain_order=True)
    tools = first_calls.join(most_varied(began, "tool_origins"), "trace")
    return ended.join(tools, "trace", "full", coalesce=True)


def most_varied(errors: pl.DataFrame, name: str) -> pl.DataFrame:
    """Each trace's distinct errors as a list, in which its tools take turns and so do each tool's kinds of error."""
    errors = errors.unique(["trace", "step", "error_type", "message"], keep="first", maintain_order=True)
    if errors["trace"].n_unique() < len(errors):
        turn = pl.int_range(pl.len())
        without_ids = pl.concat_str("step", "message", separator=" ").str.replace_all(r"[\w-]*[0-9][\w-]*", "")
        errors = errors.sort(turn.over("trace", "tool_name", "error_type", without_ids), maintain_order=True)
        errors = errors.sort(turn.over("trace", "tool_name"), maintain_order=True)
    return errors.group_by("trace").agg(pl.struct(*ORIGIN).head(FAULT_LIMIT).alias(name))


def _ended_run() -> pl.Expr:
    answered_until = pl.when(_is_generation & ~_failed).then("ended_at").max().over("trace")
    # A model call that succeeds beside a failed one stands in for it. An agent's own calls do not.
    failed_at = pl.when(_is_generation).then("started_at").otherwise("ended_at")
    never_recovered = _kind.is_in([SpanKind.GENERATION, SpanKind.AGENT]) & (answered_until <= failed_at).fill_null(True)
    is_root = pl.col("parent_id").is_null()
    return is_root | (_run & ~pl.col("top")) | (_run & (_kind == SpanKind.AGENT)) | never_recovered


def _error(error_type: pl.Expr, message: pl.Expr) -> pl.Expr:
    error = pl.concat_str(error_type, pl.when(message != "").then(message), separator=": ", ignore_nulls=True)
    return pl.when(error != "").then(error).otherwise(pl.lit("an error with no message"))
