"""What the stages that reach verdicts have in common.

A stored verdict is replaced only once it has been announced. If a stage dies between the two, its
records come again, and it first announces the stored rows that they made. So `previous_verdict`
always names a verdict that consumers were told of.
"""

import polars as pl

from spanjury_infra import metrics
from spanjury_infra.log.base import Log
from spanjury_schemas.frames import DECISIONS
from spanjury_schemas.topics import Topic
from spanjury_schemas.words import SubjectType
from spanjury_streams.records import append_frame


async def announce(log: Log, subject_type: SubjectType, rows: pl.DataFrame) -> None:
    decisions = rows.with_columns(subject_type=pl.lit(subject_type.value)).select(DECISIONS.names())
    await append_frame(log, Topic.DECISIONS, decisions, "subject_id")
    for verdict, count in decisions.filter("public")["verdict"].value_counts().iter_rows():
        metrics.VERDICTS.labels(subject_type, verdict).inc(count)
