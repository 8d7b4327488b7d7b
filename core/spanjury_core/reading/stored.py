"""Attributes as the `spans` table keeps them, and the user's own metadata among them."""

import re

import numpy as np
import orjson
import polars as pl

from spanjury_core import conventions
from spanjury_core.conventions.opentelemetry import METADATA_ATTRIBUTE
from spanjury_core.otlp.attributes import Attributes, nest
from spanjury_core.reading.facts import NAME_LIMIT
from spanjury_core.reading.messages import parse
from spanjury_core.reading.sources import Mask

_PREFIX = f"^(?:{'|'.join(map(re.escape, conventions.METADATA_PREFIXES))})"
# LangChain files its own bookkeeping as metadata.
_BOOKKEEPING = "^(?:langgraph_|ls_|lc_|checkpoint_)"


def stored_attributes(attributes: Attributes) -> list[pl.Series]:
    """Content is kept apart from other attributes, so that a query on those does not read it."""
    bulky = attributes.having(lambda key: conventions.is_content(key) or conventions.is_tool_definition(key))
    content, plain = attributes.where(bulky), attributes.where(~bulky)
    return [
        plain.pairs().alias("attributes"),
        plain.type_letters().alias("attribute_types"),
        content.pairs(cut_after='"role"').alias("content"),
        content.type_letters().alias("content_types"),
    ]


def metadata(attributes: Attributes, leads: Mask) -> pl.Series:
    """What is marked as metadata on any span, and a leading span's other attributes of the user's own."""
    custom = attributes.having(conventions.is_custom) & leads[attributes.owners]
    own = attributes.where(custom | attributes.having(conventions.is_metadata))
    pairs = pl.DataFrame({"row": own.owners, "key": own.keys.gather(own.codes), "value": own.texts})
    if (objects := attributes.first_of([METADATA_ATTRIBUTE])) is not None:
        rows = np.flatnonzero(leads & objects.is_not_null().to_numpy()).tolist()
        spread = [(row, *pair) for row, text in zip(rows, objects.gather(rows), strict=True) for pair in _pairs(text)]
        pairs = pl.concat([pairs, pl.DataFrame(spread, pairs.schema, orient="row")]).sort("row", maintain_order=True)
    pairs = pairs.with_columns(
        pl.col("key").str.replace(_PREFIX, "").str.head(NAME_LIMIT),
        pl.col("value").str.replace('^"([^"]*)"$', "$1").str.head(NAME_LIMIT),
    ).filter(~pl.col("key").str.contains(_BOOKKEEPING))
    return nest(pairs.drop("row").to_struct(), pairs["row"].to_numpy(), attributes.owner_count).alias("metadata")


def _pairs(text: str) -> list[tuple[str, str]]:
    fields = parse(text)
    flat = fields.items() if isinstance(fields, dict) else ()
    scalars = ((key, value) for key, value in flat if not isinstance(value, dict | list))
    return [(key, value if isinstance(value, str) else orjson.dumps(value).decode()) for key, value in scalars]
