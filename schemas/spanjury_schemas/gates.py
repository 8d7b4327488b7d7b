"""How gates are stored. What they are asked and what they answer is in `spanjury_sdk.gates`."""

import polars as pl
from pydantic import BaseModel

from spanjury_schemas.frames import TEXTS, TIME, Columns
from spanjury_sdk.gates import GateRequest, GateSummary


class GateOrder(BaseModel):
    """What a gate's job carries. The request's replays have been taken out, and are stored as evidence."""

    request: GateRequest
    opened: GateSummary


_GATE: Columns = {
    "project": pl.String,
    "at": TIME,
    "gate_id": pl.String,
    "version": pl.Int64,
    "agent": pl.String,
    "commit": pl.String,
    "branch": pl.String,
    "pull_request": pl.Int64,
    "sources": TEXTS,
    "status": pl.String,
    "pass_rate": pl.Float64,
    "summary": pl.String,
}
GATES = pl.Schema(_GATE)
"""One row for each gate. `summary` is a `GateSummary` as JSON. `version` is 0 while it runs."""

_OF_ITEM: Columns = {"project": pl.String, "gate_id": pl.String, "source": pl.String, "item_id": pl.String}

_ITEM: Columns = {**_OF_ITEM, "version": pl.Int64, "item": pl.String}
GATE_ITEMS = pl.Schema(_ITEM)
"""`item` is an `Item` as JSON. It belongs to the gate if their versions are equal."""

_EVIDENCE: Columns = {**_OF_ITEM, "number": pl.Int64, "version": pl.Int64, "evidence": pl.String}
GATE_EVIDENCE = pl.Schema(_EVIDENCE)
"""What an attempt did, as JSON: a `Replay` for a case, and a `Played` for a scenario."""
