"""decisions → verdicts. One JSON event for each verdict, for other teams' consumers."""

import asyncio
from collections.abc import Sequence

import polars as pl

from spanjury_core.cloudevents import verdict_events
from spanjury_infra.log.base import Record
from spanjury_schemas.topics import Topic, partition_of
from spanjury_streams.records import read_frames
from spanjury_streams.stage import Stage

_HEADERS = {"content-type": "application/cloudevents+json"}


class Publish(Stage):
    name = "publish"
    topic = Topic.DECISIONS
    subject = "subject_id"
    structural = False

    async def process(self, records: Sequence[Record]) -> None:
        await self.log.append(await asyncio.to_thread(self._events, records))

    def _events(self, records: Sequence[Record]) -> list[Record]:
        events = verdict_events(read_frames(records), self.context.public_url)
        partitions = self.log.partitions(Topic.VERDICTS)
        return [
            Record(Topic.VERDICTS, partition_of(subject, partitions), event, _HEADERS, subject.encode())
            for subject, event in events.select("subject_id", pl.col("event").cast(pl.Binary)).iter_rows()
        ]
