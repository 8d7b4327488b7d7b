"""The real stages over a real log and real tables, stepped by hand under a clock that the test moves."""

import asyncio
import json
import time
from contextlib import asynccontextmanager

import polars as pl

from spanjury_core.otlp.requests import span_ids
from spanjury_infra.clickhouse.clusters import Selection
from spanjury_infra.clickhouse.where import scoped
from spanjury_infra.control import Control, put
from spanjury_infra.log.sqlite import SqliteLog
from spanjury_schemas.evaluators import DEFAULT_EVALUATORS
from spanjury_schemas.frames import DECISIONS
from spanjury_schemas.topics import Topic
from spanjury_schemas.words import Cause
from spanjury_streams.records import Origin, pack, read_frames, received
from spanjury_streams.stage import Context
from spanjury_streams.stages import EMBEDDED_STAGES
from tests.support.spans import request


class Bench:
    def __init__(self, log, db, control, project):
        self.log, self.db, self.control, self.project = log, db, control, project
        self.now = time.time_ns()
        self.stages = {}

    async def start(self, kind, log=None, db=None):
        """A stage as a new process would have it."""
        stage = kind(Context(log or self.log, db or self.db, self.control, 300, "http://here", lambda: self.now))
        await stage.recover(frozenset({0}))
        self.stages[kind.name] = stage

    async def send(self, *spans, resource=None):
        body = request(*spans, resource=resource)
        headers = Origin(self.project, None, Cause.LIVE, self.control.position).headers() | {"received": str(self.now)}
        await self.log.append([pack(Topic.SPANS, 0, body, len(span_ids(body)), headers)])

    async def step(self, name, most=None):
        stage = self.stages[name]
        unread = (await self.log.backlog(name, stage.topic)).offsets[0]
        records = (await self.log.read(stage.topic, unread.start))[:most]
        if records:
            await stage.process(stage.read(records))
            await stage.log.commit(name, stage.topic, records[-1].next_offset)
        await stage.tick(received(records[-1]) if len(records) < len(unread) else self.now)

    async def wait(self, seconds):
        """Move the clock, and let every stage catch up."""
        self.now += int(seconds * 1e9)
        for name, stage in self.stages.items():
            await self.step(name)
            while (await self.log.backlog(name, stage.topic)).records:
                await self.step(name)

    async def rows(self, table):
        return await self.db.rows(table.name, table.schema, scoped(self.project))

    async def records(self, topic):
        records = []
        while more := await self.log.read(topic, len(records)):
            records += more
        return records

    async def news(self):
        return [json.loads(record.value) for record in await self.records(Topic.CLUSTERS)]

    async def clusters(self):
        """The traces of each cluster."""
        memberships = await self.db.select(Selection(self.project).memberships("env"))
        return {name: set(traces) for name, traces in memberships.group_by("root_id").agg("trace_id").iter_rows()}

    async def cluster_counts(self):
        return sorted(map(len, (await self.clusters()).values()))

    async def decisions(self):
        records = await self.records(Topic.DECISIONS)
        return (read_frames(records) if records else DECISIONS.to_frame()).filter(pl.col("public"))


@asynccontextmanager
async def open_bench(db, home, project="shop"):
    log = SqliteLog(home / f"{project}.log")
    control = Control(log)
    following = asyncio.create_task(control.follow())
    try:
        await control.write(project, "test", [put(evaluator) for evaluator in DEFAULT_EVALUATORS])
        bench = Bench(log, db, control, project)
        for kind in EMBEDDED_STAGES:
            await bench.start(kind)
        yield bench
    finally:
        following.cancel()
        await asyncio.wait([following])
        await log.close()
