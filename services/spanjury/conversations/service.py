from datetime import datetime

import polars as pl
from pydantic import Field

from spanjury.access.principal import Action, Principal
from spanjury.errors import NotFound
from spanjury.paging import Page, Paging, newest
from spanjury.traces.models import Usage
from spanjury_infra.clickhouse import tables
from spanjury_infra.clickhouse.database import Database
from spanjury_infra.clickhouse.where import conversations_matching, has_turns
from spanjury_schemas.events import Failure
from spanjury_schemas.filters import Filter
from spanjury_schemas.words import Env, Verdict


class ConversationQuery(Filter, Paging):
    pass


class ConversationSummary(Usage):
    conversation_id: str = Field(description="The trace's id, for a trace that named no conversation.")
    verdict: Verdict
    failures: list[Failure] = Field(description="The first failure of each of the last ten failed turns.")
    turn_count: int
    failed_turns: int
    agents: list[str]
    envs: list[Env]
    user_ids: list[str]
    started_at: datetime
    ended_at: datetime


class Conversation(ConversationSummary):
    trace_ids: list[str] = Field(description="In turn order.")


async def list_conversations(db: Database, principal: Principal, query: ConversationQuery) -> Page[ConversationSummary]:
    where = conversations_matching(principal.project_for(Action.READ), query) & has_turns()
    rows, cursor = await newest(db, tables.CONVERSATIONS, where, query)
    return Page(items=[ConversationSummary(**row) for row in rows.to_dicts()], next_cursor=cursor)


async def get_conversation(db: Database, principal: Principal, conversation_id: str) -> Conversation:
    key = pl.DataFrame({"project": principal.project_for(Action.READ), "conversation_id": conversation_id})
    turns = (await tables.TURNS.read(db, key)).filter(~pl.col("retracted")).sort("started_at", "trace_id")
    summary = await tables.CONVERSATIONS.read(db, turns.select("project", "at", "conversation_id").head(1))
    if summary.is_empty():
        raise NotFound(f"There is no conversation `{conversation_id}`.")
    return Conversation(**summary.row(0, named=True), trace_ids=turns["trace_id"].to_list())
