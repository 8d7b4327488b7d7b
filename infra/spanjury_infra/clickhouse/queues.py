"""The items of review queues: those that are stored, and those that a selection picks."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from spanjury_infra.clickhouse import tables
from spanjury_infra.clickhouse.calibration import graded
from spanjury_infra.clickhouse.database import Database
from spanjury_infra.clickhouse.shared_writes import SharedWriter
from spanjury_infra.clickhouse.sql import Sql, sql
from spanjury_infra.clickhouse.tables import Table
from spanjury_infra.clickhouse.where import (
    among,
    between,
    conversations_matching,
    equal,
    has_turns,
    keyed_by,
    scoped,
    traces_matching,
)
from spanjury_schemas import reviews
from spanjury_schemas.filters import Filter, TraceFilter
from spanjury_schemas.frames import TIME
from spanjury_schemas.reviews import ReviewQueue, Selection
from spanjury_schemas.words import State, SubjectType

QUEUE_ITEMS = Table("queue_items", reviews.QUEUE_ITEMS, "subject_id")
WRITER = SharedWriter(QUEUE_ITEMS)


@dataclass(frozen=True)
class QueueTables:
    db: Database
    project: str
    queue: ReviewQueue

    async def stored(self) -> pl.DataFrame:
        return await self.db.rows(QUEUE_ITEMS.name, QUEUE_ITEMS.schema, self._own)

    async def picked(
        self, selection: Selection, versions: Collection[int] | None, limit: int, *, newest: bool = False
    ) -> pl.DataFrame:
        """The `subject_id` and `added_at` of the earliest or newest matches that have no stored item."""
        table, where = self._matching(selection)
        if selection.graded_by:
            scores = graded(self.project, self.queue.subject_type, selection.graded_by, versions)
            scores &= between(selection.since, selection.until) & self._sampled("subject_id", selection.sample_rate)
            scores &= equal(passed=selection.graded_as == "pass" if selection.graded_as else None)
            where &= sql(f"{table.subject} IN (SELECT subject_id FROM scores FINAL WHERE {{}})", scores)
        where &= self._sampled(table.subject, selection.sample_rate)
        where &= sql(f"{table.subject} NOT IN (SELECT subject_id FROM queue_items WHERE {{}})", self._own)
        order = ", ".join(f"{column} {'DESC' if newest else 'ASC'}" for column in ("project", "at", table.subject))
        query = f"SELECT {table.subject}, at FROM {table.name} FINAL WHERE {{}} ORDER BY {order} LIMIT {{}}"
        found = await self.db.select(sql(query, where, limit))
        return found.select(subject_id=pl.col(table.subject).cast(pl.String), added_at=pl.col("at").cast(TIME))

    async def existing(self, subject_ids: Collection[str]) -> set[str]:
        if self.queue.subject_type == SubjectType.TRACE:
            query = sql(
                "SELECT trace_id FROM trace_ids WHERE {}", scoped(self.project) & among("trace_id", subject_ids)
            )
        else:
            where = scoped(self.project) & among("conversation_id", subject_ids) & Sql("NOT retracted")
            query = sql("SELECT DISTINCT conversation_id FROM turns FINAL WHERE {}", where)
        return set((await self.db.select(query)).to_series())

    def _matching(self, selection: Selection) -> tuple[Table, Sql]:
        wanted = TraceFilter(**{name: getattr(selection, name) for name in Filter.model_fields})
        if self.queue.subject_type == SubjectType.TRACE:
            return tables.TRACES, traces_matching(self.project, wanted) & sql("state != {}", State.RUNNING)
        return tables.CONVERSATIONS, conversations_matching(self.project, wanted) & has_turns()

    def _sampled(self, column: str, rate: float) -> Sql:
        """Salted, so that it is independent of other queues' samples and of the evaluators'."""
        return (
            sql(f"sipHash64({{}}, {column}) < {{}}", self.queue.token, int(rate * 2**64)) if rate < 1 else Sql("true")
        )

    @property
    def _own(self) -> Sql:
        return scoped(self.project) & equal(queue=self.queue.token)


async def questions(db: Database, project: str, subject_type: SubjectType, subject_ids: list[str]) -> dict[str, str]:
    """What the user asked in each trace, or in the first turn of each conversation."""
    if subject_type == SubjectType.TRACE:
        source = "SELECT DISTINCT trace_id AS subject_id, at, trace_id FROM trace_ids WHERE {}"
        filed = await db.select(sql(source, scoped(project) & among("trace_id", subject_ids)))
    else:
        source = """SELECT conversation_id AS subject_id, trace_at AS at, trace_id FROM turns FINAL
            WHERE {} AND NOT retracted ORDER BY started_at, trace_id LIMIT 1 BY conversation_id"""
        filed = await db.select(sql(source, scoped(project) & among("conversation_id", subject_ids)))
    if filed.is_empty():
        return {}
    where = scoped(project) & keyed_by(filed.select(pl.col("at").cast(TIME), "trace_id"))
    asked = await db.rows("traces", pl.Schema({"trace_id": pl.String, "user_text": pl.String}), where)
    return dict(filed.join(asked, "trace_id").select("subject_id", "user_text").drop_nulls().iter_rows())
