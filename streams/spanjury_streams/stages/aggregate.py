"""decisions → figures by the minute."""

import asyncio
from collections.abc import Sequence

from spanjury_infra.clickhouse.rollups import CONVERSATION_MINUTES, TRACE_MINUTES
from spanjury_infra.log.base import Record
from spanjury_schemas.topics import Topic
from spanjury_schemas.words import SubjectType
from spanjury_streams.records import read_frames
from spanjury_streams.stage import Stage

_ROLLUPS = {SubjectType.TRACE: TRACE_MINUTES, SubjectType.CONVERSATION: CONVERSATION_MINUTES}


class Aggregate(Stage):
    name = "aggregate"
    topic = Topic.DECISIONS
    subject = "subject_id"
    # A recount costs the same however many decisions asked for it.
    batch_weight = 2**30

    def rest_s(self, spent_s: float) -> float:
        return min(4 * spent_s, 1.0)

    async def process(self, records: Sequence[Record]) -> None:
        touched = await asyncio.to_thread(read_frames, records, ["project", "subject_type", "at"])
        for subject_type, rollup in _ROLLUPS.items():
            await rollup.recount(self.db, touched.filter(subject_type=subject_type.value))
