"""Renders the `decisions` topic as the public events."""

from collections.abc import AsyncGenerator, Iterable

from spanjury.access.principal import Principal
from spanjury.event_stream import Event, StreamQuery, open_stream
from spanjury.runtime import Runtime
from spanjury_core.cloudevents import verdict_events
from spanjury_infra.log.base import Record
from spanjury_schemas.topics import Topic
from spanjury_schemas.words import SubjectType, Verdict
from spanjury_streams.records import read_frames


class VerdictQuery(StreamQuery):
    subject_type: SubjectType | None = None
    verdict: Verdict | None = None


async def stream_verdicts(
    runtime: Runtime, principal: Principal, query: VerdictQuery, last_event_id: str | None
) -> AsyncGenerator[list[Event]]:
    def render(record: Record, wanted: dict[str, str]) -> Iterable[tuple[int, str]]:
        rows = read_frames([record]).with_row_index("row", 1).filter(**wanted)
        return verdict_events(rows, runtime.public_url).select("row", "event").iter_rows()

    return await open_stream(runtime, principal, Topic.DECISIONS, render, query, last_event_id)
