import asyncio

import orjson
import polars as pl

from spanjury.access.principal import Action, Principal
from spanjury.errors import NotFound
from spanjury.paging import Page, Paging, newest
from spanjury.traces.models import Trace, TraceSummary
from spanjury_core.reading.details import detailed
from spanjury_infra.clickhouse import clusters, tables
from spanjury_infra.clickhouse.database import Database
from spanjury_infra.clickhouse.where import traces_matching
from spanjury_schemas.filters import TraceFilter
from spanjury_schemas.words import Verdict


class TraceQuery(TraceFilter, Paging):
    pass


async def list_traces(db: Database, principal: Principal, query: TraceQuery) -> Page[TraceSummary]:
    where = traces_matching(principal.project_for(Action.READ), query)
    rows, cursor = await newest(db, tables.TRACES, where, query)
    return Page(items=[TraceSummary(**row) for row in rows.to_dicts()], next_cursor=cursor)


async def get_trace(db: Database, principal: Principal, trace_id: str) -> Trace:
    key = pl.DataFrame({"project": principal.project_for(Action.READ), "trace_id": trace_id.lower()})
    filed = (await tables.TRACE_IDS.read(db, key)).select("project", "at", "trace_id")
    summary = await tables.TRACES.read(db, filed)
    if summary.is_empty():
        raise NotFound(f"There is no trace `{trace_id}`.")
    scores, spans, cluster_ids = await asyncio.gather(
        tables.SCORES.read(db, filed.rename({"trace_id": "subject_id"})),
        tables.read_spans(db, filed),
        clusters.of_traces(db, filed.filter(summary["verdict"] == Verdict.FAIL)),
    )
    return await asyncio.to_thread(_trace, summary, scores, spans, cluster_ids)


def _trace(summary: pl.DataFrame, scores: pl.DataFrame, spans: pl.DataFrame, cluster_ids: list[str]) -> Trace:
    ordered = spans.sort("started_at", "ended_at", "span_id", descending=[False, True, False])
    shared = {name: ordered[name].unique(maintain_order=True) for name in ("resource", "scope")}
    numbered = ordered.with_columns(pl.col(name).cast(pl.Enum(each)).to_physical() for name, each in shared.items())
    return Trace(
        **summary.row(0, named=True),
        cluster_ids=cluster_ids,
        scores=scores.sort("evaluator").to_dicts(),
        spans=detailed(numbered),
        resources=list(map(orjson.loads, shared["resource"])),
        scopes=list(map(orjson.loads, shared["scope"])),
    )
