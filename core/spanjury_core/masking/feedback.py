"""Masks scores from people, SDKs and end users as their spans would be."""

from typing import Any

import polars as pl

from spanjury_core.masking.credentials import MASK
from spanjury_core.masking.texts import masked_texts
from spanjury_schemas.entities import Privacy
from spanjury_schemas.feedback import Kind, Source
from spanjury_schemas.words import SubjectType


def mask_feedback(rows: list[dict[str, Any]], privacy: Privacy, typed: set[str]) -> None:
    """Changes the rows. `typed` has the names with a score type, whose categories are the project's own words."""
    names = pl.Series(list({row["name"] for row in rows}), dtype=pl.String)
    hidden = {name for pattern in privacy.keys for name in names.filter(names.str.contains(pattern))}
    places = []
    for row in rows:
        is_category, from_outside = row["kind"] == Kind.CATEGORICAL, row["source"] != Source.HUMAN
        said = ["comment"] if is_category and row["name"] in typed else ["comment", "text"]
        for field in said:
            is_content = from_outside and not (is_category and field == "text")
            if row.get(field) and (row["name"] in hidden or (privacy.drop_content and is_content)):
                row[field] = MASK
        # Spans' user and conversation ids are masked too, so these still match them.
        ids = ["author", "subject_id"] if row["subject_type"] == SubjectType.CONVERSATION else ["author"]
        places += [(row, field) for field in said + ids * from_outside if row.get(field)]
    cleaned = masked_texts([row[field] for row, field in places], privacy.patterns)
    for (row, field), clean in zip(places, cleaned, strict=True):
        row[field] = clean
