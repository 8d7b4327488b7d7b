"""What a skeleton keeps of a tool's arguments and result."""

from collections.abc import Sequence

import polars as pl

from spanjury_core.conventions.genai import CHOICE_EVENT, ENVELOPE_FIELDS, TOOL_EVENT
from spanjury_core.conventions.table import Fact
from spanjury_core.reading.arguments import PLACEHOLDERS, arguments_hash
from spanjury_core.reading.facts import Facts
from spanjury_core.reading.results import reported_errors
from spanjury_schemas.frames import SKELETON


def read_tools(facts: Facts, is_tool: pl.Series) -> list[pl.Series]:
    """Columns for all spans, from work on the tools' spans alone."""
    hashes, errors = (pl.Series(name, dtype=SKELETON[name]) for name in ("arguments_hash", "reported_error"))
    hashes, errors = hashes.clear(len(is_tool)), errors.clear(len(is_tool))
    captured = is_tool.alias("result_captured") & False
    rows = is_tool.arg_true()
    arguments = _sent(facts, rows, Fact.INPUT, TOOL_EVENT, ["content"])
    results = _sent(facts, rows, Fact.OUTPUT, CHOICE_EVENT, ENVELOPE_FIELDS)
    if arguments is not None and results is not None:
        # With capture off, ADK sends an empty object for both.
        shown = ~(arguments.eq_missing("{}") & results.eq_missing("{}"))
        if not shown.all():
            rows, arguments, results = rows.filter(shown), arguments.filter(shown), results.filter(shown)
    if arguments is not None:
        hashes.scatter(rows, pl.Series(map(arguments_hash, arguments.to_list()), dtype=pl.UInt64))
    if results is not None:
        captured.scatter(rows, (~results.is_in(PLACEHOLDERS)).fill_null(False))
        errors.scatter(rows, reported_errors(results.alias("result")))
    return [hashes, captured, errors]


def _sent(facts: Facts, rows: pl.Series, fact: Fact, event: str, fields: Sequence[str]) -> pl.Series | None:
    """The fact for each of the rows, from an attribute or else from an event. None if none of them has it."""
    everywhere = facts.find(fact)
    found = pl.Series(dtype=pl.String).clear(len(rows)) if everywhere is None else everywhere.gather(rows)
    if (
        found.has_nulls()
        and event in facts.events["name"]
        and (texts := facts.event_attributes.first_of(fields)) is not None
    ):
        told = facts.events.select("owner", "name", text=texts).filter(name=event).unique("owner", keep="last")
        found = found.fill_null(rows.replace_strict(told["owner"], told["text"], default=None, return_dtype=pl.String))
    return found if found.count() else None
