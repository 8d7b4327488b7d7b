"""What a model makes of a cluster."""

from datetime import datetime

import polars as pl
from pydantic import BaseModel, Field

from spanjury_schemas.frames import TIME
from spanjury_schemas.judges import Judge


class Explanation(BaseModel):
    """A model wrote it from a few traces, so check it against them."""

    analysis: str
    suggested_fix: str
    suggested_evaluator: Judge = Field(description="Advisory, and not stored until you create it.")
    trace_ids: list[str] = Field(description="The traces that the model was shown.")
    model: str
    cost_usd: float | None
    eval_trace_id: str | None = Field(description="The internal trace of the call.")
    created_at: datetime


EXPLANATIONS = pl.Schema({"project": pl.String(), "cluster_id": pl.String(), "at": TIME, "explanation": pl.String()})
"""`explanation` is an `Explanation` as JSON."""
