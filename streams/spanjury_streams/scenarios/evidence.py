"""Reads what the pipeline has made of a play, and hurries its conversation's judges."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from spanjury_core.scenarios.findings import Graded, Traced
from spanjury_core.scenarios.spans import ENDED
from spanjury_core.sequences import REVISION
from spanjury_infra.clickhouse import tables
from spanjury_infra.clickhouse.database import Database
from spanjury_schemas.frames import CONVERSATION_KEY, TIME
from spanjury_schemas.words import State, SubjectType, Verdict
from spanjury_streams.judging.mail import send_tasks
from spanjury_streams.stage import Context

# The task that waits for the conversation to fall quiet has the window 0, and would hide its twin.
_HURRIED = 1


class Conversation(NamedTuple):
    graded: Graded
    strays: list[str]
    """The env of each trace that the agent began itself."""


async def settled_traces(db: Database, project: str, trace_ids: Sequence[str]) -> pl.DataFrame:
    """Those whose rows hold every span that has been stored. A trace that is open again keeps its old row."""
    keys = pl.DataFrame({"project": project, "trace_id": list(trace_ids)})
    closed = (await tables.TRACE_IDS.read(db, keys)).filter(~pl.col("open"))
    traces = await tables.TRACES.read(db, closed.select("project", "at", "trace_id"))
    has_ended = pl.col("metadata").list.eval(pl.element().struct.field("key") == ENDED).list.any()
    return traces.join(closed, ["trace_id", "digest"], "semi").filter(has_ended, state=State.COMPLETE.value)


async def as_traced(db: Database, traces: pl.DataFrame) -> dict[str, Traced]:
    scores = await _blocking(db, traces.select("project", "at", subject_id="trace_id"), SubjectType.TRACE)
    return {
        trace_id: Traced(Graded(Verdict(verdict), scores.filter(subject_id=trace_id).to_dicts()), spans > 1, tools)
        for trace_id, verdict, spans, tools in traces.select("trace_id", "verdict", "span_count", "tools").iter_rows()
    }


async def conversation_of(context: Context, traces: pl.DataFrame, conversation_id: str) -> Conversation | None:
    """None until it has taken these traces in as they are. Its judges are then asked not to wait any longer."""
    db, key = context.db, traces.select("project", conversation_id=pl.lit(conversation_id)).head(1)
    turns = await tables.TURNS.read(db, key)
    if len(traces.join(turns, ["trace_id", "sequence"], "anti")):
        return None
    stored = await tables.CONVERSATIONS.read(db, turns.select("project", "at", "conversation_id").head(1))
    current = stored.with_columns(revision=REVISION).join(
        turns.group_by(CONVERSATION_KEY).agg(revision=REVISION.sum()), [*CONVERSATION_KEY, "revision"], "semi"
    )
    if current.is_empty():
        return None
    scores = await _blocking(
        db, current.select("project", "at", subject_id="conversation_id"), SubjectType.CONVERSATION
    )
    waiting = scores.filter(pl.col("due") > context.now())
    hurried = {"due": pl.lit(context.now()).cast(TIME), "window": pl.lit(_HURRIED, pl.Int64)}
    await send_tasks(context.log, waiting.with_columns(revision=REVISION, **hurried))
    strays = turns.filter(~pl.col("retracted")).join(traces, "trace_id", "anti")
    return Conversation(Graded(Verdict(current["verdict"].item()), scores.to_dicts()), strays["env"].to_list())


async def _blocking(db: Database, subjects: pl.DataFrame, subject_type: SubjectType) -> pl.DataFrame:
    scores = await tables.SCORES.read(db, subjects)
    return scores.filter(~pl.col("advisory"), subject_type=subject_type.value).sort("evaluator")
