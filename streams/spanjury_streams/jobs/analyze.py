"""Analyze: takes every failing trace from the tables, and hands it to the cluster stage again."""

import polars as pl
from pydantic import BaseModel

from spanjury_infra.clickhouse import clusters
from spanjury_infra.clickhouse.clusters import Selection
from spanjury_infra.clickhouse.tables import TRACES, Position
from spanjury_schemas.clusters import FAILED, Rematch
from spanjury_schemas.frames import TIME
from spanjury_schemas.jobs import JobState, StoredJob
from spanjury_schemas.topics import Topic
from spanjury_schemas.words import Cause
from spanjury_streams import commands
from spanjury_streams.records import append_frame
from spanjury_streams.stage import Context
from spanjury_streams.stages.cluster import Cluster

TRACES_PER_STEP = 10_000

_PATIENCE_S = 1.0


class _Cursor(BaseModel):
    before: Position | None = None
    exhausted: bool = False


async def step(context: Context, job: StoredJob) -> StoredJob:
    chosen = Selection(job.project, job.parameters.get("agent"))
    wanted = clusters.to_analyze(chosen)
    if job.total is None:
        # Qdrant may have lost its vectors.
        for agent in await clusters.agents(context.db, chosen):
            await commands.send(context.log, Cluster, job.project, agent, [Rematch(project=job.project, agent=agent)])
        return job.model_copy(update={"total": await TRACES.count(context.db, wanted, exact=True)})
    # One step at a time, so that live failures never wait behind many.
    if not await commands.caught_up(context.log, Cluster, _PATIENCE_S):
        return job
    cursor = _Cursor.model_validate_json(job.cursor or "{}")
    if cursor.exhausted:
        return job.model_copy(update={"state": JobState.DONE, "total": job.done})
    traces = await TRACES.newest(context.db, wanted, TRACES_PER_STEP, cursor.before)
    # A cluster that is deleted while the job runs stays so.
    failed = traces.with_columns(failed_conversation=pl.lit("")).select(FAILED.names()).with_columns(cause=pl.lit(Cause.REBUILD.value), decided_at=pl.lit(job.created_at).cast(TIME))
    await append_frame(context.log, Topic.FAILURES, failed, "agent")
    cursor = _Cursor(before=TRACES.position(traces)) if len(traces) == TRACES_PER_STEP else _Cursor(exhausted=True)
    done = job.done + len(traces)
    return job.model_copy(update={"cursor": cursor.model_dump_json(), "done": done, "total": max(job.total, done)})
