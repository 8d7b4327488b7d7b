"""decisions → figures by the minute."""

from collections.abc import Sequence

import polars as pl

from spanjury_infra.clickhouse.rollups import CONVERSATION_MINUTES, TRACE_MINUTES
from spanjury_infra.log.base import Record
from spanjury_schemas.topics import Topic
from spanjury_schemas.words import SubjectType
from spanjury_streams.records import read_frames
from spanjury_streams.stage import FrameStage

_ROLLUPS = {SubjectType.TRACE: TRACE_MINUTES, SubjectType.CONVERSATION: CONVERSATION_MINUTES}


class Aggregate(FrameStage):
    name = "aggregate"
    topic = Topic.DECISIONS
    subject = "subject_id"
    # A recount costs the same however many decisions asked for it.
    batch_weight = 2**30

    def rest_s(self, spent_s: float) -> float:
        return min(4 * spent_s, 0.5)

    def read(self, records: Sequence[Record]) -> pl.DataFrame:
        return read_frames(records, ["project", "subject_type", "at"])

    async def process(self, touched: pl.DataFrame) -> None:
        for subject_type, rollup in _ROLLUPS.items():
            await rollup.recount(self.db, touched.filter(subject_type=subject_type.value))
