"""Which spans are real calls, when several spans may describe the same one."""

import polars as pl

from spanjury_core.tree import NONE, Forest, Mask
from spanjury_schemas.words import SpanKind

_kind = pl.col("kind")


def model_calls(spans: pl.DataFrame, forest: Forest) -> Mask:
    """One span for each call to a model: the innermost one that reports usage.

    A model span around others is a second instrumentor's view of the call, or their roll-up.
    """
    is_call, reports, is_step = _masks(
        spans,
        _kind.is_in([SpanKind.GENERATION, SpanKind.EMBEDDING]),
        pl.coalesce("input_tokens", "output_tokens").is_not_null(),
        _kind.is_in([SpanKind.AGENT, SpanKind.TOOL]),
    )
    # A tool that runs inside a model span makes calls of its own.
    above = forest.nearest(is_call | is_step)
    wraps_usage = forest.among(forest.nearest(is_call & reports | is_step)[is_call & reports])
    counted = is_call & reports & ~wraps_usage
    under_counted = counted[(holder := forest.nearest(counted | is_step))] & (holder != NONE)
    silent = is_call & ~reports & ~forest.among(above[is_call]) & ~under_counted
    calls: Mask = counted | silent
    return calls


def tool_calls(spans: pl.DataFrame, forest: Forest) -> Mask:
    """One span for each call to a tool. A tool span directly inside one of the same name is its double."""
    (is_tool,) = _masks(spans, _kind == SpanKind.TOOL)
    above = forest.nearest(is_tool)
    names = spans["tool_name"]
    same_name = (names == names.gather(above)).fill_null(False).to_numpy()
    distinct: Mask = is_tool & ~(same_name & (above != NONE))
    return distinct


def _masks(spans: pl.DataFrame, *conditions: pl.Expr) -> list[Mask]:
    named = (condition.alias(str(number)) for number, condition in enumerate(conditions))
    return [column.to_numpy() for column in spans.select(named)]
