"""Follows an error down from the spans that it passed through, to the one where it began."""

import numpy as np
import polars as pl

from spanjury_core.reading.errors import shortened
from spanjury_core.summary.tree import NONE, Forest, Rows
from spanjury_schemas.words import PLAIN_KINDS

_SAYS_NOTHING = r"(?i)^(?:HTTP ?)?(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|CONNECT|TRACE)?$"

_failed, _type, _message = pl.col("failed"), pl.col("error_type"), pl.col("error_message")


def origins(spans: pl.DataFrame, forest: Forest) -> pl.DataFrame:
    """A row for each failed span, in their order, that describes its origin. That may be the span itself."""
    marked = spans.with_columns(step=pl.coalesce("tool_name", "name"))
    failed = spans["failed"].to_numpy()
    names_a_step, has_message = marked.select(
        step=_failed & ~pl.col("step").str.contains(_SAYS_NOTHING), message=_failed & _message.is_not_null()
    )
    rows = _deepest(spans, forest)[failed]

    def told_by(telling: pl.Series) -> Rows:
        tells = telling.to_numpy()
        above = forest.nearest(tells)[rows]
        tellers: Rows = np.where(tells[rows] | (above == NONE), rows, above)
        return tellers

    return spans.select(
        pl.col("span_id", "name", "error_type").gather(rows),
        step=marked["step"].gather(told_by(names_a_step)),
        message=shortened(pl.lit(spans["error_message"].gather(told_by(has_message)))).fill_null(""),
    )


def _deepest(spans: pl.DataFrame, forest: Forest) -> Rows:
    reached = np.arange(len(spans))
    causes = _causes(spans, forest)
    reached[causes["above"].to_numpy()] = causes["row"].to_numpy()
    # Each round doubles the depth covered.
    for _ in range(len(causes).bit_length()):
        reached = reached[reached]
    return reached


def _causes(spans: pl.DataFrame, forest: Forest) -> pl.DataFrame:
    """For each failed span that only passed an error on (`above`), the failed span that it came from (`row`)."""
    succeeded, start = ~_failed & ~pl.col("interrupted"), pl.col("started_at").dt.epoch("ns")
    above, lost = pl.col("above"), (pl.col("above") == NONE) & pl.col("parent_id").is_not_null()
    placed = spans.with_columns(
        row=np.arange(len(spans)),
        above=forest.nearest(spans["failed"].to_numpy()),
        ai_start=pl.when(succeeded, ~pl.col("kind").is_in(PLAIN_KINDS)).then(start).otherwise(NONE),
    )
    # Where a span between them is lost, the error itself may still show that it reached the root.
    failed_root = pl.when(_failed, pl.col("parent_id").is_null()).then("row").min().over("trace")
    below = placed.with_columns(
        retried_at=pl.when(succeeded).then(start).max().over("above", "name"),
        above=pl.when(lost).then(failed_root).otherwise(above),
        lost=lost,
    ).filter(_failed, above != NONE)
    rows = below["above"].to_numpy()
    outer_type, outer_message = (pl.lit(column.gather(rows)) for column in spans.select(_type, _message))
    last_ai_start = pl.lit(pl.Series(forest.highest(placed["ai_start"].to_numpy())[rows]))
    went_on = pl.max_horizontal("retried_at", last_ai_start) >= pl.col("ended_at").dt.epoch("ns")
    has_error = pl.coalesce(_type, _message).is_not_null()
    return (
        below.with_columns(
            same=has_error & _type.eq_missing(outer_type) & _message.eq_missing(outer_message),
            quoted=outer_message.str.contains(_message, literal=True).fill_null(False),
            final=~went_on & ~pl.col("lost"),
        )
        .filter(pl.any_horizontal("same", "quoted", "final"))
        .sort("same", "quoted", "ended_at", "span_id")
        .unique("above", keep="last")
    )
